/* What the test programs share. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
            const double *, const int *, const double *, const int *, const double *, double *,
            const int *);

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(99)))

/* Small whole numbers, so that every library's sums are exact and raise no flag. */
static inline double *random_matrix(int rows, int columns) {
    static _Thread_local unsigned seed; /* random() has a lock, which a fork may inherit held */
    double *values = malloc(sizeof *values * rows * columns);
    for (int i = 0; i < rows * columns; i++)
        values[i] = (double)(rand_r(&seed) % 19 - 9);
    return values;
}

/* C = A B + C on square matrices, checked in a few hundred places spread over all of C. */
static inline void checked_product(int n) {
    double *a = random_matrix(n, n), *b = random_matrix(n, n), *c = random_matrix(n, n), one = 1;
    double *before = malloc(sizeof *c * n * n);
    for (int i = 0; i < n * n; i++)
        before[i] = c[i];
    dgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &one, c, &n);
    for (int i = 0; i < n * n; i += 1 + n * n / 499) {
        double sum = before[i];
        for (int l = 0; l < n; l++)
            sum += a[l * n + i % n] * b[i / n * n + l];
        CHECK(c[i] == sum);
    }
    free(a), free(b), free(c), free(before);
}
