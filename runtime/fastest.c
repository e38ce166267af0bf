/* The policy "fastest": the routine that is predicted to finish first. */
#include "forecast.h"
#include "policy.h"
#include "text.h"

/* A product of 32 x 32 matrices takes a microsecond or two: no more than choosing, and a tenth of
 * the quickest trip to a GPU. */
enum { SMALLEST_VOLUME = 32 * 32 * 32 + 1 };

static uint64_t smallest_volume(void) {
    return coala_profile_is_missing() ? UINT64_MAX : SMALLEST_VOLUME;
}

static bool is_small(const struct coala_task *task) {
    double volume = 1;
    for (int i = 0; i < task->operation->size_count; i++)
        volume *= (double)task->shape.sizes[i];
    return volume < SMALLEST_VOLUME;
}

/* Predictions err, so a near tie goes to the original. */
static int64_t with_margin(const struct coala_candidate *candidate) {
    return candidate->predicted + (candidate->routine->library ? candidate->predicted / 20 : 0);
}

/* Timing is worth its cost only where a likely error would change the choice. */
static bool is_contested(const struct coala_forecast *forecast,
                         const struct coala_candidate *chosen) {
    for (int i = 0; i < forecast->count; i++) {
        const struct coala_candidate *rival = &forecast->candidates[i];
        if (rival != chosen && !rival->problem &&
            (chosen->routine->library || rival->predicted / 16 < chosen->predicted))
            return true;
    }
    return false;
}

static void choose_among(const struct coala_forecast *forecast, struct coala_decision *decision) {
    const struct coala_candidate *first = forecast->candidates, *end = first + forecast->count;
    const struct coala_candidate *best = first, *once_open = first, *if_usable = first;
    for (const struct coala_candidate *candidate = first + 1; candidate < end; candidate++) {
        if (with_margin(candidate) < with_margin(if_usable))
            if_usable = candidate;
        if (candidate->problem)
            continue;
        if (with_margin(candidate) < with_margin(once_open))
            once_open = candidate;
        if (with_margin(candidate) + candidate->opening < with_margin(best) + best->opening)
            best = candidate;
    }

    decision->routine = best->routine;
    decision->reason = "predicted to finish first";
    decision->predicted = best->predicted;
    decision->valid_until = forecast->valid_until;
    if (is_contested(forecast, best)) {
        decision->corrections = best->corrections;
        decision->uncorrected = best->transfer + best->compute;
    }
    /* Nothing is opened for a gain that may be no more than a prediction's error. */
    if (once_open->predicted < best->predicted - best->predicted / 8) {
        decision->reason = once_open->routine->unpaid;
        decision->awaited = once_open->routine;
        decision->saving = best->predicted - once_open->predicted;
        decision->opening = once_open->opening;
    } else if (if_usable->problem) {
        decision->reason =
            coala_text("%s cannot take it: %s", if_usable->routine->title, if_usable->problem);
    }
}

static void choose(const struct coala_policy *policy, const struct coala_original *original,
                   const struct coala_task *task, int64_t now, struct coala_decision *decision) {
    (void)policy;
    struct coala_forecast forecast;
    if (is_small(task))
        decision->reason = "too small to gain from another library";
    else if (!(decision->reason = coala_forecast(&forecast, original->blas, task, now)))
        choose_among(&forecast, decision);
}

const struct coala_policy coala_fastest = {.choose = choose, .floor = smallest_volume};
