/* Takes matrices through their whole life in the real pool. */
#include <assert.h>
#include <cblas.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only the first K columns of a wide matrix are multiplied, which keeps PoCL's work small. */
enum { M = 512, K = 8, COUNT = M * M, BYTES = COUNT * sizeof(double) };

/* Asking the runtime would let the address escape. glibc's large blocks start within a page. */
static int is_pooled(const void *block) {
    return (uintptr_t)block % 4096 == 0;
}

static void fill(double *a, int period) {
    for (int i = 0; i < COUNT; i++)
        a[i] = i % period;
}

static int count_wrong(const double *a, const double *c) {
    int wrong = 0;
    for (int j = 0; j < M; j++)
        for (int i = 0; i < M; i++) {
            double sum = 0;
            for (int k = 0; k < K; k++)
                sum += a[i + k * M] * a[k + j * M];
            wrong += c[i + j * M] != sum;
        }
    return wrong;
}

static int multiply(const double *a, double *c) {
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, M, M, K, 1, a, M, a, M, 0, c, M);
    return count_wrong(a, c);
}

int main(void) {
    double *a = malloc(BYTES), *c = malloc(BYTES);
    assert(is_pooled(a) && is_pooled(c));
    int wrong = 0, status;
    for (int period = 5; period < 8; period++) {
        fill(a, period);
        wrong += multiply(a, c);
    }

    if (fork() == 0) {
        wrong += count_wrong(a, c);
        fill(a, 11);
        a = realloc(a, 2 * BYTES);
        wrong += multiply(a, c);
        free(a), free(c);
        exit(wrong != 0);
    }
    assert(wait(&status) > 0 && status == 0);
    assert(a[COUNT - 1] == (COUNT - 1) % 7);
    wrong += count_wrong(a, c);

    volatile uintptr_t first = (uintptr_t)a;
    double *grown = realloc(a, 2 * BYTES), *zeros = calloc(COUNT, sizeof *zeros);
    assert((uintptr_t)zeros == first);
    wrong += count_wrong(grown, c) + multiply(zeros, c);
    for (int i = 0; i < COUNT; i++)
        wrong += zeros[i] != 0 || grown[i] != i % 7;
    wrong += multiply(grown, c);
    free(grown), free(zeros), free(c);
    printf("%d wrong\n", wrong);
}
