#include "choice.h"

#include "text.h"
#include "trial.h"

bool coala_is_small(const struct coala_task *task) {
    uint64_t volume = coala_volume(task->operation, &task->shape);
    return volume < COALA_SMALLEST_VOLUME &&
           volume * (uint64_t)task->shape.sizes[COALA_BATCH] < COALA_SMALLEST_VOLUME;
}

const char *coala_forecast_choice(struct coala_forecast *forecast,
                                  const struct coala_original *original,
                                  const struct coala_task *task, int64_t now, bool lists_all) {
    if (coala_is_small(task))
        return "too small to gain from another library";
    const char *problem = coala_forecast(forecast, original, task, now, lists_all);
    if (!problem)
        coala_hold_trial(forecast, now);
    return problem;
}

/* Predictions err, so a near tie goes to the original. */
static int64_t with_margin(const struct coala_candidate *candidate, int64_t time) {
    return time + (candidate->routine->library ? time / 20 : 0);
}

bool coala_is_contested(const struct coala_forecast *forecast,
                        const struct coala_candidate *chosen) {
    for (int i = 0; i < forecast->count; i++) {
        const struct coala_candidate *rival = &forecast->candidates[i];
        if (rival != chosen && !rival->problem &&
            (chosen->routine->library || rival->if_kept / 16 < chosen->predicted))
            return true;
    }
    return false;
}

int64_t coala_best_advantage(const struct coala_forecast *forecast) {
    int64_t best = 0;
    for (int i = 1; i < forecast->count; i++) {
        const struct coala_candidate *candidate = &forecast->candidates[i];
        int64_t least = candidate->latency + candidate->compute;
        least = least < candidate->if_kept ? least : candidate->if_kept;
        if (candidate->routine->device->kind && !candidate->problem &&
            coala_is_well_below(least, forecast->candidates->predicted) &&
            forecast->candidates->predicted - least > best)
            best = forecast->candidates->predicted - least;
    }
    return best;
}

/* What each such task will take, once all is in place. */
static int64_t in_the_long_run(const struct coala_candidate *candidate,
                               const struct coala_task *task) {
    return task->whereabouts.obstacle ? candidate->predicted : candidate->if_kept;
}

/* The times of transforms and of their planning are often out by a fifth, and a plan can be made
 * while the original goes on working. So waiting for one has to promise a clear gain. */
static int64_t cost_now(const struct coala_candidate *candidate, const struct coala_task *task) {
    int64_t time = task->whereabouts.is_repaid ? candidate->if_kept : candidate->predicted;
    int64_t cost = with_margin(candidate, time) + candidate->opening;
    return candidate->opening > 0 && coala_is_transform(task->operation) ? cost + cost / 2 : cost;
}

/* Sets what has to be saved before a routine that is better in the long run gets its turn. */
static void await(struct coala_decision *decision, const struct coala_candidate *candidate,
                  int64_t saving) {
    decision->saving = saving;
    if (candidate->opening > 0) {
        decision->reason =
            candidate->routine->state != COALA_READY || !candidate->routine->library->fft
                ? candidate->routine->unpaid
                : coala_text("%s is faster, but not worth waiting for a plan",
                             candidate->routine->title);
        decision->awaited = candidate->routine;
        decision->opening = candidate->opening;
    } else {
        decision->reason =
            coala_text("%s is faster, once an operand is reused enough to repay its upload",
                       candidate->routine->title);
        decision->upload = candidate->predicted - candidate->if_kept;
    }
}

/* One GPU may have two names. It is opened for the library that computes faster, since what is on
 * it under one name would have to be sent again under the other. */
static bool is_outclassed(const struct coala_forecast *forecast,
                          const struct coala_candidate *candidate) {
    for (int i = 1; candidate->opening > 0 && i < forecast->count; i++) {
        const struct coala_candidate *twin = &forecast->candidates[i];
        if (twin->estimate.corrections == candidate->estimate.corrections && !twin->problem &&
            twin->compute < candidate->compute)
            return true;
    }
    return false;
}

const struct coala_candidate *coala_choose_least(const struct coala_forecast *forecast,
                                                 const struct coala_task *task, const char *reason,
                                                 struct coala_decision *decision) {
    const struct coala_candidate *first = forecast->candidates, *end = first + forecast->count;
    const struct coala_candidate *best = first, *in_the_end = first, *if_free = first;
    for (const struct coala_candidate *candidate = first + 1; candidate < end; candidate++) {
        if (with_margin(candidate, candidate->if_kept) < with_margin(if_free, if_free->if_kept))
            if_free = candidate;
        if (candidate->problem || is_outclassed(forecast, candidate))
            continue;
        if (with_margin(candidate, in_the_long_run(candidate, task)) <
            with_margin(in_the_end, in_the_long_run(in_the_end, task)))
            in_the_end = candidate;
        if (cost_now(candidate, task) < cost_now(best, task))
            best = candidate;
    }

    decision->routine = best->routine;
    decision->reason = reason;
    decision->predicted = best->predicted;
    decision->on_original = forecast->on_original;
    decision->abreast = best->abreast;
    if (task->whereabouts.is_repaid)
        decision->stakes.investment = best->predicted - best->if_kept;
    if (coala_is_contested(forecast, best))
        decision->estimate = best->estimate;
    int64_t own = in_the_long_run(best, task), rival = in_the_long_run(in_the_end, task);
    if (coala_is_well_below(rival, own))
        await(decision, in_the_end, own - rival);
    else if (if_free->problem)
        decision->reason =
            coala_text("%s cannot take it: %s", if_free->routine->title, if_free->problem);
    else if (best->routine->device->kind || coala_is_well_below(if_free->if_kept, own))
        decision->reason = coala_with_obstacle(decision->reason, task);
    return best;
}

uint64_t coala_smallest_volume(void) {
    return coala_profile_is_missing() ? UINT64_MAX : COALA_SMALLEST_VOLUME;
}

/* Whether a device is faster than the host at gemm, and so at anything. */
bool coala_may_gain_from_device(const struct coala_policy *policy) {
    (void)policy;
    const struct coala_profile *profile = coala_profile();
    for (int i = 0; coala_operations[i].family == COALA_GEMM && !profile->problem; i++) {
        float peaks[2] = {0}; /* on the host, and on a device */
        const struct coala_models *models = coala_models_of(&coala_operations[i]);
        for (int j = 0; j < models->count; j++) {
            const struct coala_model *model = &models->all[j];
            float *peak = &peaks[model->bus != NULL];
            if (model->peak > *peak && !(model->bus && model->bus->device->problem))
                *peak = model->peak;
        }
        if (peaks[1] > peaks[0])
            return true;
    }
    return false;
}
