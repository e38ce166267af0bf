#include "process.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients.h"
#include "host.h"
#include "keeper.h"
#include "modules.h"
#include "opening.h"
#include "policy.h"
#include "pool.h"
#include "residency.h"
#include "trace.h"
#include "users/adviser.h"
#include "values.h"

static const int64_t LONGEST_EXIT_WAIT = INT64_C(30000000000);

static _Atomic bool ending;
static _Atomic int open_brackets;
static _Thread_local int own_brackets, cancel_state;

/* How glibc runs C++'s thread_local destructors. */
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *module);
extern void *__dso_handle;

const char *coala_process_ending(void) {
    return ending ? "the process is exiting" : NULL;
}

static void end(void) {
    if (atomic_exchange(&ending, true))
        return;
    coala_forget_decisions();
    int64_t deadline = coala_now() + LONGEST_EXIT_WAIT;
    while (open_brackets > own_brackets && coala_now() < deadline)
        usleep(500);
}

static void end_main_thread(void *unused) {
    (void)unused;
    end();
}

static void watch_exit(void) {
    atexit(end);
}

const char *coala_process_enter(void) {
    /* For an exit() from another thread than the main one. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);

    open_brackets++;
    /* A thread that was cancelled inside would keep its locks. */
    if (own_brackets++ == 0)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const char *problem = coala_process_ending();
    if (problem)
        coala_process_leave();
    return problem;
}

void coala_process_leave(void) {
    open_brackets--;
    if (--own_brackets == 0)
        pthread_setcancelstate(cancel_state, NULL);
}

bool coala_spawn(const char *name, void *(*body)(void *), void *argument) {
    /* A fault in the program's memory must still reach its handler, as it would from its BLAS. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return started;
}

static void after_fork_in_child(void) {
    open_brackets = own_brackets;
    coala_modules_after_fork();
    coala_loader_after_fork();
    coala_devices_after_fork();
    coala_occupancy_after_fork();
    coala_routines_after_fork();
    coala_residency_after_fork();
    coala_clients_after_fork();
    coala_keeper_after_fork();
    coala_trace_after_fork();
    coala_advisers_after_fork();
    coala_forget_decisions();
}

static void start(void) {
    /* A fork takes these locks from the last to the first. They are not left until their first use,
     * since a fork that is under way then would skip them. */
    pthread_atfork(NULL, NULL, after_fork_in_child);
    coala_opening_watch_forks();
    coala_pool_watch_forks();
    coala_values_watch_forks();
    coala_host_watch_forks();
    /* Drivers register their exit handlers after ours, so theirs run first. Only the exiting
     * thread's own destructors run earlier still. */
    if (gettid() == getpid())
        __cxa_thread_atexit_impl(end_main_thread, NULL, &__dso_handle);
    coala_trace_start();
    coala_policy_set(NULL);
}

__attribute__((constructor)) void coala_process_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}
