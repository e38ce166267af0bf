/* A task whose output is split among routines, which work side by side. */
#ifndef COALA_SPLIT_H
#define COALA_SPLIT_H

#include "offload.h"

enum { COALA_MAX_SHARES = 4 };

struct coala_split {
    int count; /* 0 if the task is not split */
    int dimension;
    struct coala_share {
        struct coala_routine *routine; /* which may be the original */
        int64_t extent;
    } shares[COALA_MAX_SHARES];
};

/* Narrows a copy of `whole` to each share, and runs them. The callee computes the original's share,
 * and whatever another leaves undone. Gives the nanoseconds that each has taken. */
void coala_split_run(const struct coala_split *split, const struct coala_offload *whole,
                     const struct coala_callee *callee, struct coala_offload *shares,
                     int64_t *times);

#endif
