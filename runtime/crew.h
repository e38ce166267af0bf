/* Threads that help one caller at a time with a job, and sleep in between. */
#ifndef COALA_CREW_H
#define COALA_CREW_H

#include <pthread.h>

struct coala_crew {
    pthread_mutex_t lock;
    pthread_cond_t called;
    void (*job)(void *argument, int seat);
    void *argument;
    int helpers, vacant_seats;
    _Atomic int working;
};

void coala_crew_init(struct coala_crew *crew);

/* Runs the job on this thread, in seat 0, and on helpers in the seats up to `seats` - 1. A helper
 * that wakes after this thread has finished is not waited for, so the job must share out its work
 * on demand. Helpers start when they are first wanted. */
void coala_crew_run(struct coala_crew *crew, int seats, void (*job)(void *argument, int seat),
                    void *argument);

#endif
