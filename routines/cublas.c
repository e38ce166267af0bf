/* cuBLAS, in its default math mode, which keeps full precision: no TF32. */
#include "devices/cuda.h"
#include "library.h"
#include "text.h"

typedef int gemm_function(void *handle, int transa, int transb, int m, int n, int k,
                          const void *alpha, const void *a, int lda, const void *b, int ldb,
                          const void *beta, void *c, int ldc);

static int (*create)(void **handle);
static int (*set_stream)(void *handle, void *stream);
static void *functions[COALA_OPERATIONS];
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
    const char *symbol =
        coala_text("cublas%c%s_v2", operation->precision - 'a' + 'A', operation->name + 1);
    void **function = &functions[coala_operation_index(operation)];
    if (!*function && !(*function = coala_lookup(file.handle, symbol)))
        return coala_text("%s lacks %s", file.path, symbol);
    if (handles[device->ordinal])
        return NULL;
    void *handle;
    int status = create(&handle);
    if (!status && !(status = set_stream(handle, coala_cuda_stream(device))))
        handles[device->ordinal] = handle;
    return check(status);
}

static const char *run(struct coala_device *device, const struct coala_task *task, void **event) {
    void *handle = handles[device->ordinal];
    void *function = functions[coala_operation_index(task->operation)];
    const int64_t *sizes = task->shape.sizes;
    const uint16_t *options = task->shape.options; /* N, T, C are cublasOperation_t's 0, 1, 2 */
    const struct coala_operand *a = &task->operands[0], *b = a + 1, *c = a + 2;
    int status = 0;
    switch (task->operation->family) {
    case COALA_GEMM:
        status = ((gemm_function *)function)(
            handle, options[0], options[1], (int)sizes[0], (int)sizes[1], (int)sizes[2],
            &task->scalars[0], a->buffer->memory, (int)a->rows, b->buffer->memory, (int)b->rows,
            &task->scalars[1], c->buffer->memory, (int)c->rows);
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
