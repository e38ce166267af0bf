/* What the programs that test pooling share. The functions are in pool_elsewhere.c, which the pass
 * never sees. */
#include <assert.h>
#include <cblas.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BIG ((size_t)1 << 20)

/* A site, which squares the first element of a matrix into the second. */
#define SITE(m)                                                                                    \
    do {                                                                                           \
        (m)[0] = 3;                                                                                \
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, 1, 1, 1, 1, m, 1, m, 1, 0, (m) + 1, \
                    1);                                                                            \
        assert((m)[1] == 9);                                                                       \
    } while (0)

/* main runs the case whose name is in the variable CASE. */
#define CASE(name) __attribute__((visibility("default"))) void case_##name(void)

#ifdef __cplusplus
extern "C" {
#endif

extern double *shared;
void give(void *matrix);
void *echo(void *pointer);
void point_at_shared(double ***holder);
void free_shared(void);
void free_inside(double **holder);
void free_result(double *(*function)(void));
void free_number(uintptr_t address);
void free_halves(uint32_t low, uint32_t high);
void free_text(const char *hex);
void free_listed(va_list list);
void *elsewhere_malloc(size_t bytes);

#ifdef __cplusplus
}
#endif
