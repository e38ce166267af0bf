/* A refusal is a problem that lies in the task, and not in the routine or its device. It is found
 * before anything has been written, and the original then does the task. */
#ifndef COALA_REFUSAL_H
#define COALA_REFUSAL_H

#include <stdbool.h>

enum coala_refusal {
    COALA_NOT_FINITE,
    COALA_EXTREME_SCALE,
    COALA_SINGULAR,
    COALA_UNCONVERGED,
    COALA_BAD_PIVOTS,
    COALA_SHORT_WORKSPACE,
    COALA_TOO_LARGE,
    COALA_NO_SCRATCH,
    COALA_CROWDED,
    COALA_NO_MARGIN,
    COALA_NO_STACK,
    COALA_NO_PLAN,
    COALA_MEMORY_LIMIT,
    COALA_DECLINED,
    COALA_REFUSALS
};

extern const char *const coala_refusals[COALA_REFUSALS];

bool coala_is_refusal(const char *problem);

#endif
