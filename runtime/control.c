/* What coala/_runtime.py asks of the runtime: settings, a survey of the machine, explanations and
 * measurements. The two are installed together, so none of this is a public interface. */
#include <dlfcn.h>

#include "forecast.h"
#include "offload.h"
#include "policy.h"
#include "process.h"
#include "text.h"
#include "trace.h"

COALA_EXPORT void coala_configure(const char *policy, int more_recorders) {
    coala_trace_users += more_recorders;
    coala_profile_retry();
    coala_policy_set(policy);
}

COALA_EXPORT const char *coala_library_name(int index) {
    return coala_libraries[index] ? coala_libraries[index]->name : NULL;
}

COALA_EXPORT const char *coala_profile_in_use(const char **path) {
    const struct coala_profile *profile = coala_profile();
    *path = profile->path;
    return profile->problem;
}

/* Opens a BLAS by its file name, as a program's original. */
static const char *open_original(const char *file, const struct coala_operation *operation,
                                 const struct coala_original **original) {
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return coala_text("%s", dlerror());
    const struct coala_entry *entry = coala_fortran_entry(operation);
    void *function = coala_lookup(handle, entry->name);
    if (!function && !(function = coala_lookup(handle, coala_text("scipy_%s", entry->name))))
        return coala_text("%s lacks %s", file, entry->name);
    *original = coala_original_of(entry, function, "");
    return *original ? (*original)->blas->excuse : "out of memory";
}

COALA_EXPORT const char *coala_identify_blas(const char *file, const char **name,
                                             const char **build) {
    const struct coala_original *original = NULL;
    const char *problem = open_original(file, coala_operations, &original);
    if (!problem) {
        *name = original->blas->name;
        *build = original->blas->build;
    }
    return problem;
}

typedef void survey_handler(const char *library, const char *device, const char *description,
                            const char *file, bool is_cpu, const char *problem, const char *advice);

/* Opens every library on every device, and tells of each pair. */
COALA_EXPORT void coala_survey(survey_handler *tell) {
    for (const struct coala_library *const *each = coala_libraries; *each; each++) {
        const struct coala_library *library = *each;
        const struct coala_device_kind *kind = library->kind;
        int count = 1;
        const char *problem = kind ? coala_count_devices(kind, &count) : NULL;
        if (problem)
            tell(library->name, kind->name, NULL, NULL, false, problem, kind->advice);
        struct coala_device *device;
        for (int i = 0; i < count && (device = coala_device_at(kind, i)); i++) {
            /* It is usable if it can do anything at all. */
            for (int operation = 0; operation < COALA_OPERATIONS; operation++) {
                struct coala_routine *routine =
                    coala_routine_of(library, device, &coala_operations[operation]);
                if (!(problem = routine ? coala_routine_open(routine) : "out of memory"))
                    break;
            }
            tell(library->name, device->name, device->description, library->file->path,
                 device->is_cpu, problem, library->file->handle ? NULL : library->advice);
        }
    }
}

static void make_task(struct coala_task *task, const char *name, const int64_t *values,
                      void *const *hosts) {
    const struct coala_operation *operation = coala_operation_named(name);
    struct coala_shape shape = {0};
    for (int i = 0; i < operation->size_count; i++)
        shape.sizes[i] = *values++;
    for (int i = 0; i < operation->option_count; i++)
        shape.options[i] = (uint16_t)*values++;
    shape.reads_output = *values != 0;
    coala_task_make(task, operation, &shape, hosts);
}

typedef void candidate_handler(const char *library, const char *device, int64_t transfer,
                               int64_t compute, int64_t opening, const char *problem,
                               bool is_chosen, bool is_awaited);

/* Tells of each candidate for a program whose own BLAS is OpenBLAS, and returns the reason for
 * fastest's choice. `values` holds the sizes, the options, and whether the output is read. */
COALA_EXPORT const char *coala_explain(const char *operation, const int64_t *values,
                                       candidate_handler *tell) {
    struct coala_task task;
    make_task(&task, operation, values, NULL);
    struct coala_blas blas;
    coala_blas_init(&blas, "openblas", "", true);
    struct coala_original original = {.callee.entry = coala_fortran_entry(task.operation),
                                      .blas = &blas};
    struct coala_decision decision = {.routine = coala_original_routine(&original)};
    int64_t now = coala_now();
    coala_fastest.choose(&coala_fastest, &original, &task, now, &decision);

    struct coala_forecast forecast;
    const char *problem = coala_forecast(&forecast, &blas, &task, now);
    for (int i = 0; !problem && i < forecast.count; i++) {
        const struct coala_candidate *candidate = &forecast.candidates[i];
        const struct coala_routine *routine = candidate->routine;
        tell(routine->library_name, routine->device->name, candidate->transfer, candidate->compute,
             candidate->opening, candidate->problem, routine == decision.routine,
             routine == decision.awaited);
    }
    return problem ? problem : decision.reason;
}

static const char *open_routine(const char *library, const char *device,
                                const struct coala_operation *operation,
                                struct coala_routine **routine) {
    *routine =
        coala_routine_of(coala_library_named(library), coala_device_named(device), operation);
    return *routine ? coala_routine_open(*routine) : "out of memory";
}

/* Runs a task up to `*count` times, stopping once `allowance` nanoseconds are spent, and gives the
 * time of each run without transfers. `library` is a name, or the file of a BLAS. */
COALA_EXPORT const char *coala_measure(const char *library, const char *device,
                                       const char *operation, const int64_t *values,
                                       void *const *hosts, int64_t allowance, int64_t *times,
                                       int *count) {
    struct coala_task task;
    make_task(&task, operation, values, hosts);
    struct coala_offload offload = {.task = &task};
    const struct coala_original *original = NULL;
    const char *problem = coala_library_named(library)
                              ? open_routine(library, device, task.operation, &offload.routine)
                              : open_original(library, task.operation, &original);
    if (problem || (!original && (problem = coala_routine_declines(offload.routine, &task))))
        return problem;

    bool is_well =
        original || (coala_offload_begin(&offload) && coala_offload_upload(&offload, ~0u));
    int runs = 0;
    for (; is_well && runs < *count && allowance > 0; allowance -= times[runs++]) {
        int64_t start = coala_now();
        if (original)
            coala_task_call(&task, &original->callee);
        else
            is_well = coala_offload_compute(&offload);
        times[runs] = coala_now() - start;
    }
    if (!original)
        coala_offload_end(&offload);
    *count = runs;
    return offload.problem;
}

static void ignore_missing(void *context, int64_t first, int64_t end) {
    (void)context, (void)first, (void)end;
}

/* Moves some bytes to an open device and back, and gives the time of each direction. */
COALA_EXPORT const char *coala_measure_bus(const char *name, void *host, size_t bytes,
                                           int64_t times[2]) {
    struct coala_device *device = coala_device_named(name);
    struct coala_operand operand = {.host = host,
                                    .rows = (int64_t)bytes,
                                    .columns = 1,
                                    .leading = (int64_t)bytes,
                                    .element_bytes = 1};
    const char *problem = device->is_open ? coala_device_enter(device) : "it is not open";
    if (problem)
        return problem;
    pthread_mutex_lock(&device->lock);
    if (!(problem = coala_buffer_take(device, bytes, &operand.buffer))) {
        int64_t start = coala_now();
        problem = coala_upload(device, &(const struct coala_operand *){&operand}, 1);
        times[COALA_TO_DEVICE] = coala_now() - start;
        if (!problem)
            problem = coala_download(device, &operand, ignore_missing, NULL);
        times[COALA_TO_HOST] = coala_now() - start - times[COALA_TO_DEVICE];
        coala_buffer_return(device, operand.buffer);
    }
    pthread_mutex_unlock(&device->lock);
    coala_device_leave(device);
    return problem;
}
