#include "crew.h"

#include <sched.h>

#include "process.h"

void coala_crew_init(struct coala_crew *crew) {
    *crew =
        (struct coala_crew){.lock = PTHREAD_MUTEX_INITIALIZER, .called = PTHREAD_COND_INITIALIZER};
}

static void *help(void *argument) {
    struct coala_crew *crew = argument;
    for (;;) {
        pthread_mutex_lock(&crew->lock);
        while (crew->vacant_seats == 0)
            pthread_cond_wait(&crew->called, &crew->lock);
        int seat = crew->vacant_seats--;
        crew->working++;
        pthread_mutex_unlock(&crew->lock);
        crew->job(crew->argument, seat);
        crew->working--;
    }
    return NULL;
}

void coala_crew_run(struct coala_crew *crew, int seats, void (*job)(void *argument, int seat),
                    void *argument) {
    while (crew->helpers < seats - 1 && coala_spawn(help, crew))
        crew->helpers++;

    pthread_mutex_lock(&crew->lock);
    crew->job = job;
    crew->argument = argument;
    crew->vacant_seats = seats - 1;
    pthread_mutex_unlock(&crew->lock);
    for (int seat = 1; seat < seats; seat++)
        pthread_cond_signal(&crew->called);

    job(argument, 0);

    pthread_mutex_lock(&crew->lock);
    crew->vacant_seats = 0;
    pthread_mutex_unlock(&crew->lock);
    /* Each has at most one piece left, which takes less time than sleeping and being woken. */
    while (crew->working)
        sched_yield();
}
