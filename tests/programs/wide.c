/* For a BLAS with 64-bit integers under the plain names. */
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

void dgemm_(const char *, const char *, const int64_t *, const int64_t *, const int64_t *,
            const double *, const double *, const int64_t *, const double *, const int64_t *,
            const double *, double *, const int64_t *);

/* The low half of the second leading dimension is a valid one, but not the one that is meant. */
int main(void) {
    const int64_t n = 200, k = 2, leadings[] = {n, ((int64_t)1 << 32) + n};
    static double b[2 * 200], c[200 * 200];
    double one = 1, zero = 0;
    for (int i = 0; i < 2; i++) {
        size_t bytes = sizeof(double) * (size_t)(leadings[i] + n);
        double *a = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        a[0] = 3, a[leadings[i]] = 5, b[0] = 7, b[1] = 11;
        dgemm_("N", "N", &n, &n, &k, &one, a, &leadings[i], b, &k, &zero, c, &n);
        printf("%g\n", c[0]);
    }
    return 0;
}
