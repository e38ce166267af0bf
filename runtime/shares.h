/* Sharing one task out among devices, so that all finish together. */
#ifndef COALA_SHARES_H
#define COALA_SHARES_H

#include "forecast.h"
#include "split.h"

struct coala_sharing {
    struct coala_split split;
    struct coala_estimate estimate;
    int64_t predicted;
    const struct coala_candidate *closed; /* null, or one that has a share and is not ready */
};

/* Finds the best split among the routines that are ready, or among all. False unless that is well
 * below `alone`, the nanoseconds without one. It uses floating point, and may lower the forecast's
 * valid_until. */
bool coala_share_out(struct coala_sharing *sharing, struct coala_forecast *forecast,
                     const struct coala_task *task, int64_t alone, bool only_ready, int64_t now);

#endif
