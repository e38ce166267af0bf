/* A BLAS whose dgemm takes no time, so that all the time of a call is COALA's. */
#include <stddef.h>

void cblas_dgemm(void) {
}

/* By which COALA recognises a BLAS with 32-bit integers. */
size_t cblas_idamax(int count) {
    return count > 1;
}
