#include "bus.h"

#include "memory.h"

/* Between two measurements the time is linear in the bytes, and beyond the last, proportional. */
static struct coala_bus_point interpolated(const struct coala_bus *bus, float bytes) {
    const struct coala_bus_point *below = bus->points, *last = below + bus->point_count - 1;
    while (below < last && below[1].bytes < bytes)
        below++;
    if (bytes <= below->bytes)
        return *below;
    struct coala_bus_point point = {.bytes = bytes};
    const struct coala_bus_point *above = below < last ? below + 1 : &(struct coala_bus_point){0};
    float share = (bytes - below->bytes) / (above->bytes - below->bytes);
    for (int i = 0; i < COALA_BUS_TIMES; i++)
        point.seconds[i] = below->seconds[i] * (1 - share) + above->seconds[i] * share;
    return point;
}

float coala_bus_latency(const struct coala_bus *bus) {
    return bus->points->seconds[COALA_RING] + bus->points->seconds[COALA_RING + COALA_TO_HOST];
}

bool coala_bus_seconds(const struct coala_bus *bus, const struct coala_operand *operand,
                       bool is_pinned, float seconds[2]) {
    size_t bytes = coala_operand_bytes(operand);
    struct coala_bus_point point = interpolated(bus, (float)bytes);
    float *times = point.seconds;
    bool pins = false;
    if (bytes >= COALA_LARGE_OPERAND) {
        /* An output that is read comes back through the ring in any case. */
        int way = operand->read ? COALA_TO_DEVICE : COALA_TO_HOST;
        float spread = (float)coala_range_bytes(coala_operand_range(operand)) / (float)bytes;
        float direct = times[COALA_DIRECT + way] + (is_pinned ? 0 : times[COALA_PINNING] * spread);
        pins = !is_pinned && direct < 0.9f * times[COALA_RING + way];
        if (pins || is_pinned)
            times[COALA_RING + way] = direct;
    }
    for (int way = 0; way < 2; way++) {
        float beyond = times[COALA_RING + way] - bus->points->seconds[COALA_RING + way];
        seconds[way] = beyond > 0 ? beyond : 0;
    }
    return pins;
}
