#include "spinning.h"

/* Libraries keep shorter tasks on the calling thread. */
enum { LEAST_ON_THREADS = 15000 };

/* Savings less the spinning that they would have needed. The pool is used from when that covers one
 * whole spin, until nothing is left. A race between threads costs one task's entry. */
static _Atomic int64_t credit, last_end;
static _Atomic bool is_repaid;

bool coala_wakes_pool(const struct coala_candidate *candidate) {
    return candidate->has_threads && candidate->compute > LEAST_ON_THREADS;
}

bool coala_spinning_is_repaid(int64_t worth, int64_t now) {
    int64_t gap = now - last_end, left = credit - (gap > 0 ? gap : 0);
    int64_t sum = (left > 0 ? left : 0) + worth;
    credit = sum < COALA_SPINNING ? sum : COALA_SPINNING;
    return is_repaid = sum >= COALA_SPINNING || (is_repaid && left > 0);
}

void coala_spinning_begins_at(int64_t end) {
    last_end = end;
}
