/* The OpenBLAS that is installed with COALA, for programs whose own BLAS is a slower one. It reads
 * the user's thread limit from the environment by itself. */
#include <sys/resource.h>

#include "library.h"
#include "text.h"

/* It has work buffers for 128 threads, its own among them, and complains when they run out. */
enum { MOST_CALLERS = 32 };

static struct coala_callee callees[COALA_OPERATIONS];
static _Atomic int callers;

/* Its handler for fork joins its threads, and hangs if they are at work. So tasks hold this for
 * reading, and a fork for writing. */
static pthread_rwlock_t at_work = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static struct coala_file file = {
    .names = (const char *[]){"@/scipy_openblas32/lib/libscipy_openblas.so", NULL},
    .imports = (const struct coala_import[]){{0}}};

static void before_fork(void) {
    pthread_rwlock_wrlock(&at_work);
}

static void after_fork_in_parent(void) {
    pthread_rwlock_unlock(&at_work);
}

static void after_fork_in_child(void) {
    at_work = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    callers = 0;
}

static const char *open_routine(struct coala_device *device,
                                const struct coala_operation *operation) {
    (void)device;
    /* Registered after the library's own handler, so run before it. */
    static bool watches_forks;
    if (!watches_forks)
        watches_forks = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
    const struct coala_entry *entry = coala_fortran_entry(operation);
    struct coala_callee *callee = &callees[coala_operation_index(operation)];
    callee->entry = entry;
    callee->integer_bits = 32;
    return coala_import(&file, coala_text("scipy_%s", entry->name), &callee->function);
}

static bool has_memory_limit;

static void read_memory_limit(void) {
    struct rlimit space, data;
    has_memory_limit = getrlimit(RLIMIT_AS, &space) != 0 || space.rlim_cur != RLIM_INFINITY ||
                       getrlimit(RLIMIT_DATA, &data) != 0 || data.rlim_cur != RLIM_INFINITY;
}

static const char *declines(const struct coala_task *task) {
    (void)task;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_memory_limit);
    return has_memory_limit ? "it would end the program on reaching the ulimit on memory" : NULL;
}

static const char *run(struct coala_device *device, const struct coala_task *task, void **event) {
    (void)device, (void)event;
    bool has_room = callers++ < MOST_CALLERS;
    if (has_room) {
        pthread_rwlock_rdlock(&at_work);
        coala_task_call(task, &callees[coala_operation_index(task->operation)]);
        pthread_rwlock_unlock(&at_work);
    }
    callers--;
    return has_room ? NULL : "too many threads are in it at once";
}

const struct coala_library coala_openblas = {
    .name = "openblas",
    .advice = "pip install scipy-openblas32",
    .file = &file,
    .open = open_routine,
    .declines = declines,
    .run = run,
};
