#include "split.h"

#include <semaphore.h>

#include "process.h"

struct job {
    struct coala_offload *offload;
    const struct coala_callee *callee;
    int64_t *time;
    sem_t *done;
};

static void *run_share(void *argument) {
    const struct job *job = argument;
    int64_t start = coala_now();
    if (job->offload->routine->library)
        coala_offload_run(job->offload);
    else
        coala_task_call(&job->offload->task, job->callee);
    *job->time = coala_now() - start;
    sem_post(job->done);
    return NULL;
}

void coala_split_run(const struct coala_split *split, const struct coala_offload *whole,
                     const struct coala_callee *callee, struct coala_offload *shares,
                     int64_t *times) {
    struct job jobs[COALA_MAX_SHARES];
    sem_t done;
    sem_init(&done, 0, 0);
    /* The program's own library is called only by the thread that called it. */
    int own = 0;
    int64_t first = 0;
    for (int i = 0; i < split->count; first += split->shares[i++].extent) {
        shares[i] = *whole;
        shares[i].routine = split->shares[i].routine;
        coala_task_narrow(&shares[i].task, split->dimension, first, split->shares[i].extent);
        jobs[i] = (struct job){&shares[i], callee, &times[i], &done};
        own = shares[i].routine->library ? own : i;
    }

    int cancel_state; /* the others use our stack */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (int i = 0; i < split->count; i++)
        if (i != own && !coala_spawn("coala-share", run_share, &jobs[i]))
            run_share(&jobs[i]);
    run_share(&jobs[own]);
    for (int waiting = split->count; waiting > 0;)
        waiting -= sem_wait(&done) == 0;
    pthread_setcancelstate(cancel_state, NULL);
    sem_destroy(&done);

    for (int i = 0; i < split->count; i++)
        if (shares[i].problem)
            coala_offload_finish(&shares[i], callee);
}
