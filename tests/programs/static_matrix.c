/* Ten products of a static matrix, whose first page the program's file maps. The second is made by
 * a thread that has been cancelled. */
#include <cblas.h>
#include <pthread.h>

#include "blas.h"

enum { N = 400 };

static double a[N * N];

static void *multiply(void *is_cancelled) {
    double *x = random_matrix(N, 1), y[N];
    if (is_cancelled)
        pthread_cancel(pthread_self());
    cblas_dgemv(CblasRowMajor, CblasNoTrans, N, N, 1, a, N, x, 1, 0, y, 1);
    for (int i = 0; i < N; i++)
        CHECK(y[i] == i * x[N - 1 - i]);
    free(x);
    return NULL;
}

int main(void) {
    for (int i = 0; i < N; i++)
        a[i * N + N - 1 - i] = i;
    multiply(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, multiply, "cancelled");
    pthread_join(thread, NULL);
    for (int i = 0; i < 8; i++)
        multiply(NULL);
    return 0;
}
