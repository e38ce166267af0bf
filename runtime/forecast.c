#include "forecast.h"

/* Below a day, so that sums and corrections cannot overflow. */
static int64_t nanoseconds(float seconds) {
    return seconds < 8e4f ? (int64_t)(seconds * 1e9f) : INT64_C(80000000000000);
}

/* Between two measurements the time is linear in the bytes, and beyond the last, proportional. */
static float bus_seconds(const struct coala_bus *bus, enum coala_direction direction, float bytes) {
    const struct coala_bus_point *point = bus->points, *last = point + bus->point_count - 1;
    if (bytes >= last->bytes)
        return last->seconds[direction] * bytes / last->bytes;
    if (bytes <= point->bytes)
        return point->seconds[direction];
    while (point[1].bytes < bytes)
        point++;
    float share = (bytes - point->bytes) / (point[1].bytes - point->bytes);
    return point->seconds[direction] * (1 - share) + point[1].seconds[direction] * share;
}

/* A BLAS that calibration never saw is taken for the bundled one, until it has been timed. */
static const struct coala_model *model_of_original(const struct coala_models *models,
                                                   const struct coala_blas *blas) {
    const struct coala_model *nearest = NULL;
    for (const struct coala_model *model = models->all; model < models->all + models->count;
         model++) {
        if (model->build == blas->build)
            return model;
        if (!model->bus && (!nearest || model->routine))
            nearest = model;
    }
    return nearest;
}

static int64_t opening_cost(const struct coala_model *model) {
    const struct coala_routine *routine = model->routine;
    if (routine->state == COALA_READY)
        return 0;
    bool is_cold = !routine->device->is_open || !routine->library->file->handle;
    return nanoseconds(is_cold ? model->cold_seconds : model->first_seconds);
}

static const char *problem_with(const struct coala_model *model, const struct coala_task *task) {
    const struct coala_device *device = model->routine->device;
    if (model->bus && device->is_open && device->description != model->bus->description)
        return "it is not the device that was calibrated; run: coala calibrate";
    return coala_routine_declines(model->routine, task);
}

struct demand {
    const struct coala_shape *shape;
    struct coala_features features;
    float flops, bytes[2]; /* by direction */
};

static struct coala_candidate *add_candidate(struct coala_forecast *forecast,
                                             struct coala_routine *routine,
                                             const struct coala_model *model,
                                             const struct demand *demand, int64_t now) {
    struct coala_candidate *candidate = &forecast->candidates[forecast->count++];
    float utilisation = coala_utilisation(&model->network, &demand->features);
    *candidate = (struct coala_candidate){
        .routine = routine, .compute = nanoseconds(demand->flops / (utilisation * model->peak))};
    if (model->bus)
        candidate->transfer =
            nanoseconds(bus_seconds(model->bus, COALA_TO_DEVICE, demand->bytes[COALA_TO_DEVICE]) +
                        bus_seconds(model->bus, COALA_TO_HOST, demand->bytes[COALA_TO_HOST]));
    int64_t sum = candidate->transfer + candidate->compute;
    candidate->corrections = model->bus ? model->corrections : &routine->corrections;
    candidate->predicted =
        coala_corrected(candidate->corrections, demand->shape, sum, now, &forecast->valid_until);
    return candidate;
}

const char *coala_forecast(struct coala_forecast *forecast, struct coala_blas *blas,
                           const struct coala_task *task, int64_t now) {
    const struct coala_profile *profile = coala_profile();
    if (profile->problem)
        return profile->problem;
    int operation = coala_operation_index(task->operation);
    const struct coala_models *models = &profile->models[operation];
    const struct coala_model *own = model_of_original(models, blas);
    if (!own)
        return "the profile lacks this operation; run: coala calibrate";

    struct demand demand = {.shape = &task->shape,
                            .flops = (float)task->operation->flops(task->shape.sizes)};
    coala_features_of(&demand.features, task->operation, &task->shape);
    for (int i = 0; i < task->operation->operand_count; i++) {
        const struct coala_operand *operand = &task->operands[i];
        demand.bytes[COALA_TO_DEVICE] += operand->read ? (float)coala_operand_bytes(operand) : 0;
        demand.bytes[COALA_TO_HOST] += operand->written ? (float)coala_operand_bytes(operand) : 0;
    }

    forecast->count = 0;
    forecast->valid_until = INT64_MAX;
    add_candidate(forecast, &blas->routines[operation], own, &demand, now);
    for (const struct coala_model *model = models->all; model < models->all + models->count;
         model++) {
        if (!model->routine || (!model->bus && blas->is_tuned))
            continue;
        struct coala_candidate *candidate =
            add_candidate(forecast, model->routine, model, &demand, now);
        candidate->opening = opening_cost(model);
        candidate->problem = problem_with(model, task);
    }
    return NULL;
}
