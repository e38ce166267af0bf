/* Uses a BLAS and a LAPACK if the process happens to have them. It is linked with neither. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

int main(void) {
    double x[] = {1, 2, 3}, a[] = {0, 2, 4, 0}, b[] = {4, 6};
    double (*dot)(int *, double *, int *, double *, int *) = dlsym(RTLD_DEFAULT, "ddot_");
    double (*wide_dot)(int64_t, double *, int64_t, double *, int64_t) =
        dlsym(RTLD_DEFAULT, "cblas_ddot64_");
    void (*wide_solve)(int64_t *, int64_t *, double *, int64_t *, int64_t *, double *, int64_t *,
                       int64_t *) = dlsym(RTLD_DEFAULT, "dgesv_64_");
    if (dot)
        printf("%g\n", dot(&(int){3}, x, &(int){1}, x, &(int){1}));
    if (wide_dot)
        printf("%g\n", wide_dot(2, x, 1, x, 1));
    if (wide_solve) {
        int64_t n = 2, pivots[] = {-1, -1}, info = -1;
        wide_solve(&n, &(int64_t){1}, a, &n, pivots, b, &n, &info);
        printf("%g %g %ld %ld %ld\n", b[0], b[1], pivots[0], pivots[1], info);
    }
}
