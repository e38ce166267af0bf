/* CLBlast, on any OpenCL device. */
#include "devices/opencl.h"
#include "library.h"
#include "text.h"

enum { COLUMN_MAJOR = 102, FIRST_TRANSPOSE = 111 };

static void *functions[COALA_OPERATIONS];

static struct coala_file file = {.names =
                                     (const char *[]){"libclblast.so.1", "libclblast.so", NULL},
                                 .imports = (const struct coala_import[]){{0}}};

static const char *open_routine(struct coala_device *device,
                                const struct coala_operation *operation) {
    if (operation->real_bytes == 8 && !coala_opencl_has_doubles(device))
        return "the device has no double precision";
    const char *symbol =
        coala_text("CLBlast%c%s", operation->precision - 'a' + 'A', operation->name + 1);
    void **function = &functions[coala_operation_index(operation)];
    if (!*function && !(*function = coala_lookup(file.handle, symbol)))
        return coala_text("%s lacks %s", file.path, symbol);
    return NULL;
}

/* Its kernels index with int, into one scratch buffer that holds padded copies of all operands. */
static const char *declines(const struct coala_task *task) {
    enum { PADDING = 256 };
    int64_t elements = 0;
    for (int i = 0; i < task->operation->operand_count; i++)
        elements += (task->operands[i].rows + PADDING) * (task->operands[i].columns + PADDING);
    return elements > INT32_MAX ? "the operands are too large for its 32-bit indices" : NULL;
}

/* CLBlast takes scalars by value, so each precision is a call of another type. These two unions
 * are OpenCL's cl_float2 and cl_double2. */
typedef union {
    _Alignas(8) float parts[2];
} complex_single;
typedef union {
    _Alignas(16) double parts[2];
} complex_double;

#define GEMM(type, alpha, beta)                                                                    \
    ((int (*)(int, int, int, size_t, size_t, size_t, type, void *, size_t, size_t, void *, size_t, \
              size_t, type, void *, size_t, size_t, void **, void **))function)(                   \
        COLUMN_MAJOR, FIRST_TRANSPOSE + options[0], FIRST_TRANSPOSE + options[1], sizes[0],        \
        sizes[1], sizes[2], alpha, a->buffer->memory, 0, a->rows, b->buffer->memory, 0, b->rows,   \
        beta, c->buffer->memory, 0, c->rows, &queue, event)

static complex_single as_single(const union coala_scalar *scalar) {
    return (complex_single){{scalar->singles[0], scalar->singles[1]}};
}

static complex_double as_double(const union coala_scalar *scalar) {
    return (complex_double){{scalar->reals[0], scalar->reals[1]}};
}

static int gemm(void *function, const struct coala_task *task, void *queue, void **event) {
    const int64_t *sizes = task->shape.sizes;
    const uint16_t *options = task->shape.options;
    const struct coala_operand *a = &task->operands[0], *b = a + 1, *c = a + 2;
    const union coala_scalar *alpha = &task->scalars[0], *beta = alpha + 1;
    switch (task->operation->precision) {
    case 's':
        return GEMM(float, alpha->singles[0], beta->singles[0]);
    case 'd':
        return GEMM(double, alpha->reals[0], beta->reals[0]);
    case 'c':
        return GEMM(complex_single, as_single(alpha), as_single(beta));
    default:
        return GEMM(complex_double, as_double(alpha), as_double(beta));
    }
}

static const char *run(struct coala_device *device, const struct coala_task *task, void **event) {
    void *function = functions[coala_operation_index(task->operation)];
    int status = 0;
    switch (task->operation->family) {
    case COALA_GEMM:
        status = gemm(function, task, coala_opencl_queue(device), event);
        break;
    }
    return status ? coala_text("CLBlast error %d", status) : NULL;
}

const struct coala_library coala_clblast = {
    .name = "clblast",
    .advice = "apt install libclblast1; then run: coala calibrate",
    .kind = &coala_opencl,
    .file = &file,
    .open = open_routine,
    .declines = declines,
    .run = run,
};
