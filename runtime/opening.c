#include "opening.h"

#include <pthread.h>
#include <stdatomic.h>

#include "modules.h"
#include "process.h"

/* The opening may itself be waiting for the thread that forks, if that is in a constructor. */
static const int64_t LONGEST_FORK_WAIT = INT64_C(3000000000);

const char coala_forked_in_opening[] = "the process was forked while a library was being opened";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_overdue; /* a fork has waited in vain for the one under way */
static bool is_torn;
static _Thread_local int depth;
static _Thread_local bool fork_has_lock;

const char *coala_opening_begin(void) {
    if (is_torn || !coala_can_load())
        return coala_forked_in_opening;
    if (depth++ == 0)
        pthread_mutex_lock(&lock);
    return NULL;
}

void coala_opening_end(void) {
    if (--depth == 0) {
        is_overdue = false;
        pthread_mutex_unlock(&lock);
    }
}

static void before_fork(void) {
    int64_t end = coala_now() + (is_overdue ? 0 : LONGEST_FORK_WAIT);
    struct timespec time = {end / 1000000000, end % 1000000000};
    fork_has_lock = depth == 0 && pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &time) == 0;
    is_overdue = depth == 0 && !fork_has_lock;
    depth += fork_has_lock;
}

static void after_fork_in_parent(void) {
    if (fork_has_lock)
        coala_opening_end();
}

static void after_fork_in_child(void) {
    is_torn |= !fork_has_lock;
    if (fork_has_lock)
        coala_opening_end();
    else if (depth == 0)
        lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void coala_opening_watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
