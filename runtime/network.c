#include "network.h"

#include <math.h>

/* Units are stored, and evaluated, in groups of this many side by side. */
enum { LANES = 16 };

void coala_features_of(struct coala_features *features, const struct coala_operation *operation,
                       const struct coala_shape *shape) {
    features->sizes = operation->size_count;
    features->count = operation->size_count + operation->option_count;
    for (int i = 0; i < operation->size_count; i++)
        features->values[i] = log2f((float)shape->sizes[i]);
    for (int i = 0; i < operation->option_count; i++)
        features->values[features->sizes + i] = shape->options[i] != 0;
}

bool coala_network_read(struct coala_network *network, const struct coala_operation *operation,
                        const float *numbers, size_t count) {
    size_t sizes = (size_t)operation->size_count, head = 2 * sizes + 2;
    size_t per_unit = 2 + sizes + (size_t)operation->option_count;
    if (count < head || (count - head) % (per_unit * LANES) != 0)
        return false;
    *network = (struct coala_network){.lowest = numbers,
                                      .highest = numbers + sizes,
                                      .highest_sum = numbers[head - 2],
                                      .output_bias = numbers[head - 1],
                                      .units = numbers + head,
                                      .unit_count = (int)((count - head) / per_unit)};
    return true;
}

static float clamped(float value, float lowest, float highest) {
    return value > highest ? highest : value > lowest ? value : lowest;
}

float coala_utilisation(const struct coala_network *network,
                        const struct coala_features *features) {
    struct coala_features inside = *features;
    float sum = 0;
    for (int i = 0; i < inside.sizes; i++)
        sum += inside.values[i] =
            clamped(inside.values[i], network->lowest[i], network->highest[i]);
    for (int i = 0; i < inside.sizes && sum > network->highest_sum; i++)
        inside.values[i] *= network->highest_sum / sum;

    float outputs[LANES] = {0};
    const float *group = network->units;
    for (int unit = 0; unit < network->unit_count; unit += LANES) {
        const float *biases = group, *output_weights = group + LANES;
        float sums[LANES];
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] = biases[lane];
        group += 2 * LANES;
        for (int i = 0; i < inside.count; i++, group += LANES)
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] += inside.values[i] * group[lane];
        /* ReLU, in a form that compilers turn into vector code. */
        for (int lane = 0; lane < LANES; lane++)
            outputs[lane] += 0.5f * (sums[lane] + fabsf(sums[lane])) * output_weights[lane];
    }
    float logarithm = network->output_bias;
    for (int lane = 0; lane < LANES; lane++)
        logarithm += outputs[lane];
    return exp2f(clamped(logarithm, -40, 0));
}
