/* After a task, a threaded BLAS leaves its workers spinning in case another comes. That draws
 * power, and keeps cores from the program's other threads. Times are nanoseconds. */
#ifndef COALA_SPINNING_H
#define COALA_SPINNING_H

#include "forecast.h"

/* OpenBLAS's spin for 2^28 cycles. */
enum { COALA_SPINNING = 100000000 };

bool coala_wakes_pool(const struct coala_candidate *candidate);

/* Notes a task that on the pool would save what `worth` of spinning costs. Returns whether such
 * tasks come often enough for that to pay. Then say when it will end, wherever it runs. */
bool coala_spinning_is_repaid(int64_t worth, int64_t now);
void coala_spinning_begins_at(int64_t end);

#endif
