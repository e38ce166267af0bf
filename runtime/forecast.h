/* The cost model: what a task would take on each routine of the profile. Times are nanoseconds. */
#ifndef COALA_FORECAST_H
#define COALA_FORECAST_H

#include "original.h"
#include "profile.h"

struct coala_candidate {
    struct coala_routine *routine;
    const char *problem;       /* why it cannot be chosen */
    int64_t transfer, compute; /* as the profile has them */
    int64_t predicted;         /* their sum, corrected by what this run has seen */
    int64_t opening;           /* on top of that, until it is ready */
    struct coala_corrections *corrections;
};

struct coala_forecast {
    struct coala_candidate candidates[1 + COALA_MAX_MODELS]; /* the original first */
    int count;
    int64_t valid_until;
};

/* Fails if the profile cannot tell. Takes no lock, opens nothing, and uses floating point. */
const char *coala_forecast(struct coala_forecast *forecast, struct coala_blas *blas,
                           const struct coala_task *task, int64_t now);

#endif
