/* One CBLAS call in each layout, and one Fortran call, in each precision and with each pair of
 * transposes, against loops in double precision. */
#include <cblas.h>
#include <complex.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 37, N = 41, K = 43, LEADING = 45, ROOM = LEADING * LEADING, FORTRAN = 0 };

static double complex a[ROOM], b[ROOM], c[ROOM], result[ROOM], alpha, beta;

static double complex element(const double complex *matrix, int layout, int trans, int i, int j) {
    int is_by_rows = (layout == CblasRowMajor) != (trans != 0);
    double complex value = matrix[is_by_rows ? i * LEADING + j : j * LEADING + i];
    return trans == 2 ? conj(value) : value;
}

#define BY_VALUE(scalar) scalar
#define BY_REFERENCE(scalar) &scalar
#define PRECISION(p, type, pass)                                                                   \
    void p##gemm_(const char *, const char *, const int *, const int *, const int *, const type *, \
                  const type *, const int *, const type *, const int *, const type *, type *,      \
                  const int *);                                                                    \
    static void call_##p(int layout, int ta, int tb) {                                             \
        static type x[ROOM], y[ROOM], z[ROOM];                                                     \
        type s = (type)alpha, t = (type)beta;                                                      \
        const int m = M, n = N, k = K, ld = LEADING;                                               \
        for (int i = 0; i < ROOM; i++)                                                             \
            x[i] = (type)a[i], y[i] = (type)b[i], z[i] = (type)c[i];                               \
        if (layout == FORTRAN)                                                                     \
            p##gemm_(&"NTC"[ta], &"ntc"[tb], &m, &n, &k, &s, x, &ld, y, &ld, &t, z, &ld);          \
        else                                                                                       \
            cblas_##p##gemm(layout, CblasNoTrans + ta, CblasNoTrans + tb, m, n, k, pass(s), x, ld, \
                            y, ld, pass(t), z, ld);                                                \
        for (int i = 0; i < ROOM; i++)                                                             \
            result[i] = z[i];                                                                      \
    }

PRECISION(s, float, BY_VALUE)
PRECISION(d, double, BY_VALUE)
PRECISION(c, float complex, BY_REFERENCE)
PRECISION(z, double complex, BY_REFERENCE)

/* Whole numbers, so that the sums are exact in every precision. */
static double complex number(int is_complex) {
    return (double)(1 + random() % 9) + (is_complex ? (double)(random() % 9 - 4) * I : 0);
}

int main(void) {
    void (*calls[])(int, int, int) = {call_s, call_d, call_c, call_z};
    const int layouts[] = {FORTRAN, CblasRowMajor, CblasColMajor};
    for (int each = 0; each < 4 * 3 * 9; each++) {
        int p = each / 27, layout = layouts[each / 9 % 3], ta = each / 3 % 3, tb = each % 3;
        alpha = number(p >= 2), beta = number(p >= 2);
        for (int i = 0; i < ROOM; i++)
            a[i] = number(p >= 2), b[i] = number(p >= 2), c[i] = number(p >= 2);
        calls[p](layout, ta, tb);
        for (int i = 0; i < LEADING; i++)
            for (int j = 0; j < LEADING; j++) {
                double complex sum = 0, old = element(c, layout, 0, i, j);
                for (int l = 0; l < K; l++)
                    sum += element(a, layout, ta, i, l) * element(b, layout, tb, l, j);
                if (element(result, layout, 0, i, j) !=
                    (i < M && j < N ? alpha * sum + beta * old : old))
                    return fprintf(stderr, "call %d is wrong at %d, %d\n", each, i, j), 1;
            }
    }
    return 0;
}
