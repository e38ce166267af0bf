/* Finds where a random walk ends up, by squaring its transition matrix again and again: once for a
 * walk among 6 states, and once among 2500. Nothing here knows about COALA.
 *
 *     coala cc -O2 markov.c -o markov -lblas
 *     COALA_REPORT=1 ./markov
 */
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>

static void normalise_rows(double *matrix, int n) {
    for (int i = 0; i < n; i++)
        cblas_dscal(n, 1 / cblas_dasum(n, matrix + i * n, 1), matrix + i * n, 1);
}

/* Returns the share of its time that the walk spends in the first state. */
static double first_share(int n) {
    double *steps = malloc(sizeof *steps * n * n), *square = malloc(sizeof *square * n * n);
    if (!steps || !square)
        exit(1);
    /* Each state is left once in about 100,000 steps. */
    for (int i = 0; i < n * n; i++)
        steps[i] = i % (n + 1) ? (double)rand() / RAND_MAX : 5e4 * n;
    normalise_rows(steps, n);

    for (int doubling = 0; doubling < 24; doubling++) {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, steps, n, steps, n, 0,
                    square, n);
        double *old = steps;
        steps = square;
        square = old;
        normalise_rows(steps, n);
    }
    double share = steps[0];
    free(steps);
    free(square);
    return share;
}

int main(void) {
    printf("among 6 states: %.8f\n", first_share(6));
    printf("among 2500 states: %.8f\n", first_share(2500));
    return 0;
}
