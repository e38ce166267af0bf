/* cuBLAS, in its default math mode, which keeps full precision: no TF32. Its functions take
 * Fortran's parameters in Fortran's order, after a handle. */
#include "cublas.h"

#include "devices/cuda.h"
#include "text.h"

enum { SCALARS_ON_HOST, SCALARS_ON_DEVICE };

static int (*set_pointer_mode)(int64_t handle, int mode);
static int64_t handles[COALA_MAX_ORDINALS];

/* NVIDIA's wheels come first: torch or CuPy, if imported later, get whichever copy is loaded. */
static struct coala_file file = {
    .names =
        (const char *[]){"@/nvidia/cu13/lib/libcublas.so.13", "@/nvidia/cublas/lib/libcublas.so.12",
                         "libcublas.so.13", "libcublas.so.12", "libcublas.so.11",
                         "$CUDA_HOME/lib64/libcublas.so", "$CUDA_PATH/lib64/libcublas.so",
                         "/usr/local/cuda/lib64/libcublas.so", NULL},
    .imports = (const struct coala_import[]){{"cublasSetPointerMode_v2", &set_pointer_mode}, {0}}};

#define EIGHT(x) x, x, x, x, x, x, x, x
#define EIGHT_OF(w) (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5], (w)[6], (w)[7]

int coala_cuda_call(void *function, const int64_t words[COALA_CUDA_WORDS]) {
    return ((int (*)(EIGHT(int64_t), EIGHT(int64_t), EIGHT(int64_t)))function)(
        EIGHT_OF(words), EIGHT_OF(words + 8), EIGHT_OF(words + 16));
}

int coala_cublas_option(const struct coala_task *task, int option) {
    /* The table has the letters in cuBLAS's order, but for these two cases. */
    if (strcmp(task->operation->options[option].name, "uplo") == 0)
        return coala_letter(task, option) == 'U' ? FILL_UPPER : FILL_LOWER;
    if (coala_letter(task, option) == 'C')
        return coala_is_complex(task->operation) ? OP_C : OP_T;
    return task->shape.options[option];
}

const char *coala_cuda_handle(const struct coala_routine *routine, const char *stem,
                              const char *suffix, int64_t *handle) {
    const struct coala_file *its_file = routine->library->file;
    void *create = NULL, *set_stream = NULL, *destroy = NULL;
    const char *problem = NULL;
    if (*handle ||
        (problem = coala_import(its_file, coala_text("%sCreate%s", stem, suffix), &create)) ||
        (problem = coala_import(its_file, coala_text("%sDestroy%s", stem, suffix), &destroy)) ||
        (problem = coala_import(its_file, coala_text("%sSetStream%s", stem, suffix), &set_stream)))
        return problem;
    int64_t made;
    int status = ((int (*)(int64_t *))create)(&made);
    if (status)
        return coala_text("error %d from %sCreate", status, stem);
    status = ((int (*)(int64_t, void *))set_stream)(made, coala_cuda_stream(routine->device));
    if (status) {
        ((int (*)(int64_t))destroy)(made);
        return coala_text("error %d from %sSetStream", status, stem);
    }
    *handle = made;
    return NULL;
}

static const char *open_routine(struct coala_routine *routine) {
    const char *name = routine->operation->name;
    const char *stem = coala_text("cublas%c%s", name[0] - 'a' + 'A', name + 1);
    const char *problem = coala_import(&file, coala_text("%s_v2", stem), &routine->functions[0]);
    if (!problem && routine->operation->family == COALA_GEMM)
        problem = coala_import(&file, coala_text("%sStridedBatched", stem), &routine->functions[1]);
    return problem
               ? problem
               : coala_cuda_handle(routine, "cublas", "_v2", &handles[routine->device->ordinal]);
}

static void list_arguments(const struct coala_task *task, int64_t *word) {
    const struct coala_entry *entry = coala_fortran_entry(task->operation);
    int64_t batch = task->shape.sizes[COALA_BATCH];
    for (int i = 0; i < entry->parameter_count; i++) {
        int index = entry->column_major[i].index;
        switch (entry->column_major[i].role) {
        case COALA_OPTION:
            *word++ = coala_cublas_option(task, index);
            break;
        case COALA_SIZE:
            *word++ = task->shape.sizes[index];
            break;
        case COALA_SCALAR:
            *word++ = (intptr_t)&task->scalars[index];
            break;
        case COALA_OPERAND:
            *word++ = coala_cuda_address(&task->operands[index]);
            break;
        case COALA_LEADING:
            *word++ = task->operands[index].place.leading;
            if (batch > 1)
                *word++ = coala_device_stride(&task->operands[index]);
            break;
        }
    }
    /* A value goes to a last pointer, and so does trmm's product, which may be in place. */
    const struct coala_operand *last = &task->operands[task->operation->operand_count - 1];
    word[0] = batch > 1 ? batch : coala_cuda_address(last);
    word[1] = last->place.leading;
}

static const char *run(const struct coala_routine *routine, const struct coala_task *task,
                       void **event) {
    int64_t handle = handles[routine->device->ordinal], words[COALA_CUDA_WORDS] = {handle};
    list_arguments(task, words + 1);
    bool has_value = coala_fortran_entry(task->operation)->returns;
    int status = has_value ? set_pointer_mode(handle, SCALARS_ON_DEVICE) : 0;
    if (!status)
        status = coala_cuda_call(routine->functions[task->shape.sizes[COALA_BATCH] > 1], words);
    if (has_value)
        set_pointer_mode(handle, SCALARS_ON_HOST);
    return status ? coala_text("cuBLAS error %d", status) : coala_cuda_mark(routine->device, event);
}

const struct coala_library coala_cublas = {
    .name = "cublas",
    .advice = "pip install nvidia-cublas, or nvidia-cublas-cu12 for drivers before 580; then run: "
              "coala calibrate",
    .kind = &coala_cuda,
    .has_blas = true,
    .file = &file,
    .open = open_routine,
    .run = run,
};
