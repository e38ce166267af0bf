/* FFTW, on one thread or on many. We use a private copy, since its planner, its number of threads
 * and its wisdom are global, and a program that calls it must find them as it left them. Its plans
 * are estimated: measuring takes as long as hundreds of transforms. */
#include <stdlib.h>

#include "fft/passes.h"
#include "fft/plans.h"
#include "machine.h"
#include "memory.h"
#include "parallel.h"
#include "private.h"
#include "refusal.h"
#include "scratch.h"
#include "text.h"

enum { UNALIGNED = 1 << 1, PRESERVE_INPUT = 1 << 4, ESTIMATE = 1 << 6 };
enum { POINTS_FOR_A_THREAD = 1 << 13, MOST_PARTS = 64 };

/* fftw_iodim64 */
struct axis {
    ptrdiff_t length, steps[2];
};

/* By kind of transform. The last two of a planner's words are the sign and the flags, or the flags
 * alone. */
typedef void *planner(int rank, const struct axis *axes, int batch_rank, const struct axis *batch,
                      void *input, void *output, int, int);

#define FILE_NAMED(name)                                                                           \
    {                                                                                              \
        .names = (const char *[]){name, NULL}, .imports = (const struct coala_import[]) {{0}}      \
    }

static struct precision {
    const char *prefix;
    struct coala_file file, threads_file;
    void *handle;
    const char *without_threads; /* why */
    planner *plan[3];
    coala_fft_execute *execute[3];
    void (*destroy)(void *plan);
    void (*use_threads)(int count);
} precisions[] = {{.prefix = "fftwf",
                   .file = FILE_NAMED("libfftw3f.so.3"),
                   .threads_file = FILE_NAMED("libfftw3f_threads.so.3")},
                  {.prefix = "fftw",
                   .file = FILE_NAMED("libfftw3.so.3"),
                   .threads_file = FILE_NAMED("libfftw3_threads.so.3")}};

/* Only executing is safe in several threads at once. A fork waits for this too. */
static pthread_mutex_t planning = PTHREAD_MUTEX_INITIALIZER;
static int thread_limit;

static void begin_planning(void) {
    pthread_mutex_lock(&planning);
}

static void end_planning(void) {
    pthread_mutex_unlock(&planning);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(begin_planning, end_planning, end_planning);
}

static struct precision *precision_of(const struct coala_operation *operation) {
    return &precisions[operation->real_bytes == 8];
}

static bool import(const struct precision *fftw, void *handle, const char *name, void *pointer) {
    void *function = coala_lookup_private(handle, coala_text("%s_%s", fftw->prefix, name));
    memcpy(pointer, &function, sizeof function);
    return function != NULL;
}

/* This has to come before the first plan. */
static const char *open_threads(struct precision *fftw) {
    void *handle = NULL;
    int (*initialise)(void);
    void (*set_loop)(__typeof__(coala_parallel) *loop, void *data);
    const char *problem = coala_load_private(&fftw->threads_file, "fftw", &handle);
    if (problem)
        return problem;
    if (!import(fftw, handle, "threads_set_callback", &set_loop) ||
        !import(fftw, handle, "init_threads", &initialise) ||
        !import(fftw, handle, "plan_with_nthreads", &fftw->use_threads) || !initialise())
        return "its threads need version 3.3.9 or newer";
    set_loop(coala_parallel, NULL);
    return NULL;
}

static const char *open_precision(struct precision *fftw) {
    static const char *const kinds[] = {"dft", "dft_r2c", "dft_c2r"};
    const char *problem = coala_load_private(&fftw->file, "fftw", &fftw->handle);
    bool has_all = !problem;
    for (int i = 0; i < 3 && has_all; i++)
        has_all =
            import(fftw, fftw->handle, coala_text("plan_guru64_%s", kinds[i]), &fftw->plan[i]) &&
            import(fftw, fftw->handle, coala_text("execute_%s", kinds[i]), &fftw->execute[i]);
    if (!has_all || !import(fftw, fftw->handle, "destroy_plan", &fftw->destroy))
        return problem ? problem : coala_text("%s is not FFTW 3", fftw->file.path);
    fftw->without_threads = open_threads(fftw);
    return NULL;
}

static const char *open_routine(struct coala_routine *routine) {
    struct precision *fftw = precision_of(routine->operation);
    if (!thread_limit)
        thread_limit = coala_thread_limit();
    const char *problem = fftw->destroy ? NULL : open_precision(fftw);
    return problem || routine->library->is_serial ? problem : fftw->without_threads;
}

static const char *declines(const struct coala_task *task) {
    (void)task;
    return coala_memory_limit();
}

static int threads_for(const struct coala_routine *routine, const struct coala_task *task) {
    const struct coala_operand *output = &task->operands[1];
    int64_t threads = 1 + output->rows * output->columns * output->matrices / POINTS_FOR_A_THREAD;
    return routine->library->is_serial ? 1 : threads < thread_limit ? (int)threads : thread_limit;
}

static struct axis axis_of(const struct coala_fft_pass *pass, struct coala_fft_axis axis) {
    return (struct axis){axis.length,
                         {axis.steps[0] / (ptrdiff_t)pass->element_bytes[0],
                          axis.steps[1] / (ptrdiff_t)pass->element_bytes[1]}};
}

/* Its kernels that turn interleaved lines into contiguous ones store 16 aligned bytes at a time. In
 * single precision it picks them even where every other line is not aligned, and crashes. */
static bool would_misalign(const struct coala_fft_pass *pass) {
    bool is_odd = false;
    for (int i = 0; i < COALA_FFT_SIZES - 1; i++)
        is_odd |= pass->batch[i].steps[1] % 16 != 0;
    return is_odd && !pass->gathered && pass->line.steps[0] != (int64_t)pass->element_bytes[0] &&
           pass->line.steps[1] == (int64_t)pass->element_bytes[1];
}

/* It looks at the addresses only to see how they are aligned, and whether they are the same. */
static void *plan_pass(const struct coala_fft_pass *pass, const struct coala_task *task,
                       int threads) {
    static _Alignas(16) char aligned[2][16];
    void *const all[] = {task->operands[0].host, task->operands[1].host, aligned};
    void *input = all[pass->arrays[0]], *output = all[pass->arrays[1]];
    struct axis line = axis_of(pass, pass->line), batch[COALA_FFT_SIZES - 1];
    int batch_rank = pass->gathered ? 1 : COALA_FFT_SIZES - 1;
    for (int i = 0; i < batch_rank; i++)
        batch[i] = axis_of(pass, pass->batch[i]);
    if (pass->gathered) {
        input = aligned[0], output = aligned[1];
        line.steps[0] = line.steps[1] = threads = 1;
        batch[0] = axis_of(
            pass, (struct coala_fft_axis){pass->gathered,
                                          {(int64_t)pass->pitches[0], (int64_t)pass->pitches[1]}});
    }
    bool keeps = !pass->gathered && pass->arrays[0] == 0 && !task->shape.reads_output;
    bool is_backward = task->shape.options[COALA_FFT_DIRECTION] ||
                       coala_kind_of(task->operation) == COALA_COMPLEX_TO_REAL;
    int flags = ESTIMATE | PRESERVE_INPUT * keeps | UNALIGNED * would_misalign(pass);
    int sign = is_backward ? 1 : -1;
    const struct precision *fftw = precision_of(task->operation);
    begin_planning();
    if (!fftw->without_threads)
        fftw->use_threads(threads);
    void *native =
        fftw->plan[pass->kind](1, &line, batch_rank, batch, input, output,
                               pass->kind == COALA_COMPLEX_TO_COMPLEX ? sign : flags, flags);
    end_planning();
    return native;
}

static void destroy(const struct coala_fft_plan *made) {
    begin_planning();
    for (const struct coala_fft_pass *pass = made->native; pass->native; pass++)
        precision_of(made->key.routine->operation)->destroy(pass->native);
    end_planning();
    free(made->native);
}

static bool plan(const struct coala_routine *routine, const struct coala_task *task,
                 struct coala_fft_plan *made) {
    struct coala_fft_pass *pass = made->native = calloc(COALA_MOST_FFT_PASSES + 1, sizeof *pass);
    if (!pass)
        return false;
    for (coala_fft_list_passes(pass, task); pass->line.length; pass++)
        if (!(pass->native = plan_pass(pass, task, threads_for(routine, task)))) {
            destroy(made);
            return false;
        }
    return true;
}

/* Some of the output's bytes, counted without padding. */
struct part {
    const struct coala_task *task;
    size_t first, end;
};

static void *scale_part(char *item) {
    const struct part *part = (void *)item;
    const struct coala_task *task = part->task;
    const union coala_scalar scale = task->scalars[0];
    for (size_t offset = part->first, bytes; offset < part->end; offset += bytes) {
        void *run = coala_operand_at(&task->operands[1], offset, &bytes);
        bytes = bytes < part->end - offset ? bytes : part->end - offset;
        if (task->operation->real_bytes == 4)
            for (size_t i = 0; i < bytes / 4; i++)
                ((float *)run)[i] *= scale.singles[0];
        else
            for (size_t i = 0; i < bytes / 8; i++)
                ((double *)run)[i] *= scale.reals[0];
    }
    return NULL;
}

static void scale_output(const struct coala_task *task) {
    union coala_scalar one = coala_one(task->operation);
    if (!memcmp(task->scalars, &one, task->operation->real_bytes))
        return;
    struct part parts[MOST_PARTS];
    size_t bytes = coala_operand_bytes(&task->operands[1]);
    size_t count =
        (size_t)(coala_parallel_threads < MOST_PARTS ? coala_parallel_threads : MOST_PARTS);
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct part){task, bytes / 64 * i / count * 64,
                                 i + 1 < count ? bytes / 64 * (i + 1) / count * 64 : bytes};
    coala_parallel(scale_part, (char *)parts, sizeof *parts, (int)count, NULL);
}

/* All memory is taken first, so that a refusal leaves the operands as they were. */
static const char *run_passes(const struct coala_fft_pass *passes, const struct coala_task *task) {
    size_t bytes = 0;
    for (const struct coala_fft_pass *pass = passes; pass->native; pass++)
        bytes = coala_fft_buffer_bytes(pass) > bytes ? coala_fft_buffer_bytes(pass) : bytes;
    struct coala_scratch scratch = {0};
    char *arrays[] = {task->operands[0].host, task->operands[1].host, NULL}, *buffers = NULL;
    if (passes->arrays[1] == COALA_FFT_COPY)
        arrays[COALA_FFT_COPY] = coala_scratch_take(&scratch, coala_operand_bytes(task->operands));
    if (bytes)
        buffers = coala_scratch_take(&scratch, bytes * (size_t)coala_parallel_threads + 64);
    bool has_memory = !scratch.has_failed;
    for (const struct coala_fft_pass *pass = passes; has_memory && pass->native; pass++)
        coala_fft_run_pass(pass, precision_of(task->operation)->execute[pass->kind], arrays,
                           buffers ? buffers + -(uintptr_t)buffers % 64 : NULL);
    if (has_memory)
        scale_output(task);
    coala_scratch_free(&scratch);
    return has_memory ? NULL : coala_refusals[COALA_NO_SCRATCH];
}

static const char *run(const struct coala_routine *routine, const struct coala_task *task,
                       void **event) {
    (void)event;
    struct coala_fft_plan *made = coala_fft_take(routine, task);
    if (!made)
        return coala_refusals[COALA_NO_PLAN];
    int threads = threads_for(routine, task);
    coala_parallel_threads = task->threads && task->threads < threads ? task->threads : threads;
    const char *problem = run_passes(made->native, task);
    coala_fft_give_back(made);
    return problem;
}

static const struct coala_fft_library transforms = {.plan = plan, .destroy = destroy};

#define FFTW                                                                                       \
    .advice = "apt install libfftw3-double3 libfftw3-single3; then run: coala calibrate",          \
    .fft = &transforms, .file = &precisions[1].file, .open = open_routine, .declines = declines,   \
    .run = run

const struct coala_library coala_fftw = {.name = "fftw", FFTW};
const struct coala_library coala_fftw_serial = {.name = "fftw-serial", .is_serial = true, FFTW};
