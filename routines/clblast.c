/* CLBlast, on any OpenCL device. */
#include "devices/opencl.h"
#include "library.h"
#include "text.h"

enum { COLUMN_MAJOR = 102, FIRST_TRANSPOSE = 111 };

static void *functions[COALA_OPERATIONS], *stack_functions[COALA_OPERATIONS];

static struct coala_file file = {.names =
                                     (const char *[]){"libclblast.so.1", "libclblast.so", NULL},
                                 .imports = (const struct coala_import[]){{0}}};

static const char *open_routine(struct coala_device *device,
                                const struct coala_operation *operation) {
    if (operation->real_bytes == 8 && !coala_opencl_has_doubles(device))
        return "the device has no double precision";
    const char *symbol =
        coala_text("CLBlast%c%s", operation->precision - 'a' + 'A', operation->name + 1);
    int index = coala_operation_index(operation);
    const char *problem = coala_import(&file, symbol, &functions[index]);
    if (!problem && operation->family == COALA_GEMM)
        problem =
            coala_import(&file, coala_text("%sStridedBatched", symbol), &stack_functions[index]);
    return problem;
}

/* Its kernels index with int, into one scratch buffer that holds padded copies of all operands. */
static const char *declines(const struct coala_task *task) {
    enum { PADDING = 256 };
    int64_t elements = 0;
    for (int i = 0; i < task->operation->operand_count; i++) {
        const struct coala_operand *operand = &task->operands[i];
        elements += (operand->rows + PADDING) * (operand->columns * operand->matrices + PADDING);
    }
    return elements > INT32_MAX ? "the operands are too large for its 32-bit indices" : NULL;
}

/* CLBlast takes scalars by value, so each precision is a call of another type. These two unions
 * are OpenCL's cl_float2 and cl_double2. */
typedef union {
    _Alignas(8) float parts[2];
} complex_single;
typedef union {
    _Alignas(16) double parts[2];
} complex_double;

/* An operand as CLBlast takes it: its buffer, its offset, and its leading dimension or increment.
 */
#define PLACE_TYPES void *, size_t, size_t
#define PLACE(operand) (operand)->place.memory, (operand)->place.offset, (operand)->place.leading

#define GEMM(type, alpha, beta)                                                                    \
    ((int (*)(int, int, int, size_t, size_t, size_t, type, PLACE_TYPES, PLACE_TYPES, type,         \
              PLACE_TYPES, void **, void **))functions[index])(                                    \
        COLUMN_MAJOR, transa, transb, sizes[0], sizes[1], sizes[2], alpha, PLACE(a), PLACE(b),     \
        beta, PLACE(c), &queue, event)

#define STACK(type, alpha, beta)                                                                   \
    ((int (*)(int, int, int, size_t, size_t, size_t, type, PLACE_TYPES, size_t, PLACE_TYPES,       \
              size_t, type, PLACE_TYPES, size_t, size_t, void **,                                  \
              void **))stack_functions[index])(                                                    \
        COLUMN_MAJOR, transa, transb, sizes[0], sizes[1], sizes[2], alpha, PLACE(a),               \
        coala_device_stride(a), PLACE(b), coala_device_stride(b), beta, PLACE(c),                  \
        coala_device_stride(c), sizes[COALA_BATCH], &queue, event)

#define GEMV(type, alpha, beta)                                                                    \
    ((int (*)(int, int, size_t, size_t, type, PLACE_TYPES, PLACE_TYPES, type, PLACE_TYPES,         \
              void **, void **))functions[index])(COLUMN_MAJOR, transa, sizes[0], sizes[1], alpha, \
                                                  PLACE(a), PLACE(b), beta, PLACE(c), &queue,      \
                                                  event)

#define IN_ITS_PRECISION(call)                                                                     \
    (precision == 's'   ? call(float, alpha->singles[0], beta->singles[0])                         \
     : precision == 'd' ? call(double, alpha->reals[0], beta->reals[0])                            \
     : precision == 'c' ? call(complex_single, as_single(alpha), as_single(beta))                  \
                        : call(complex_double, as_double(alpha), as_double(beta)))

static complex_single as_single(const union coala_scalar *scalar) {
    return (complex_single){{scalar->singles[0], scalar->singles[1]}};
}

static complex_double as_double(const union coala_scalar *scalar) {
    return (complex_double){{scalar->reals[0], scalar->reals[1]}};
}

static const char *run(struct coala_device *device, const struct coala_task *task, void **event) {
    void *queue = coala_opencl_queue(device);
    int index = coala_operation_index(task->operation);
    char precision = task->operation->precision;
    const int64_t *sizes = task->shape.sizes;
    int transa = FIRST_TRANSPOSE + task->shape.options[0];
    int transb = FIRST_TRANSPOSE + task->shape.options[1];
    const struct coala_operand *a = &task->operands[0], *b = a + 1, *c = a + 2;
    const union coala_scalar *alpha = &task->scalars[0], *beta = alpha + 1;
    const char *problem;
    int status = 0;
    switch (task->operation->family) {
    case COALA_GEMM:
        status = sizes[COALA_BATCH] == 1 ? IN_ITS_PRECISION(GEMM) : IN_ITS_PRECISION(STACK);
        break;
    case COALA_GEMV:
        /* CLBlast reads y even when beta is 0. */
        if (!c->read && (problem = coala_opencl_clear(device, c->place.memory,
                                                      (size_t)c->place.offset * c->element_bytes,
                                                      coala_operand_bytes(c))))
            return problem;
        status = IN_ITS_PRECISION(GEMV);
        break;
    }
    coala_opencl_start(device);
    return status ? coala_text("CLBlast error %d", status) : NULL;
}

const struct coala_library coala_clblast = {
    .name = "clblast",
    .advice = "apt install libclblast1; then run: coala calibrate",
    .kind = &coala_opencl,
    .file = &file,
    .open = open_routine,
    .declines = declines,
    .run = run,
};
