/* A task: one call with its actual arguments, whichever door it came through.
 * Nothing here locks, allocates or touches the floating-point environment. */
#ifndef COALA_TASK_H
#define COALA_TASK_H

#include "operand.h"
#include "table.h"

/* The bits of an occasion: what else is so when a task is decided. */
enum {
    COALA_HAS_LOOKED = 1,   /* the rest of the whereabouts is known */
    COALA_AFTER_PAUSE = 2,  /* its thread has had no task for so long that a GPU may be idle */
    COALA_AMONG_OTHERS = 4, /* other threads have tasks too, and the policy counts them */
    COALA_MAY_SPIN = 8      /* tasks come often enough to repay a pool's spinning between them */
};

/* What is believed of where the operands lie. Like a shape, it can be hashed. */
struct coala_whereabouts {
    uint32_t devices[COALA_MAX_OPERANDS]; /* those that have a copy */
    uint8_t pinned;                       /* a bit for each operand */
    uint8_t steady;    /* a bit for each input that seems to stay the same from task to task */
    uint8_t is_repaid; /* they have done so for long enough to repay an upload */
    uint8_t occasion;
    /* These are for held memory, and have a bit for each operand. */
    uint32_t stranded;    /* only a device has it */
    uint16_t deferred;    /* a device would not write it back */
    uint16_t owed;        /* but the host is likely to need it later */
    const char *obstacle; /* why they cannot be kept on a device */
};

/* Where an operand's new contents go, when the old ones have to stay. */
struct coala_target {
    char *host; /* null: in place */
    int64_t leading;
    bool is_transposed, clears_rest;
};

struct coala_task {
    const struct coala_operation *operation;
    struct coala_shape shape;
    struct coala_whereabouts whereabouts; /* zero until somebody has looked */
    union coala_scalar scalars[COALA_MAX_SCALARS];
    struct coala_operand operands[COALA_MAX_OPERANDS];
    const struct coala_target *targets; /* null, or one for each operand */
    void *info;                         /* LAPACK's. If it is null, only 0 will do */
    bool rejects_nan; /* the original would answer one with an error, as LAPACKE does */
    int integer_bits;
    int threads; /* the limit that the user has set on the original, or 0 */
};

/* An option's letter, by the option's position. */
static inline char coala_letter(const struct coala_task *task, int option) {
    return task->operation->options[option].letters[task->shape.options[option]];
}

size_t coala_task_bytes(const struct coala_task *task);

/* A bit for each operand that is large. */
unsigned coala_large_operands(const struct coala_task *task);

/* A bit for each operand that is believed to lie on one of a set of devices. */
unsigned coala_resident_operands(const struct coala_task *task, uint32_t devices);

/* The part of an operand that is read. The rest may never have been written. */
struct coala_operand coala_input_of(const struct coala_task *task, int operand);

/* An operand as it is to be written back. */
struct coala_operand coala_result_of(const struct coala_task *task, int operand);

/* Derives the operands' extents and uses from the shape. */
struct coala_extents coala_task_describe(struct coala_task *task);

/* Makes a task of this shape, with packed operands at `hosts`, which may be null. */
void coala_task_make(struct coala_task *task, const struct coala_operation *operation,
                     const struct coala_shape *shape, void *const *hosts);

/* Makes a task that of a whole stack. A stride is the elements from one of an operand's matrices
 * to the next, and is 0 if all share one. */
void coala_task_stack(struct coala_task *task, int64_t batch, const int64_t *strides);

void coala_task_set_info(const struct coala_task *task, int64_t info);

union coala_scalar coala_one(const struct coala_operation *operation);

/* The rest is for divisible operations. */

enum coala_axis { COALA_ROWS, COALA_COLUMNS, COALA_MATRICES, COALA_NO_AXIS };

/* What a dimension counts in an operand. */
enum coala_axis coala_axis_of(const struct coala_task *task, int operand, int dimension);

/* The dimension that counts an operand's rows or columns, or -1. */
int coala_dimension_of(const struct coala_task *task, int operand, enum coala_axis axis);

/* Which operand is written. */
int coala_output_of(const struct coala_task *task);

/* Narrows a task, on the host and on a device, to a part of one dimension. If the output lacks
 * that dimension, the parts have to be computed in order, and each later one adds to the output. */
void coala_task_narrow(struct coala_task *task, int dimension, int64_t first, int64_t count);

#endif
