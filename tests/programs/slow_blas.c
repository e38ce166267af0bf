/* A BLAS whose dgemv, for plain matrices only, takes at least 4 ms. */
#include <unistd.h>

/* Passing for BLIS keeps the bundled OpenBLAS from taking over. */
int bli_thread_get_num_threads(void) {
    return 1;
}

int idamax_(const int *n, const double *x, const int *increment) {
    int best = 0;
    for (int i = 1; i < *n; i++)
        best = x[i * *increment] > x[best * *increment] ? i : best;
    return *n > 0 ? best + 1 : 0;
}

void dgemv_(const char *trans, const int *m, const int *n, const double *alpha, const double *a,
            const int *lda, const double *x, const int *incx, const double *beta, double *y,
            const int *incy) {
    (void)trans, (void)alpha, (void)incx, (void)beta, (void)incy;
    for (int i = 0; i < *m; i++)
        y[i] = 0;
    for (int j = 0; j < *n; j++)
        for (int i = 0; i < *m; i++)
            y[i] += a[j * *lda + i] * x[j];
    usleep(4000);
}
