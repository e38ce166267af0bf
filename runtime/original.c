#include "original.h"

#include <dlfcn.h>
#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "text.h"

static const struct affixes {
    const char *prefix, *suffix;
} all_affixes[] = {{"", ""}, {"", "64_"}, {"scipy_", ""}, {"scipy_", "64_"}};

static const struct {
    const char *name, *telltale;
} tuned_libraries[] = {{"mkl", "MKL_Get_Max_Threads"},
                       {"blis", "bli_thread_get_num_threads"},
                       {"flexiblas", "flexiblas_get_version"}};

static struct coala_blas *_Atomic known;

void coala_blas_init(struct coala_blas *blas, const char *name, const char *build, bool is_tuned) {
    *blas = (struct coala_blas){.name = name, .build = build, .is_tuned = is_tuned};
    for (int i = 0; i < COALA_OPERATIONS; i++)
        blas->routines[i] = (struct coala_routine){.operation = &coala_operations[i],
                                                   .device = &coala_host,
                                                   .library_name = name,
                                                   .state = COALA_READY};
}

static void *lookup(void *handle, const struct affixes *affixes, const char *name) {
    return coala_lookup(handle, coala_text("%s%s%s", affixes->prefix, name, affixes->suffix));
}

/* Asks idamax about a count that is 2 in 32 bits and negative in 64. */
static int integer_bits(void *idamax, bool fortran) {
    int64_t count = INT64_MIN + 2, step = 1;
    double x[] = {1, 2};
    fenv_t environment;
    feholdexcept(&environment);
    int index = fortran ? ((int (*)(int64_t *, double *, int64_t *))idamax)(&count, x, &step) - 1
                        : ((int (*)(int64_t, double *, int64_t))idamax)(count, x, step);
    fesetenv(&environment);
    return index == 1 ? 32 : 64;
}

static void describe(struct coala_blas *blas, void *handle, const struct affixes *affixes,
                     const char *path) {
    const char *(*config)(void) = lookup(handle, affixes, "openblas_get_config");
    if (config) {
        coala_blas_init(blas, "openblas", coala_text("%s", config()), true);
        return;
    }
    struct stat status = {0};
    stat(path, &status);
    const char *build = coala_text("%s of %lld bytes", basename(path), (long long)status.st_size);
    coala_blas_init(blas, "blas", build, false);
    for (size_t i = 0; i < sizeof tuned_libraries / sizeof *tuned_libraries; i++)
        if (coala_lookup(handle, tuned_libraries[i].telltale))
            coala_blas_init(blas, tuned_libraries[i].name, build, true);
}

/* A function counts as BLAS only if the library that defines it also defines idamax. Anything else
 * is the program's own, and may do more than its name says. */
static void *idamax_beside(const struct coala_entry *entry, void *function, const Dl_info *module,
                           void *handle, const struct affixes **affixes) {
    for (size_t i = 0; i < sizeof all_affixes / sizeof *all_affixes; i++) {
        *affixes = &all_affixes[i];
        if (lookup(handle, *affixes, entry->name) != function)
            continue;
        void *idamax = lookup(handle, *affixes, entry->fortran ? "idamax_" : "cblas_idamax");
        Dl_info other;
        if (idamax && dladdr(idamax, &other) && other.dli_fbase == module->dli_fbase)
            return idamax;
    }
    return NULL;
}

static struct coala_blas *blas_of(const struct coala_entry *entry, void *function) {
    Dl_info module;
    const struct affixes *affixes;
    void *handle = dladdr(function, &module) ? coala_handle_of(module.dli_fname) : NULL;
    void *idamax = handle ? idamax_beside(entry, function, &module, handle, &affixes) : NULL;
    int bits = idamax ? integer_bits(idamax, entry->fortran) : 0;

    for (struct coala_blas *blas = known; blas; blas = blas->next)
        if (blas->handle == handle && blas->integer_bits == bits)
            return blas;
    struct coala_blas *blas = malloc(sizeof *blas);
    if (!blas)
        return NULL;
    if (idamax) {
        describe(blas, handle, affixes, module.dli_fname);
    } else {
        coala_blas_init(blas, "program", "", false);
        blas->excuse = "the program defines this function itself, or links its BLAS statically";
    }
    blas->handle = handle;
    blas->integer_bits = bits;
    /* Two threads may each add the same library, which does no harm. */
    blas->next = known;
    while (!atomic_compare_exchange_weak(&known, &blas->next, blas))
        continue;
    return blas;
}

struct coala_original *coala_original_of(const struct coala_entry *entry, void *function,
                                         const char *where) {
    struct coala_blas *blas = blas_of(entry, function);
    struct coala_original *original = blas ? malloc(sizeof *original) : NULL;
    if (original)
        *original = (struct coala_original){.callee = {entry, function, blas->integer_bits},
                                            .blas = blas,
                                            .where = coala_text("%s", where)};
    return original;
}
