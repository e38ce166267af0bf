/* cuBLAS, in its default math mode, which keeps full precision: no TF32. */
#include "devices/cuda.h"
#include "library.h"
#include "text.h"

typedef int gemm_function(void *handle, int transa, int transb, int m, int n, int k,
                          const void *alpha, const void *a, int lda, const void *b, int ldb,
                          const void *beta, void *c, int ldc);
typedef int stack_function(void *handle, int transa, int transb, int m, int n, int k,
                           const void *alpha, const void *a, int lda, long long a_stride,
                           const void *b, int ldb, long long b_stride, const void *beta, void *c,
                           int ldc, long long c_stride, int batch);
typedef int gemv_function(void *handle, int trans, int m, int n, const void *alpha, const void *a,
                          int lda, const void *x, int incx, const void *beta, void *y, int incy);

static int (*create)(void **handle);
static int (*set_stream)(void *handle, void *stream);
static void *functions[COALA_OPERATIONS], *stack_functions[COALA_OPERATIONS];
static void *handles[COALA_MAX_ORDINALS];

/* NVIDIA's wheels come first: torch or CuPy, if imported later, get whichever copy is loaded. */
static struct coala_file file = {
    .names =
        (const char *[]){"@/nvidia/cu13/lib/libcublas.so.13", "@/nvidia/cublas/lib/libcublas.so.12",
                         "libcublas.so.13", "libcublas.so.12", "libcublas.so.11",
                         "$CUDA_HOME/lib64/libcublas.so", "$CUDA_PATH/lib64/libcublas.so",
                         "/usr/local/cuda/lib64/libcublas.so", NULL},
    .imports = (const struct coala_import[]){
        {"cublasCreate_v2", &create}, {"cublasSetStream_v2", &set_stream}, {0}}};

static const char *check(int status) {
    return status ? coala_text("cuBLAS error %d", status) : NULL;
}

static const char *open_routine(struct coala_device *device,
                                const struct coala_operation *operation) {
    const char *stem =
        coala_text("cublas%c%s", operation->precision - 'a' + 'A', operation->name + 1);
    int index = coala_operation_index(operation);
    const char *problem = coala_import(&file, coala_text("%s_v2", stem), &functions[index]);
    if (!problem && operation->family == COALA_GEMM)
        problem =
            coala_import(&file, coala_text("%sStridedBatched", stem), &stack_functions[index]);
    if (problem)
        return problem;
    if (handles[device->ordinal])
        return NULL;
    void *handle;
    int status = create(&handle);
    if (!status && !(status = set_stream(handle, coala_cuda_stream(device))))
        handles[device->ordinal] = handle;
    return check(status);
}

static void *address(const struct coala_operand *operand) {
    return (char *)operand->place.memory + (size_t)operand->place.offset * operand->element_bytes;
}

/* An operand as cuBLAS takes it: its address, then its leading dimension or increment. */
#define PLACE(operand) address(operand), (int)(operand)->place.leading

static const char *run(struct coala_device *device, const struct coala_task *task, void **event) {
    void *handle = handles[device->ordinal];
    int index = coala_operation_index(task->operation);
    const int64_t *sizes = task->shape.sizes;
    int m = (int)sizes[0], n = (int)sizes[1], k = (int)sizes[2], batch = (int)sizes[COALA_BATCH];
    const uint16_t *options = task->shape.options; /* N, T, C are cublasOperation_t's 0, 1, 2 */
    const struct coala_operand *a = &task->operands[0], *b = a + 1, *c = a + 2;
    const union coala_scalar *alpha = &task->scalars[0], *beta = alpha + 1;
    int status = 0;
    switch (task->operation->family) {
    case COALA_GEMM:
        if (batch == 1)
            status = ((gemm_function *)functions[index])(handle, options[0], options[1], m, n, k,
                                                         alpha, PLACE(a), PLACE(b), beta, PLACE(c));
        else
            status = ((stack_function *)stack_functions[index])(
                handle, options[0], options[1], m, n, k, alpha, PLACE(a), coala_device_stride(a),
                PLACE(b), coala_device_stride(b), beta, PLACE(c), coala_device_stride(c), batch);
        break;
    case COALA_GEMV:
        status = ((gemv_function *)functions[index])(handle, options[0], m, n, alpha, PLACE(a),
                                                     PLACE(b), beta, PLACE(c));
        break;
    }
    return status ? check(status) : coala_cuda_mark(device, event);
}

const struct coala_library coala_cublas = {
    .name = "cublas",
    .advice = "pip install nvidia-cublas, or nvidia-cublas-cu12 for drivers before 580; then run: "
              "coala calibrate",
    .kind = &coala_cuda,
    .file = &file,
    .open = open_routine,
    .run = run,
};
