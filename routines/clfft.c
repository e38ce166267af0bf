/* clFFT, on any OpenCL device. We use a private copy, since a program's clfftTeardown would destroy
 * our plans, and since the copy's imports can be changed so that it neither prints nor aborts. It
 * is never set up: that only reads the environment, and looks for a profiler. */
#include <setjmp.h>
#include <stdatomic.h>

#include "devices/opencl.h"
#include "fft/check.h"
#include "private.h"
#include "text.h"

enum { FORWARD = -1, BACKWARD = 1, SINGLE = 1, DOUBLE = 2, OUT_OF_PLACE = 2 };
enum { COMPLEX = 1, HERMITIAN = 3, REAL = 5 };
enum { BUILD_FAILURE = -11, INVALID_PROGRAM = -44, BUG_CHECK = 4096 };

/* It keeps every kernel that it has compiled. */
enum { MOST_PLANS_EVER = 512 };

static const int layouts[3][2] = {{COMPLEX, COMPLEX}, {REAL, HERMITIAN}, {HERMITIAN, REAL}};

static struct {
    void *handle;
    int (*create)(size_t *plan, void *context, int rank, const size_t *lengths);
    int (*destroy)(size_t *plan);
    int (*set_precision)(size_t plan, int precision);
    int (*set_layouts)(size_t plan, int input, int output);
    int (*set_location)(size_t plan, int location);
    int (*set_scale)(size_t plan, int direction, float scale);
    int (*set_steps[2])(size_t plan, int rank, size_t *steps);
    int (*set_batch)(size_t plan, size_t count);
    int (*set_distances)(size_t plan, size_t input, size_t output);
    int (*bake)(size_t plan, uint32_t queue_count, void **queues, void *notify, void *user);
    int (*work_bytes)(size_t plan, size_t *bytes);
    int (*queue)(size_t plan, int direction, uint32_t queue_count, void **queues,
                 uint32_t wait_count, void *const *waits, void **event, void **inputs,
                 void **outputs, void *work);
} clfft;

static const struct coala_import functions[] = {{"clfftCreateDefaultPlan", &clfft.create},
                                                {"clfftDestroyPlan", &clfft.destroy},
                                                {"clfftSetPlanPrecision", &clfft.set_precision},
                                                {"clfftSetLayout", &clfft.set_layouts},
                                                {"clfftSetResultLocation", &clfft.set_location},
                                                {"clfftSetPlanScale", &clfft.set_scale},
                                                {"clfftSetPlanInStride", &clfft.set_steps[0]},
                                                {"clfftSetPlanOutStride", &clfft.set_steps[1]},
                                                {"clfftSetPlanBatchSize", &clfft.set_batch},
                                                {"clfftSetPlanDistance", &clfft.set_distances},
                                                {"clfftBakePlan", &clfft.bake},
                                                {"clfftGetTmpBufSize", &clfft.work_bytes},
                                                {"clfftEnqueueTransform", &clfft.queue},
                                                {0}};

static struct {
    void *(*allocate)(void *context, uint64_t flags, size_t bytes, void *host, int *status);
    int (*build)(void *program, uint32_t count, void *const *devices, const char *options,
                 void *notify, void *user);
} cl;

static struct coala_file file = {
    .names = (const char *[]){"libclFFT.so.2", NULL},
    .imports = (const struct coala_import[]){
        {"clCreateBuffer", &cl.allocate}, {"clBuildProgram", &cl.build}, {0}}};

static _Thread_local size_t allocated;
static _Thread_local jmp_buf *way_out;

static void *allocate(void *context, uint64_t flags, size_t bytes, void *host, int *status) {
    allocated += bytes;
    return cl.allocate(context, flags, bytes, host, status);
}

/* PoCL prints a count of the warnings, and clFFT the log of a failure. */
static int build(void *program, uint32_t count, void *const *devices, const char *options,
                 void *notify, void *user) {
    (void)options;
    int status = cl.build(program, count, devices, "-w", notify, user);
    return status == BUILD_FAILURE ? INVALID_PROGRAM : status;
}

static int do_nothing(void) {
    return 0;
}

static void give_up(void) {
    longjmp(*way_out, 1);
}

/* Debian's build asserts where it has no way to do a transform. Its handler at exit warns of
 * kernels that are left, which cannot be released while the driver is being torn down. */
static const struct coala_import replacements[] = {
    {"clCreateBuffer", allocate},  {"clBuildProgram", build},
    {"__assert_fail", give_up},    {"__cxa_atexit", do_nothing},
    {"fwrite", do_nothing},        {"fprintf", do_nothing},
    {"__fprintf_chk", do_nothing}, {0}};

static const char *open_routine(struct coala_routine *routine) {
    if (routine->operation->real_bytes == 8 && !coala_opencl_has_doubles(routine->device))
        return "the device has no double precision";
    if (clfft.queue)
        return NULL;
    const char *problem = coala_load_private(&file, "clfft FFT Generator", &clfft.handle);
    if (problem || (problem = coala_redirect_imports(clfft.handle, replacements)))
        return problem;
    for (const struct coala_import *function = functions; function->name; function++) {
        void *address = coala_lookup_private(clfft.handle, function->name);
        if (!address)
            return coala_text("%s lacks %s", file.path, function->name);
        memcpy(function->pointer, &address, sizeof address);
    }
    return NULL;
}

static bool has_small_factors(int64_t length) {
    for (int64_t factor = 2; factor <= 13; factor++)
        while (length % factor == 0)
            length /= factor;
    return length == 1;
}

static const char *declines(const struct coala_task *task) {
    const struct coala_operation *operation = task->operation;
    const int64_t *sizes = task->shape.sizes;
    for (int i = COALA_FFT_N; i <= COALA_FFT_L; i++) {
        if (!has_small_factors(sizes[i]))
            return "a length has a prime factor above 13";
        if (!coala_is_complex(operation) && sizes[i] > 1 << (operation->real_bytes == 4 ? 24 : 22))
            return "a length is too large for its real transforms";
    }
    if (coala_task_bytes(task) / operation->real_bytes > INT32_MAX)
        return "the operands are too large for its 32-bit indices";
    if (sizes[COALA_FFT_INNER] > 1 && sizes[COALA_FFT_COUNT] > 1)
        return "its batches have only one axis";
    return NULL;
}

static int bake(size_t handle, const struct coala_task *task, void *queue) {
    const int64_t *sizes = task->shape.sizes;
    const int *layout = layouts[coala_kind_of(task->operation)];
    int batch = sizes[COALA_FFT_INNER] > 1 ? COALA_FFT_INNER : COALA_FFT_COUNT;
    int64_t steps[2][COALA_FFT_SIZES];
    int status = 0;
    for (int i = 0; i < 2; i++) {
        coala_transform_steps(task, i, true, steps[i]);
        status |= clfft.set_steps[i](handle, coala_rank_of(&task->shape), (size_t *)steps[i]);
    }
    return status ||
           clfft.set_precision(handle, task->operation->real_bytes == 4 ? SINGLE : DOUBLE) ||
           clfft.set_layouts(handle, layout[0], layout[1]) ||
           clfft.set_location(handle, OUT_OF_PLACE) || clfft.set_scale(handle, FORWARD, 1) ||
           clfft.set_scale(handle, BACKWARD, 1) || clfft.set_batch(handle, (size_t)sizes[batch]) ||
           clfft.set_distances(handle, (size_t)steps[0][batch], (size_t)steps[1][batch]) ||
           clfft.bake(handle, 1, &queue, NULL, NULL);
}

static void destroy(const struct coala_fft_plan *made) {
    size_t handle = (size_t)made->native;
    clfft.destroy(&handle);
}

static bool make(struct coala_device *device, const struct coala_task *task,
                 struct coala_fft_plan *made) {
    jmp_buf here;
    way_out = &here;
    if (setjmp(here))
        return false;
    return !clfft.create((size_t *)&made->native, coala_opencl_context(device),
                         coala_rank_of(&task->shape), (const size_t *)task->shape.sizes) &&
           !bake((size_t)made->native, task, coala_opencl_queue(device)) &&
           !clfft.work_bytes((size_t)made->native, &made->work_bytes);
}

/* Its first run allocates the rest of its buffers, so the check's does. */
static bool plan(const struct coala_routine *routine, const struct coala_task *task,
                 struct coala_fft_plan *made) {
    static _Atomic int64_t count;
    allocated = 0;
    bool is_right = ++count <= MOST_PLANS_EVER && make(routine->device, task, made) &&
                    coala_fft_check(made, task);
    made->bytes = allocated;
    if (!is_right && made->native)
        destroy(made);
    return is_right;
}

static int launch(size_t handle, int direction, void *queue, void *input, void *output, void *work,
                  void **event) {
    jmp_buf here;
    way_out = &here;
    if (setjmp(here))
        return BUG_CHECK;
    return clfft.queue(handle, direction, 1, &queue, 0, NULL, event, &input, &output, work);
}

static const char *queue(const struct coala_fft_plan *made, const struct coala_task *task,
                         void *input, void *output, void *work, void **event) {
    struct coala_device *device = made->key.routine->device;
    int status =
        launch((size_t)made->native, task->shape.options[COALA_FFT_DIRECTION] ? BACKWARD : FORWARD,
               coala_opencl_queue(device), input, output, work, event);
    return status ? coala_text("clFFT error %d", status) : NULL;
}

const struct coala_library coala_clfft = {
    .name = "clfft",
    .advice = "apt install libclfft2; then run: coala calibrate",
    .kind = &coala_opencl,
    .fft = &(const struct coala_fft_library){plan, destroy, queue},
    .file = &file,
    .open = open_routine,
    .declines = declines,
    .run = coala_fft_run_on_device,
};
