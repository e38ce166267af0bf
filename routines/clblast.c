/* CLBlast, on any OpenCL device. Its functions take CBLAS's parameters in CBLAS's order, with a
 * buffer and an offset for each pointer, and then a queue and an event. */
#include <stdarg.h>
#include <stdio.h>

#include "clblast_triangles.h"
#include "devices/opencl.h"
#include "private.h"
#include "routine.h"
#include "text.h"

enum { COLUMN_MAJOR = 102, MOST_WORDS = 24, MOST_REALS = 4 };

static int (*release_buffer)(void *memory), (*release_program)(void *program);

static struct coala_file file = {
    .names = (const char *[]){"libclblast.so.1", "libclblast.so", NULL},
    .imports = (const struct coala_import[]){
        {"clReleaseMemObject", &release_buffer}, {"clReleaseProgram", &release_program}, {0}}};

/* It releases a scratch buffer that it has failed to allocate, and aborts when that fails too. */
static int release(void *memory) {
    return memory ? release_buffer(memory) : 0;
}

/* It releases its programs at exit, where a forked child would wait for ever for a lock of the
 * driver's that another thread held. */
static int release_unless_forked(void *program) {
    return coala_opencl.driver->handle ? release_program(program) : 0;
}

/* It prints its errors. The program may use the same copy, whose own still appear. */
static _Thread_local bool is_ours;

static int print(FILE *stream, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int count = is_ours ? 0 : vfprintf(stream, format, values);
    va_end(values);
    return count;
}

static int print_fortified(FILE *stream, int level, const char *format, ...) {
    (void)level;
    va_list values;
    va_start(values, format);
    int count = is_ours ? 0 : vfprintf(stream, format, values);
    va_end(values);
    return count;
}

static const struct coala_import replacements[] = {{"clReleaseMemObject", release},
                                                   {"clReleaseProgram", release_unless_forked},
                                                   {"fprintf", print},
                                                   {"__fprintf_chk", print_fortified},
                                                   {0}};

static const char *open_routine(struct coala_routine *routine) {
    const struct coala_operation *operation = routine->operation;
    if (operation->real_bytes == 8 && !coala_opencl_has_doubles(routine->device))
        return "the device has no double precision";
#ifndef __x86_64__
    if (coala_is_complex(operation))
        return "only on x86-64 do we know how it takes a complex scalar";
#endif
    const char *symbol =
        coala_text("CLBlast%c%s", operation->name[0] - 'a' + 'A', operation->name + 1);
    const char *problem = coala_import(&file, symbol, &routine->functions[0]);
    if (!problem && operation->family == COALA_GEMM)
        problem =
            coala_import(&file, coala_text("%sStridedBatched", symbol), &routine->functions[1]);
    return problem ? problem : coala_redirect_imports(file.handle, replacements);
}

/* Its kernels index with int, into one scratch buffer that holds padded copies of all operands. */
static const char *declines(const struct coala_task *task) {
    int64_t padding = task->operation->level == 3 ? 256 : 0, elements = 0;
    for (int i = 0; i < task->operation->operand_count; i++) {
        const struct coala_operand *operand = &task->operands[i];
        elements += (operand->rows + padding) * (operand->columns * operand->matrices + padding);
    }
    return elements > INT32_MAX ? "the operands are too large for its 32-bit indices" : NULL;
}

/* Scalars go by value, eight bytes to a floating-point register. The integers have registers of
 * their own, so the order between the two kinds does not matter. */
struct arguments {
    int64_t words[MOST_WORDS], *word;
    double reals[MOST_REALS], *real;
};

static void add_place(struct arguments *arguments, const struct coala_operand *operand) {
    *arguments->word++ = (intptr_t)operand->place.memory;
    *arguments->word++ = operand->place.offset;
}

static void list_arguments(const struct coala_task *task, struct arguments *arguments) {
    const struct coala_operation *operation = task->operation;
    const struct coala_entry *entry = coala_fortran_entry(operation);
    int64_t batch = task->shape.sizes[COALA_BATCH];
    if (operation->level > 1)
        *arguments->word++ = COLUMN_MAJOR;
    for (int i = 0; i < entry->parameter_count; i++) {
        int index = entry->column_major[i].index;
        switch (entry->column_major[i].role) {
        case COALA_OPTION:
            *arguments->word++ = operation->options[index].enums[task->shape.options[index]];
            /* The rank updates take only one kind of transpose. */
            arguments->word[-1] -= coala_letter(task, index) == 'C' && !coala_is_complex(operation);
            break;
        case COALA_SIZE:
            *arguments->word++ = task->shape.sizes[index];
            if (entry->returns)
                add_place(arguments, &task->operands[operation->operand_count - 1]);
            break;
        case COALA_SCALAR: {
            size_t bytes = coala_element_bytes(operation, operation->scalars[index], 0);
            memcpy(arguments->real, &task->scalars[index], bytes);
            arguments->real += (bytes + 7) / 8;
            break;
        }
        case COALA_OPERAND:
            add_place(arguments, &task->operands[index]);
            break;
        case COALA_LEADING:
            *arguments->word++ = task->operands[index].place.leading;
            if (batch > 1)
                *arguments->word++ = coala_device_stride(&task->operands[index]);
            break;
        }
    }
    if (batch > 1)
        *arguments->word++ = batch;
}

#define FOUR(x) x, x, x, x
#define FOUR_OF(w) (w)[0], (w)[1], (w)[2], (w)[3]

static int call(void *function, const struct arguments *arguments) {
    const int64_t *w = arguments->words;
    return ((int (*)(FOUR(double), FOUR(int64_t), FOUR(int64_t), FOUR(int64_t), FOUR(int64_t),
                     FOUR(int64_t), FOUR(int64_t)))function)(
        FOUR_OF(arguments->reals), FOUR_OF(w), FOUR_OF(w + 4), FOUR_OF(w + 8), FOUR_OF(w + 12),
        FOUR_OF(w + 16), FOUR_OF(w + 20));
}

static const char *run(const struct coala_routine *routine, const struct coala_task *task,
                       void **event) {
    struct coala_device *device = routine->device;
    const struct coala_operand *output = &task->operands[coala_output_of(task)];
    const char *problem = coala_clblast_check_triangle(task);
    if (problem)
        return problem;
    /* All but gemm read the output even when beta is 0. */
    if (!output->read && task->operation->family != COALA_GEMM &&
        (problem = coala_opencl_clear(device, output->place.memory,
                                      (size_t)output->place.offset * output->element_bytes,
                                      coala_operand_bytes(output))))
        return problem;
    void *queue = coala_opencl_queue(device);
    struct arguments arguments = {.word = arguments.words, .real = arguments.reals};
    list_arguments(task, &arguments);
    arguments.word[0] = (intptr_t)&queue;
    arguments.word[1] = (intptr_t)event;
    is_ours = true;
    int status = call(routine->functions[task->shape.sizes[COALA_BATCH] > 1], &arguments);
    is_ours = false;
    coala_opencl_start(device);
    return status ? coala_text("CLBlast error %d", status) : NULL;
}

const struct coala_library coala_clblast = {
    .name = "clblast",
    .advice = "apt install libclblast1; then run: coala calibrate",
    .kind = &coala_opencl,
    .has_blas = true,
    .compiling_seconds = 15, /* about the longest that PoCL takes */
    .file = &file,
    .open = open_routine,
    .declines = declines,
    .run = run,
};
