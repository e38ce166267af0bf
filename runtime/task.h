/* A task: one call with its actual arguments, always column-major, whichever door it came through.
 * Nothing here locks, allocates or touches the floating-point environment. */
#ifndef COALA_TASK_H
#define COALA_TASK_H

#include "table.h"

/* A task's dimensions are its operation's sizes, and the number of matrices in a stack. */
enum { COALA_BATCH = COALA_MAX_SIZES, COALA_DIMENSIONS };

/* All that a decision may depend on in the arguments. It has no padding, so it can be hashed. */
struct coala_shape {
    int64_t sizes[COALA_DIMENSIONS];
    uint16_t options[COALA_MAX_OPTIONS]; /* positions among the option's letters */
    uint16_t reads_output;
    uint16_t stacked; /* a bit for each operand that has a matrix for each of the batch */
};

/* The real part, then the imaginary part. */
union coala_scalar {
    float singles[2];
    _Alignas(16) double reals[2]; /* as cuBLAS expects of a complex double */
};

/* Where an operand lies on a device. The matrices of a stack follow each other without a gap. */
struct coala_place {
    void *memory;            /* as the device's kind knows it */
    int64_t offset, leading; /* in elements */
};

struct coala_operand {
    char *host;
    int64_t rows, columns, leading; /* as stored */
    int64_t matrices, stride;       /* of a stack; otherwise 1 and 0 */
    size_t element_bytes;
    bool read, written;
    struct coala_place place; /* zero while it is unbound */
};

/* What is believed of where the operands lie. Like a shape, it can be hashed. */
struct coala_whereabouts {
    uint32_t devices[COALA_MAX_OPERANDS]; /* those that have a copy */
    uint8_t pinned;                       /* a bit for each operand */
    uint8_t steady;       /* a bit for each input that seems to stay the same from task to task */
    uint16_t is_repaid;   /* they have done so for long enough to repay an upload */
    const char *obstacle; /* why they cannot be kept on a device */
};

/* Smaller operands are simply copied through the ring each time. */
enum { COALA_LARGE_OPERAND = 256 << 10 };

struct coala_task {
    const struct coala_operation *operation;
    struct coala_shape shape;
    struct coala_whereabouts whereabouts; /* zero until somebody has looked */
    union coala_scalar scalars[COALA_MAX_SCALARS];
    struct coala_operand operands[COALA_MAX_OPERANDS];
};

/* A function in a host library, with what is needed to call it. */
struct coala_callee {
    const struct coala_entry *entry;
    void *function;
    int integer_bits;
};

/* Some bytes of the host's memory. */
struct coala_range {
    char *start, *end;
};

static inline bool coala_overlap(struct coala_range a, struct coala_range b) {
    return a.start < b.end && b.start < a.end;
}

static inline bool coala_contains(struct coala_range outer, struct coala_range inner) {
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline size_t coala_operand_bytes(const struct coala_operand *operand) {
    return (size_t)(operand->rows * operand->columns * operand->matrices) * operand->element_bytes;
}

/* From its first element to its last, with the padding between. */
struct coala_range coala_operand_range(const struct coala_operand *operand);

/* Finds a byte by its offset without padding, and how many follow it before any padding. */
static inline char *coala_operand_at(const struct coala_operand *operand, size_t offset,
                                     size_t *run) {
    size_t size = operand->element_bytes, column = (size_t)operand->rows * size;
    size_t matrix = column * (size_t)operand->columns, pitch = (size_t)operand->leading * size;
    size_t within = offset % matrix, stride = (size_t)operand->stride * size;
    char *start = operand->host + offset / matrix * stride;
    if (pitch == column) {
        *run = stride == matrix ? coala_operand_bytes(operand) - offset : matrix - within;
        return start + within;
    }
    *run = column - within % column;
    return start + within / column * pitch + within % column;
}

/* The elements from one of its matrices to the next, on a device. */
static inline int64_t coala_device_stride(const struct coala_operand *operand) {
    return operand->stride ? operand->place.leading * operand->columns : 0;
}

size_t coala_task_bytes(const struct coala_task *task);

/* A bit for each operand that is large. */
unsigned coala_large_operands(const struct coala_task *task);

/* A bit for each operand that is believed to lie on one of a set of devices. */
unsigned coala_resident_operands(const struct coala_task *task, uint32_t devices);

enum coala_axis { COALA_ROWS, COALA_COLUMNS, COALA_MATRICES, COALA_NO_AXIS };

/* What a dimension counts in an operand. */
enum coala_axis coala_axis_of(const struct coala_task *task, int operand, int dimension);

/* The dimension that counts an operand's rows or columns, or -1. */
int coala_dimension_of(const struct coala_task *task, int operand, enum coala_axis axis);

/* Which operand is written. */
int coala_output_of(const struct coala_task *task);

/* Two of coala_task_read's reasons, which callers tell by their address. */
extern const char coala_invalid_arguments[], coala_zero_factor[];

/* Reads a call's arguments. Returns null, or the reason why only the original may have them. */
const char *coala_task_read(struct coala_task *task, const struct coala_callee *callee,
                            const union coala_word *arguments);

/* Makes a task of this shape, with packed operands at `hosts`, which may be null. */
void coala_task_make(struct coala_task *task, const struct coala_operation *operation,
                     const struct coala_shape *shape, void *const *hosts);

/* Makes a task that of a whole stack. A stride is the elements from one of an operand's matrices
 * to the next, and is 0 if all share one. */
void coala_task_stack(struct coala_task *task, int64_t batch, const int64_t *strides);

/* Narrows a task, on the host and on a device, to a part of one dimension. If the output lacks
 * that dimension, the parts have to be computed in order, and each later one adds to the output. */
void coala_task_narrow(struct coala_task *task, int dimension, int64_t first, int64_t count);

/* Has a host library compute the task. */
void coala_task_call(const struct coala_task *task, const struct coala_callee *callee);

#endif
