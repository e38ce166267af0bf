#include "correction.h"

#include <stdlib.h>

enum {
    ONE = 1024,
    LARGEST_SCALE = 1000 * ONE,
    TOLERANCE_PERCENT = 125,
    /* So that a spike, or a first call that loads kernels, changes nothing. */
    STREAK = 3,
};

struct coala_correction *coala_correction_for(struct coala_correction classes[COALA_TIME_CLASSES],
                                              int64_t predicted) {
    int index = 0;
    for (int64_t bound = 32000; predicted >= bound && index < COALA_TIME_CLASSES - 1; bound *= 8)
        index++;
    return &classes[index];
}

int64_t coala_corrected(const struct coala_correction *correction, int64_t predicted, int64_t now,
                        int64_t *until) {
    int64_t lapses = correction->until;
    if (now >= lapses)
        return predicted;
    if (lapses < *until)
        *until = lapses;
    return (int64_t)((__int128)predicted * correction->scale / ONE);
}

bool coala_observe(struct coala_correction *correction, int64_t predicted, int64_t observed,
                   int64_t now) {
    int64_t current = now < correction->until ? correction->scale : ONE;
    int64_t scale = observed * ONE / (predicted + 1) + 1;
    if (scale > LARGEST_SCALE)
        scale = LARGEST_SCALE;
    int sign =
        (scale * 100 > current * TOLERANCE_PERCENT) - (current * 100 > scale * TOLERANCE_PERCENT);

    int streak = correction->streak;
    if (streak * sign <= 0) {
        if (streak == 0 && sign == 0)
            return false;
        streak = 0;
    }
    if (streak == 0 || sign * scale < sign * correction->mildest_scale)
        correction->mildest_scale = scale;
    streak += sign;
    correction->streak = streak % STREAK;
    if (abs(streak) < STREAK)
        return false;

    /* A routine that is no longer chosen is no longer timed, so its correction has to lapse. That
     * happens late enough that learning it again costs at most a hundredth of the run. */
    int64_t lifetime = 100 * STREAK * observed;
    correction->scale = correction->mildest_scale;
    correction->until = now + (lifetime > 1000000000 ? lifetime : 1000000000);
    return true;
}
