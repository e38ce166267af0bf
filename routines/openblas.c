/* The OpenBLAS that is installed with COALA, for programs whose own BLAS is a slower one. It reads
 * the user's thread limit from the environment by itself. */
#include "library.h"
#include "text.h"

static struct coala_callee callees[COALA_OPERATIONS];

static struct coala_file file = {
    .names = (const char *[]){"@/scipy_openblas32/lib/libscipy_openblas.so", NULL},
    .imports = (const struct coala_import[]){{0}}};

static const char *open_routine(struct coala_device *device,
                                const struct coala_operation *operation) {
    (void)device;
    const struct coala_entry *entry = coala_fortran_entry(operation);
    const char *symbol = coala_text("scipy_%s", entry->name);
    void *function = coala_lookup(file.handle, symbol);
    callees[coala_operation_index(operation)] = (struct coala_callee){entry, function, 32};
    return function ? NULL : coala_text("%s lacks %s", file.path, symbol);
}

static const char *run(struct coala_device *device, const struct coala_task *task, void **event) {
    (void)device;
    (void)event;
    coala_task_call(task, &callees[coala_operation_index(task->operation)]);
    return NULL;
}

const struct coala_library coala_openblas = {
    .name = "openblas",
    .advice = "pip install scipy-openblas32",
    .file = &file,
    .open = open_routine,
    .run = run,
};
