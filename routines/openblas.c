/* The OpenBLAS that is installed with COALA. It reads the user's thread limit from the environment
 * by itself. */
#include "host.h"
#include "memory.h"
#include "private.h"

static int do_nothing(void) {
    return 0;
}

/* At exit it would wait for threads that the child does not have. */
static void disown(void *handle) {
    coala_redirect_imports(handle,
                           (const struct coala_import[]){{"pthread_mutex_lock", do_nothing},
                                                         {"pthread_cond_signal", do_nothing},
                                                         {"pthread_cond_destroy", do_nothing},
                                                         {"pthread_join", do_nothing},
                                                         {0}});
}

static struct coala_file file = {
    .names = (const char *[]){"@/scipy_openblas32/lib/libscipy_openblas.so", NULL},
    .imports = (const struct coala_import[]){{0}},
    .disown = disown};

/* zhemv's kernel loads an element after the last of y. */
static size_t overreach(const struct coala_task *task, const struct coala_operand *operand) {
    bool is_zhemv = task->operation->family == COALA_SYMV && task->operation->precision == 'z';
    return is_zhemv && operand->written ? 64 : 0;
}

/* Its LU calls itself up to ten deep, with half a megabyte for each. */
static size_t stack_on_threads(const struct coala_task *task) {
    enum coala_family family = task->operation->family;
    return family == COALA_GETRF || family == COALA_GESV ? 6 << 20 : 0;
}

static struct coala_host_library host = {
    .prefix = "scipy_",
    .getter = "openblas_get_num_threads",
    .setter = "openblas_set_num_threads",
    /* It has work buffers for 128 threads, its own among them, and complains when they run out. */
    .most_callers = 32,
    .overreach = overreach,
    .stack_on_threads = stack_on_threads,
};

static const char *declines(const struct coala_task *task) {
    (void)task;
    return coala_memory_limit();
}

static const char *declines_on_threads(const struct coala_task *task) {
    /* It overruns its buffer once the columns beyond the square are more than a few thousand. */
    if (task->operation->family == COALA_GETRF &&
        task->shape.sizes[1] > task->shape.sizes[0] + 2048)
        return "its threaded LU crashes on very wide matrices";
    return declines(task);
}

#define OPENBLAS                                                                                   \
    .advice = "pip install scipy-openblas32", .host = &host, .has_blas = true, .has_lapack = true, \
    .file = &file, .open = coala_host_open, .run = coala_host_run

const struct coala_library coala_openblas = {
    .name = "openblas", .declines = declines_on_threads, OPENBLAS};
const struct coala_library coala_openblas_serial = {
    .name = "openblas-serial", .is_serial = true, .declines = declines, OPENBLAS};
