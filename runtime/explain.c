/* What a policy would choose for a task that nobody has, for `coala explain` and `coala replay`.
 * No device is opened, and nothing is run. */

#include <math.h>

#include "control.h"
#include "forecast.h"
#include "keep.h"
#include "policy.h"
#include "power.h"
#include "process.h"
#include "text.h"

/* coala/_explain.py has the same structure. The sets have a bit for each operand. */
struct question {
    const char *operation, *site;
    const char *original; /* as reports name it */
    const int64_t *values;
    int64_t batch;
    uint8_t stacked, transposed, discarded, resident, pinned;
    bool asks_policy; /* the one in force, and not fastest */
};

/* The figures are the seconds of transfers, arithmetic, both together and opening, then the joules.
 * They are null for a routine that the profile lacks. */
typedef void candidate_handler(const char *library, const char *device, const double *figures,
                               const char *problem, bool is_chosen, int64_t calls_awaited);

static struct coala_task task_of(const struct question *question) {
    struct coala_task task;
    coala_task_of_values(&task, question->operation, question->values, NULL);
    struct coala_shape shape = task.shape;
    shape.sizes[COALA_BATCH] = question->batch;
    shape.stacked = question->stacked;
    shape.transposed = question->transposed;
    shape.discarded = question->discarded;
    coala_task_make(&task, task.operation, &shape, NULL);
    unsigned large = coala_large_operands(&task);
    task.whereabouts.occasion = COALA_HAS_LOOKED;
    task.whereabouts.pinned = (uint8_t)(question->pinned & large);
    for (int i = 0; i < task.operation->operand_count; i++)
        task.whereabouts.devices[i] = (question->resident & large) >> i & 1 ? UINT32_MAX : 0;
    return task;
}

/* A name that is none of these is taken for the first that has the operation. */
static struct coala_blas *blas_named(const char *name, const struct coala_operation *operation) {
    static struct coala_blas known[] = {{.name = "openblas", .is_tuned = true},
                                        {.name = "mkl", .is_tuned = true},
                                        {.name = "blis", .is_tuned = true},
                                        {.name = "flexiblas", .is_tuned = true},
                                        {.name = "atlas"},
                                        {.name = "blas"},
                                        {.name = "numpy", .kin = "numpy"},
                                        {.name = "scipy", .kin = "scipy"},
                                        {.name = "program", .kin = "fftw-serial"}};
    struct coala_blas *blas = NULL;
    for (struct coala_blas *each = known; each < known + sizeof known / sizeof *known; each++)
        if (!each->kin == !coala_is_transform(operation) &&
            (!blas || strcmp(each->name, name) == 0))
            blas = each;
    const struct coala_models *models = coala_models_of(operation);
    blas->build = "";
    for (int i = 0; blas != known && i < models->count; i++)
        if (!models->all[i].bus && strcmp(models->all[i].library, blas->name) == 0)
            blas->build = models->all[i].build;
    return blas;
}

/* "prefer:" finds that out only by trying to open it. */
static bool is_missing(const struct coala_routine *routine) {
    return routine->library && !coala_profile_is_adopted() && !coala_count_places(routine->library);
}

/* Tells of each candidate, the original first, and returns the reason for the choice. */
COALA_EXPORT const char *coala_explain(const struct question *question, candidate_handler *tell) {
    struct coala_task task = task_of(question);
    struct coala_blas *blas = blas_named(question->original, task.operation);
    struct coala_original original = {.blas = blas,
                                      .routine = coala_blas_routine(blas, task.operation)};
    if (!original.routine)
        return "out of memory";
    const struct coala_policy *policy = question->asks_policy ? coala_policy() : &coala_fastest;
    struct coala_decision decision = {.where = coala_text("%s", question->site),
                                      .routine = original.routine};
    int64_t now = coala_now();
    if (!(decision.reason = coala_kept(task.operation)))
        policy->choose(policy, &original, &task, now, &decision);
    if ((policy->thawed ? policy->thawed : policy)->library && is_missing(decision.routine)) {
        decision.reason =
            coala_text("%s is not available; see: coala info", decision.routine->title);
        decision.routine = original.routine;
    }

    struct coala_forecast forecast;
    bool has_told = false;
    if (coala_forecast(&forecast, &original, &task, now, true)) {
        forecast.count = 0;
        has_told = decision.routine == original.routine;
        tell(original.routine->library_name, coala_host.name, NULL, NULL, has_told, 0);
    }
    for (int i = 0; i < forecast.count; i++) {
        const struct coala_candidate *candidate = &forecast.candidates[i];
        const struct coala_routine *routine = candidate->routine;
        double seconds = (double)candidate->predicted / 1e9;
        double figures[] = {(double)candidate->transfer / 1e9, (double)candidate->compute / 1e9,
                            seconds, (double)candidate->opening / 1e9,
                            seconds * coala_watts(candidate, &task, now)};
        tell(routine->library_name, routine->device->name, figures, candidate->problem,
             routine == decision.routine,
             routine == decision.awaited ? 1 + decision.opening / decision.saving : 0);
        has_told |= routine == decision.routine;
    }
    if (!has_told)
        tell(decision.routine->library_name, decision.routine->device->name, NULL, NULL, true, 0);
    return decision.reason;
}

/* Fills in a device's idle, warm and busy watts, and says where they come from or why there are
 * none. */
COALA_EXPORT const char *coala_explain_power(const char *device, double watts[3]) {
    struct coala_device *named = coala_device_named(device);
    if (!named) {
        watts[0] = watts[1] = watts[2] = INFINITY;
        return "there is no such device";
    }
    const struct coala_power *power = coala_power_of(named);
    watts[0] = power->idle, watts[1] = power->warm, watts[2] = power->busy;
    return power->source;
}
