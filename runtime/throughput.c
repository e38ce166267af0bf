/* The policy "throughput": the routine that finishes first behind what other threads have under
 * way, and holds those up least. With no such work it is "fastest". */
#include "choice.h"
#include "machine.h"
#include "spinning.h"

/* Below so many nanoseconds, a forecast for each call would cost over a few percent. */
enum { SHORT_TASK = 50000 };
/* About what Linux gives a thread before another has the core. */
enum { TIME_SLICE = 4000000 };

/* A device that is the processor itself has no cores to offer that the host has not. */
static struct coala_device *queue_for(struct coala_device *device) {
    const struct coala_profile *profile = coala_profile();
    for (int i = 0; i < profile->bus_count; i++)
        if (profile->buses[i].device == device && profile->buses[i].is_cpu)
            return &coala_host;
    return device;
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* The host's cores are shared out among all tasks at once, and among threads that are between
 * tasks. So a task also pays for holding those up. */
static int64_t on_shared_cores(const struct coala_candidate *candidate, int64_t time) {
    struct coala_queue queue = coala_queue_of(&coala_host);
    int booked = coala_others_bookings(), callers = coala_other_callers();
    int between = callers > booked ? callers - booked : 0;
    bool wakes_pool = coala_wakes_pool(candidate);
    /* A pool waits for its last worker, which has to wait for a core. */
    int64_t waiting = wakes_pool && booked + between > coala_spare_cpus() ? TIME_SLICE : 0;
    int64_t work = time / candidate->abreast + waiting;
    int64_t end = work + least(queue.work, work * queue.tasks);
    /* A caller that waits for the pool spins on a core meanwhile. */
    int64_t spinning = wakes_pool * queue.work / coala_cores();
    return (end > time ? end : time) + work * (queue.tasks + between) + spinning * queue.tasks;
}

static int64_t with_queue(const struct coala_candidate *candidate, int64_t time) {
    struct coala_device *device = queue_for(candidate->routine->device);
    return device == &coala_host ? on_shared_cores(candidate, time)
                                 : coala_queue_of(device).work + time;
}

static void choose(const struct coala_policy *policy, const struct coala_original *original,
                   const struct coala_task *task, int64_t now, struct coala_decision *decision) {
    if (!(task->whereabouts.occasion & COALA_AMONG_OTHERS) || coala_is_small(task)) {
        coala_fastest.choose(policy, original, task, now, decision);
        return;
    }
    struct coala_forecast forecast;
    /* Without the trials, which say only what is faster for a task that is alone. */
    if ((decision->reason = coala_forecast(&forecast, original, task, now, true)))
        return;
    int64_t alone[1 + COALA_MAX_MODELS] = {0};
    for (int i = 0; i < forecast.count; i++) {
        struct coala_candidate *candidate = &forecast.candidates[i];
        alone[i] = candidate->predicted;
        candidate->predicted = with_queue(candidate, candidate->predicted);
        candidate->if_kept = with_queue(candidate, candidate->if_kept);
    }
    const struct coala_candidate *best = coala_choose_least(
        &forecast, task, "predicted to finish first, counting other threads' tasks", decision);
    bool is_on_device = best->routine->device->kind;
    /* Waiting for a device's turn is no error of the profile's. On the host it cannot be told from
     * one. */
    decision->predicted = alone[best - forecast.candidates];
    if (is_on_device)
        decision->estimate.uncorrected =
            (int64_t)((double)decision->estimate.uncorrected * (double)best->predicted /
                      (double)(decision->predicted + 1));
    else
        decision->estimate.corrections = NULL;
    decision->stakes.advantage = coala_best_advantage(&forecast);
    decision->valid_until = is_on_device || alone[0] >= SHORT_TASK ? now : now + 100 * SHORT_TASK;
}

const struct coala_policy coala_throughput = {.choose = choose,
                                              .floor = coala_smallest_volume,
                                              .may_use_device = coala_may_gain_from_device,
                                              .counts_queues = true};
