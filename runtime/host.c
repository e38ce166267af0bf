#include "host.h"

#include <fenv.h>
#include <unistd.h>

#include "lapack.h"
#include "machine.h"
#include "memory.h"
#include "policy.h"
#include "refusal.h"
#include "stack.h"
#include "text.h"

/* OpenBLAS's handler for fork joins its threads, and hangs if they are at work. So tasks hold this
 * for reading, and a fork for writing. */
static pthread_rwlock_t at_work = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local int fork_handlers_run;

/* Guards the libraries' counts of callers, for a few instructions at a time. */
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

static const struct coala_library *_Atomic first_pool;

static void before_fork(void) {
    if (fork_handlers_run++ == 0)
        pthread_rwlock_wrlock(&at_work);
}

static void after_fork_in_parent(void) {
    if (--fork_handlers_run == 0)
        pthread_rwlock_unlock(&at_work);
}

static void after_fork_in_child(void) {
    fork_handlers_run = 0;
    at_work = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

void coala_host_watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static const char *import(const struct coala_library *library, const char *name, void *pointer) {
    return name ? coala_import(library->file, coala_text("%s%s", library->host->prefix, name),
                               pointer)
                : NULL;
}

const char *coala_host_open(struct coala_routine *routine) {
    const struct coala_library *library = routine->library;
    struct coala_host_library *host = library->host;
    /* Once more after the library's own handler, so as to run before it. */
    if (!host->watches_forks)
        coala_host_watch_forks();
    host->watches_forks = true;
    coala_cores(); /* before any call needs it */
    const struct coala_entry *entry = coala_fortran_entry(routine->operation);
    const char *problem;
    if ((problem = import(library, host->getter, &host->get_threads)) ||
        (problem = import(library, host->setter, &host->set_threads)) ||
        (problem = import(library, entry->name, routine->functions)))
        return problem;
    const struct coala_original *itself = coala_original_of(entry, routine->functions[0], "");
    if (!itself || itself->blas->excuse)
        return itself ? itself->blas->excuse : "out of memory";
    return itself->callee.integer_bits == 32 ? NULL : "it has 64-bit integers";
}

/* The number of threads is changed only while no call that wants another is under way, and the
 * last caller puts it back. So a limit that the user sets, as threadpoolctl does, holds. */
static bool enter(struct coala_host_library *host, bool is_serial, int most_threads,
                  bool is_exact) {
    pthread_mutex_lock(&counting);
    int callers = host->callers[0] + host->callers[1];
    bool has_room = (!host->most_callers || callers < host->most_callers) &&
                    !(is_exact && host->callers[!is_serial]);
    if (has_room && host->set_threads && !host->sets_for_caller) {
        if (callers == 0)
            host->usual_threads = host->get_threads();
        /* BLIS says -1 until it has been told, and then runs on one. */
        int wanted = host->usual_threads < 1 ? coala_cores() : host->usual_threads;
        wanted = most_threads && most_threads < wanted ? most_threads : wanted;
        if (!host->callers[!is_serial] && host->get_threads() != wanted)
            host->set_threads(wanted);
    }
    host->callers[is_serial] += has_room;
    pthread_mutex_unlock(&counting);
    return has_room;
}

static void leave(struct coala_host_library *host, bool is_serial) {
    pthread_mutex_lock(&counting);
    bool is_last = --host->callers[is_serial] + host->callers[!is_serial] == 0;
    if (is_last && host->set_threads && !host->sets_for_caller &&
        host->get_threads() != host->usual_threads)
        host->set_threads(host->usual_threads);
    pthread_mutex_unlock(&counting);
}

/* 0 leaves it to the library. One that is loaded late has missed what threadpoolctl has set. */
static int most_threads(const struct coala_library *library, const struct coala_task *task) {
    return library->is_serial ? 1 : task->threads < coala_cores() ? task->threads : 0;
}

static bool has_margins(const struct coala_host_library *host, const struct coala_task *task) {
    for (int i = 0; host->overreach && i < task->operation->operand_count; i++) {
        const struct coala_operand *operand = &task->operands[i];
        size_t bytes = coala_operand_bytes(operand) ? host->overreach(task, operand) : 0;
        if (bytes && !coala_can_read_on(coala_operand_range(operand).end, bytes))
            return false;
    }
    return true;
}

static const char *compute(const struct coala_routine *routine, const struct coala_task *task) {
    const struct coala_host_library *host = routine->library->host;
    struct coala_callee callee = {coala_fortran_entry(task->operation), routine->functions[0], 32};
    bool sets_own = host->sets_for_caller && most_threads(routine->library, task);
    int before = sets_own ? host->set_threads(most_threads(routine->library, task)) : 0;
    fenv_t environment;
    if (host->raises_stray_flags)
        feholdexcept(&environment);
    const char *problem = NULL;
    if (task->operation->level != COALA_LAPACK)
        coala_task_call(task, &callee);
    else if (!(problem = coala_check_finite(task)))
        problem = coala_lapack_call(task, &callee);
    if (host->raises_stray_flags)
        fesetenv(&environment);
    if (sets_own)
        host->set_threads(before);
    return problem;
}

const char *coala_host_run(const struct coala_routine *routine, const struct coala_task *task,
                           void **event) {
    (void)event;
    const struct coala_library *library = routine->library;
    if (!has_margins(library->host, task))
        return coala_refusals[COALA_NO_MARGIN];
    if (!library->is_serial && library->host->stack_on_threads &&
        !coala_has_stack(library->host->stack_on_threads(task)))
        return coala_refusals[COALA_NO_STACK];
    if (!library->is_serial && !first_pool)
        first_pool = library;
    const char *problem = coala_refusals[COALA_CROWDED];
    pthread_rwlock_rdlock(&at_work);
    /* A frozen task waits for its own number of threads, since another may round differently. */
    bool is_frozen = coala_policy()->thawed, has_entered;
    while (!(has_entered = enter(library->host, library->is_serial, most_threads(library, task),
                                 is_frozen)) &&
           is_frozen)
        usleep(50);
    if (has_entered) {
        problem = compute(routine, task);
        leave(library->host, library->is_serial);
    }
    pthread_rwlock_unlock(&at_work);
    return problem;
}

const char *coala_host_clash(const struct coala_routine *routine, const struct coala_blas *blas) {
    const struct coala_host_library *host = routine->library->host;
    bool is_own = host && routine->state == COALA_READY && host->get_threads &&
                  !host->sets_for_caller && host->get_threads == blas->count_threads;
    return is_own ? "it is the program's own library, whose threads are left as they are" : NULL;
}

bool coala_is_second_pool(const struct coala_library *library, const struct coala_blas *blas) {
    const struct coala_library *first = first_pool;
    return library->host && !library->is_serial && (blas->is_tuned || (first && first != library));
}
