/* reuse ROUNDS: products of one matrix, which changes in another way before each round. Each result
 * is checked in full. */
#include <fcntl.h>
#include <unistd.h>

#include "blas.h"

enum { M = 400, K = 350, N = 2, USES = 20 };

static void use(const double *a) {
    static const int m = M, n = N, k = K;
    static const double one = 1, zero = 0;
    double *b = random_matrix(K, N), c[M * N];
    dgemm_("N", "N", &m, &n, &k, &one, a, &m, b, &k, &zero, c, &m);
    for (int i = 0; i < M * N; i++) {
        for (int l = 0; l < K; l++)
            c[i] -= a[l * M + i % M] * b[i / M * K + l];
        CHECK(c[i] == 0);
    }
    free(b);
}

static double *ones(void) {
    double *a = malloc(sizeof *a * M * K);
    for (int i = 0; i < M * K; i++)
        a[i] = 1;
    return a;
}

int main(int argc, char **argv) {
    double *a = ones();
    for (int round = 0; round < atoi(argv[argc - 1]); round++) {
        if (round % 4 == 1) {
            free(a);
            a = ones();
        } else if (round % 4 == 2) {
            a = realloc(a, sizeof *a * M * K + 4096 * round);
        }
        int place = 7919 * (round + 1) % (M * K);
        if (round % 4 == 3)
            CHECK(read(open("/dev/zero", O_RDONLY), a + place, sizeof *a) == sizeof *a);
        else
            a[place] += 1 + round;
        for (int i = 0; i < USES; i++)
            use(a);
    }
    free(a);
    return 0;
}
