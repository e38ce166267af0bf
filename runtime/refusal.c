#include "refusal.h"

const char *const coala_refusals[COALA_REFUSALS] = {
    [COALA_NOT_FINITE] = "an input holds an infinity or a NaN",
    [COALA_EXTREME_SCALE] = "the numbers are zero, or near underflow or overflow",
    [COALA_SINGULAR] = "the matrix is singular or indefinite, or nearly so",
    [COALA_UNCONVERGED] = "its iteration did not converge",
    [COALA_BAD_PIVOTS] = "a pivot is out of range",
    [COALA_SHORT_WORKSPACE] = "the workspace may be too short, which is for the original to say",
    [COALA_TOO_LARGE] = "it does not fit the device's memory, and cannot be cut into tiles",
    [COALA_NO_SCRATCH] = "its scratch space would be too large",
    [COALA_CROWDED] = "too many threads are in it at once",
    [COALA_NO_MARGIN] = "it reads past an operand, where there may be no memory",
    [COALA_NO_STACK] = "it needs more stack than the thread has left",
    [COALA_NO_PLAN] = "it could make no plan for these lengths and this layout",
    [COALA_MEMORY_LIMIT] = "it would end the program on reaching the ulimit on memory",
    [COALA_DECLINED] = "it has declined the task",
};

bool coala_is_refusal(const char *problem) {
    for (int i = 0; i < COALA_REFUSALS; i++)
        if (problem == coala_refusals[i])
            return true;
    return false;
}
