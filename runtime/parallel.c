#include "parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "crew.h"
#include "machine.h"

enum { MOST_LOOPS = 64, SPINS_TO_A_YIELD = 256 };

/* Whoever lowers `unclaimed` has that turn, and may read the rest until it lowers `unfinished`. */
static struct loop {
    _Alignas(64) _Atomic int unclaimed, unfinished;
    _Atomic bool is_taken;
    void *(*turn)(char *item);
    char *items;
    size_t item_bytes;
    int threads;
} loops[MOST_LOOPS];

static struct coala_crew crew;
static pthread_mutex_t calling = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT; /* in each process */

_Thread_local int coala_parallel_threads;
static _Thread_local bool is_helper;

static bool take_turn(struct loop *loop) {
    int unclaimed = loop->unclaimed;
    while (unclaimed > 0)
        if (atomic_compare_exchange_weak(&loop->unclaimed, &unclaimed, unclaimed - 1)) {
            coala_parallel_threads = loop->threads;
            loop->turn(loop->items + (size_t)(unclaimed - 1) * loop->item_bytes);
            loop->unfinished--;
            return true;
        }
    return false;
}

static bool take_any_turn(void *unused) {
    (void)unused;
    is_helper = true;
    for (struct loop *loop = loops; loop < loops + MOST_LOOPS; loop++)
        if (take_turn(loop))
            return true;
    return false;
}

static void begin_afresh(void) {
    for (struct loop *loop = loops; loop < loops + MOST_LOOPS; loop++)
        loop->unclaimed = loop->is_taken = 0;
    calling = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    coala_crew_init(&crew, "coala-loop", coala_thread_limit() - 1, take_any_turn, NULL);
}

static void after_fork_in_child(void) {
    once = (pthread_once_t)PTHREAD_ONCE_INIT;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static void call_crew(int count) {
    int wanted = count - 1 + crew.awake * is_helper, most = coala_parallel_threads - 1;
    pthread_mutex_lock(&calling);
    (is_helper ? coala_crew_wake : coala_crew_call)(&crew, wanted < most ? wanted : most);
    pthread_mutex_unlock(&calling);
}

void coala_parallel(void *(*turn)(char *item), char *items, size_t item_bytes, int count,
                    void *unused) {
    (void)unused;
    struct loop *loop = loops + MOST_LOOPS;
    if (count > 1 && coala_parallel_threads > 1) {
        pthread_once(&once, begin_afresh);
        for (loop = loops; loop < loops + MOST_LOOPS && atomic_exchange(&loop->is_taken, true);)
            loop++;
    }
    if (loop == loops + MOST_LOOPS) {
        for (int i = 0; i < count; i++)
            turn(items + (size_t)i * item_bytes);
        return;
    }
    loop->turn = turn;
    loop->items = items;
    loop->item_bytes = item_bytes;
    loop->threads = coala_parallel_threads;
    loop->unfinished = count;
    loop->unclaimed = count;
    call_crew(count);
    while (take_turn(loop))
        continue;
    for (unsigned spins = 1; loop->unfinished; spins++)
        if (spins % SPINS_TO_A_YIELD)
            coala_pause();
        else
            sched_yield();
    loop->is_taken = false;
}
