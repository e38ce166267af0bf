/* The policy "energy": the routine with which the machine is predicted to use the fewest joules. */
#include <math.h>

#include "choice.h"
#include "power.h"
#include "spinning.h"
#include "text.h"

static void scale(int64_t *time, double factor) {
    *time = (int64_t)fmin((double)*time * factor, 1e15);
}

/* Turns a candidate's times into the times in which the original would use as many joules. */
static void weigh(struct coala_candidate *candidate, double watts, double originals_watts) {
    if (isinf(watts)) {
        if (!candidate->problem)
            candidate->problem = "its power is not known; run: coala calibrate, or set COALA_WATTS";
        return;
    }
    int64_t *times[] = {&candidate->predicted, &candidate->if_kept, &candidate->compute,
                        &candidate->latency};
    for (size_t i = 0; i < sizeof times / sizeof *times; i++)
        scale(times[i], watts / originals_watts);
}

/* If the best candidate would wake a pool, all that would are charged for one whole spin, and the
 * choice is made again. */
static const struct coala_candidate *
choose_with_spinning(struct coala_forecast *forecast, const struct coala_task *task, double watts,
                     const bool *wakes_pool, const char *reason, struct coala_decision *decision) {
    const struct coala_decision blank = *decision;
    const struct coala_candidate *best = coala_choose_least(forecast, task, reason, decision);
    const struct coala_power *host = coala_power_of(&coala_host);
    if (!wakes_pool[best - forecast->candidates] || host->busy <= host->warm)
        return best;
    double share = (host->busy - host->warm) / watts;
    int64_t without = best->predicted;
    for (int i = 0; i < forecast->count; i++) {
        int64_t spin = wakes_pool[i] ? (int64_t)(share * COALA_SPINNING) : 0;
        forecast->candidates[i].predicted += spin;
        forecast->candidates[i].if_kept += spin;
    }
    *decision = blank;
    best = coala_choose_least(forecast, task, reason, decision);
    /* The pool has to beat a routine that is still awaited too, or that would never be opened. */
    int64_t gain = best->predicted - decision->saving - without;
    decision->worth_spinning = (int64_t)fmax((double)gain / share, 0) + 1;
    if (!wakes_pool[best - forecast->candidates] && decision->reason == reason)
        decision->reason = coala_text("%s, since threads would go on spinning", reason);
    return best;
}

static void choose(const struct coala_policy *policy, const struct coala_original *original,
                   const struct coala_task *task, int64_t now, struct coala_decision *decision) {
    if (isinf(coala_power_of(&coala_host)->busy)) {
        coala_fastest.choose(policy, original, task, now, decision);
        decision->reason = coala_text("%s; energy is not weighed, since %s", decision->reason,
                                      coala_power_of(&coala_host)->source);
        return;
    }
    struct coala_forecast forecast;
    if ((decision->reason = coala_forecast_choice(&forecast, original, task, now, true)))
        return;
    int64_t times[1 + COALA_MAX_MODELS] = {0};
    bool wakes_pool[1 + COALA_MAX_MODELS] = {0};
    bool counts_spinning = !(task->whereabouts.occasion & COALA_MAY_SPIN) && now != COALA_FROZEN &&
                           !coala_is_transform(task->operation);
    double originals_watts = coala_watts(forecast.candidates, task, now);
    for (int i = 0; i < forecast.count; i++) {
        struct coala_candidate *candidate = &forecast.candidates[i];
        times[i] = candidate->predicted;
        wakes_pool[i] = counts_spinning && coala_wakes_pool(candidate);
        weigh(candidate, coala_watts(candidate, task, now), originals_watts);
    }
    const char *basis = coala_is_power_measured() ? "" : ", as estimated from the watts given";
    int64_t advantage = coala_best_advantage(&forecast);
    const struct coala_candidate *best =
        choose_with_spinning(&forecast, task, originals_watts, wakes_pool,
                             coala_text("predicted to use the least energy%s", basis), decision);
    if (decision->saving)
        decision->reason =
            coala_text("%s would use less energy%s, but has not yet repaid %s",
                       decision->awaited ? decision->awaited->title : "a device", basis,
                       decision->awaited ? "being opened or planned" : "an upload");
    decision->predicted = times[best - forecast.candidates];
    decision->stakes.advantage = advantage;
    decision->valid_until = forecast.valid_until;
}

const struct coala_policy coala_energy = {
    .choose = choose, .floor = coala_smallest_volume, .may_use_device = coala_may_gain_from_device};
