/* A task: one call with its actual arguments, always column-major, whichever door it came through.
 * Nothing here locks, allocates or touches the floating-point environment. */
#ifndef COALA_TASK_H
#define COALA_TASK_H

#include "table.h"

/* All that a decision may depend on in the arguments. It has no padding, so it can be hashed. */
struct coala_shape {
    int64_t sizes[COALA_MAX_SIZES];
    uint16_t options[COALA_MAX_OPTIONS]; /* positions among the option's letters */
    uint32_t reads_output;
};

/* The real part, then the imaginary part. */
union coala_scalar {
    float singles[2];
    _Alignas(16) double reals[2]; /* as cuBLAS expects of a complex double */
};

struct coala_buffer;

struct coala_operand {
    char *host;
    int64_t rows, columns, leading; /* as stored */
    size_t element_bytes;
    bool read, written;
    /* Its place on a device, where the columns lie without padding. Null while it is unbound. */
    struct coala_buffer *buffer;
};

struct coala_task {
    const struct coala_operation *operation;
    struct coala_shape shape;
    union coala_scalar scalars[COALA_MAX_SCALARS];
    struct coala_operand operands[COALA_MAX_OPERANDS];
};

/* A function in a host library, with what is needed to call it. */
struct coala_callee {
    const struct coala_entry *entry;
    void *function;
    int integer_bits;
};

static inline size_t coala_operand_bytes(const struct coala_operand *operand) {
    return (size_t)operand->rows * (size_t)operand->columns * operand->element_bytes;
}

size_t coala_task_bytes(const struct coala_task *task);

/* Two of coala_task_read's reasons, which callers tell by their address. */
extern const char coala_invalid_arguments[], coala_zero_factor[];

/* Reads a call's arguments. Returns null, or the reason why only the original may have them. */
const char *coala_task_read(struct coala_task *task, const struct coala_callee *callee,
                            const union coala_word *arguments);

/* Makes a task of this shape, with packed operands at `hosts`, which may be null. */
void coala_task_make(struct coala_task *task, const struct coala_operation *operation,
                     const struct coala_shape *shape, void *const *hosts);

/* Narrows a task to the part that computes one block of a written operand. */
void coala_task_narrow(struct coala_task *task, int operand, int64_t first_row, int64_t rows,
                       int64_t first_column, int64_t columns);

/* Has a host library compute the task. */
void coala_task_call(const struct coala_task *task, const struct coala_callee *callee);

#endif
