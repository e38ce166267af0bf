/* What a run learns when a routine's tasks keep taking longer, or less long, than predicted: a
 * library that calibration never saw, a lower thread limit, a busy GPU.
 *
 * Threads share a correction without a lock; a race costs one observation. The arithmetic is in
 * integers, so that it raises no floating-point flag. Times are nanoseconds. */
#ifndef COALA_CORRECTION_H
#define COALA_CORRECTION_H

#include <stdbool.h>
#include <stdint.h>

/* What holds for small tasks need not hold for large ones. */
enum { COALA_TIME_CLASSES = 6 };

struct coala_correction {
    _Atomic int64_t scale; /* in 1024ths */
    _Atomic int64_t until; /* when it lapses */
    _Atomic int streak;    /* of slower tasks if positive, of faster ones if negative */
    _Atomic int64_t mildest_scale;
};

/* The one of a routine's corrections that covers a prediction. */
struct coala_correction *coala_correction_for(struct coala_correction classes[COALA_TIME_CLASSES],
                                              int64_t predicted);

/* Corrects a prediction, and lowers `*until` to the time when that correction lapses. */
int64_t coala_corrected(const struct coala_correction *correction, int64_t predicted, int64_t now,
                        int64_t *until);

/* Takes note of a task's time. True if the correction changed. */
bool coala_observe(struct coala_correction *correction, int64_t predicted, int64_t observed,
                   int64_t now);

#endif
