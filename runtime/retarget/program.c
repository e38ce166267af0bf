#include "program.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "borrowed.h"
#include "coala_gpu.h"
#include "modules.h"
#include "opencl_buffers.h"
#include "process.h"
#include "text.h"
#include "trace.h"
#include "unprofiled.h"

static const struct coala_gpu_program *program;

/* Why the program keeps the real libraries for everything, or null. */
static const char *cuda_obstacle, *opencl_obstacle;
static const char *doubt;

/* How the names begin of libraries that load code, but never hand it a program's buffer. */
static const char *const innocents[] = {
    "libcoala.", "libOpenCL.", "libclblast.", "libcudart.", "libcublas",   "libcufft.",
    "libc.",     "libomp.",    "libiomp5.",   "libgomp.",   "libmkl_",     "libflexiblas",
    "libasan.",  "libtsan.",   "liblsan.",    "libubsan.",  "libclang_rt", NULL};

static bool is_cuda(const char *symbol) {
    return strncmp(symbol, "cu", 2) == 0;
}

static void note_import(const char *symbol, void **slot, void *argument) {
    static const char *const signs[] = {"dlopen", "dlmopen", "cuda",        "__cuda", "cublas",
                                        "cufft",  "CLBlast", "_ZN7clblast", NULL};
    (void)slot;
    bool is_driver = (is_cuda(symbol) || strncmp(symbol, "cl", 2) == 0) && isupper(symbol[2]);
    if (is_driver || coala_begins_with_any(symbol, signs))
        *(const char **)argument = symbol;
}

/* The link step has looked at the program itself. Its libraries may have changed since. */
static const char *doubt_about_libraries(void) {
    struct coala_module module;
    for (int i = 1; (module = coala_module_numbered(i)).path; i++) {
        const char *name = basename(module.path), *symbol = NULL;
        if (!coala_begins_with_any(name, innocents))
            coala_visit_slots(module, note_import, &symbol);
        if (symbol)
            return coala_text("%s calls %s", name, symbol);
    }
    return NULL;
}

static const char *doubt_about_host(void) {
    const struct coala_task any = {.operation = coala_operations};
    const char *problem = coala_library_named("openblas")->declines(&any);
    return problem ? coala_text("the bundled OpenBLAS cannot be used: %s", problem) : NULL;
}

static struct coala_task_stand_in *task_stand_in(const char *symbol) {
    if (*symbol == '_' && !strstr(symbol, "_cl_mem"))
        return NULL; /* CLBlast can be built for CUDA, with the same names and other parameters. */
    for (struct coala_task_stand_in *each = coala_task_stand_ins; each->symbol; each++)
        if (*symbol == '_' ? strncmp(symbol, each->symbol, strlen(each->symbol)) == 0
                           : strcmp(symbol, each->symbol) == 0)
            return each;
    return NULL;
}

static void *other_stand_in(const char *symbol) {
    static const struct coala_stand_in *const lists[] = {
        coala_cuda_stand_ins,        coala_cuda_memory_stand_ins, coala_cublas_stand_ins,
        coala_cublas_host_stand_ins, coala_cufft_stand_ins,       coala_opencl_stand_ins};
    /* It makes no difference here whether each thread has its own default stream. */
    size_t length = strlen(symbol);
    if (length > 5 &&
        (!strcmp(symbol + length - 5, "_ptsz") || !strcmp(symbol + length - 5, "_ptds")))
        length -= 5;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const struct coala_stand_in *each = lists[i]; each->symbol; each++)
            if (strncmp(symbol, each->symbol, length) == 0 && !each->symbol[length])
                return each->function;
    return NULL;
}

static void prepare(struct coala_task_stand_in *stand_in, void *real) {
    /* The program has chosen the device, and we are not told which. */
    static struct coala_device cuda = {.name = "cuda"}, opencl = {.name = "opencl"};
    stand_in->library = coala_library_named(stand_in->library_name);
    stand_in->real = real;
    stand_in->unnamed.where = program_invocation_short_name;
    struct coala_routine *routine = stand_in->real_routine = calloc(1, sizeof *routine);
    if (!routine)
        return;
    routine->operation = stand_in->operation;
    routine->device = is_cuda(stand_in->symbol) ? &cuda : &opencl;
    routine->library_name = stand_in->library->name;
}

COALA_EXPORT void coala_gpu_start(const struct coala_gpu_program *started) {
    coala_process_start();
    coala_provide_for_no_profile();
    program = started;
    cuda_obstacle = opencl_obstacle = program->obstacle;
    doubt = program->doubt ? program->doubt : doubt_about_libraries();
    doubt = doubt ? doubt : doubt_about_host();
    bool has_opencl = false;
    for (struct coala_gpu_function *const *each = program->functions; *each; each++) {
        const char *symbol = (*each)->symbol;
        has_opencl |= !is_cuda(symbol);
        if (((*each)->state = task_stand_in(symbol)))
            prepare((*each)->state, (*each)->real);
        else if (!is_cuda(symbol) && coala_opencl_rules_out(symbol))
            opencl_obstacle = coala_text("the program calls %s", symbol);
        else if (is_cuda(symbol) && !cuda_obstacle && !other_stand_in(symbol))
            cuda_obstacle = coala_text("this version of COALA does not know %s", symbol);
    }
    if (has_opencl && !opencl_obstacle)
        opencl_obstacle = doubt ? doubt : coala_opencl_buffers_start();
}

static const char *doubt_about_transforms(void) {
    const char *problem = NULL;
    for (struct coala_gpu_function *const *each = program->functions; *each && !problem; each++) {
        const struct coala_task_stand_in *stand_in = (*each)->state;
        struct coala_routine *routine;
        if (stand_in && coala_is_transform(stand_in->operation))
            problem = coala_open_fftw(stand_in->operation, &routine);
    }
    return problem;
}

/* Where there is no GPU, no code can use a device's address. Asking starts the driver, so it waits
 * for the program's first call: until then that may fork, or choose its GPUs. */
static void settle_doubt(void) {
    const char *reason = cuda_obstacle ? NULL : doubt ? doubt : doubt_about_transforms();
    if (reason && coala_count_real_gpus() > 0)
        cuda_obstacle = reason;
}

static void *enter(struct coala_gpu_function *function) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *symbol = function->symbol;
    struct coala_task_stand_in *task = function->state;
    if (is_cuda(symbol))
        pthread_once(&once, settle_doubt);
    const char *obstacle = is_cuda(symbol) ? cuda_obstacle : opencl_obstacle;
    if (obstacle && task && coala_trace_is_on()) {
        coala_count_real(task, coala_take_site(task),
                         coala_text("the program keeps its own libraries, as %s", obstacle));
        return NULL;
    }
    void *stand_in = obstacle ? NULL : task ? task->function : other_stand_in(symbol);
    if (!stand_in && !obstacle && coala_opencl_may_take_buffer(symbol))
        return coala_opencl_bind_all(symbol);
    return function->target = stand_in ? stand_in : function->real;
}

COALA_EXPORT void *coala_gpu_enter(struct coala_gpu_function *function) {
    int error = errno;
    void *target = enter(function);
    errno = error;
    return target;
}

bool coala_program_calls(const char *symbol) {
    struct coala_gpu_function *const *each = program->functions;
    while (*each && strcmp((*each)->symbol, symbol) != 0)
        each++;
    return *each != NULL;
}

void *coala_real_function(const char *symbol) {
    return program->find_real(symbol);
}

int coala_count_real_gpus(void) {
    int (*count_devices)(int *) = coala_real_function("cudaGetDeviceCount");
    int count = 0;
    return count_devices && count_devices(&count) == 0 ? count : 0;
}

struct coala_site *coala_take_site(struct coala_task_stand_in *stand_in) {
    struct coala_site *site = program->take_site();
    const char *symbol = stand_in->entry ? stand_in->entry->name : stand_in->symbol;
    /* One that was stored for a function which the program defines itself is never taken. */
    return site && strcmp(site->symbol, symbol) == 0 ? site : &stand_in->unnamed;
}

void coala_count_real(const struct coala_task_stand_in *stand_in, const struct coala_site *site,
                      const char *reason) {
    if (coala_trace_is_on() && stand_in->real_routine)
        coala_trace_add(coala_trace_row(site->where, stand_in->real_routine, reason, NULL),
                        &(struct coala_counts){.calls = 1});
}
