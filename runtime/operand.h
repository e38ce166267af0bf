/* An operand: a matrix, a vector or a stack in the host's memory, and its place on a device.
 * Nothing here locks, allocates or touches the floating-point environment. */
#ifndef COALA_OPERAND_H
#define COALA_OPERAND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where an operand lies on a device. The matrices of a stack follow each other without a gap. */
struct coala_place {
    void *memory;            /* as the device's kind knows it */
    int64_t offset, leading; /* in elements */
};

enum coala_triangle { COALA_WHOLE, COALA_UPPER, COALA_LOWER };

struct coala_operand {
    char *host;
    int64_t rows, columns, leading; /* as stored */
    int64_t matrices, stride;       /* of a stack; otherwise 1 and 0 */
    size_t element_bytes;
    bool read, written;
    bool returned;            /* what is written has to reach the host */
    bool is_integer;          /* then it is never moved: libraries use it on the host */
    bool is_transposed;       /* what is stored is the transpose of what the operation means */
    bool is_identity;         /* it starts out as that, and is not read */
    uint8_t triangle;         /* the part that matters, as stored */
    bool clears_rest;         /* whoever writes the triangle fills the other with zeros */
    struct coala_place place; /* zero while it is unbound */
};

/* Smaller operands are simply copied through the ring each time. */
enum { COALA_LARGE_OPERAND = 256 << 10 };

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

/* From its first element to its last, with the padding between. It must not be empty. */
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

/* Writes some bytes, counted without padding, as far as they lie in the triangle. What they replace
 * goes to the same offset of `old`, unless that is null. */
void coala_operand_write(const struct coala_operand *operand, size_t offset, const char *from,
                         size_t bytes, char *old);

/* The rest is for operands that are no stack. */

/* Describes the same matrix stored the other way round. The leading dimension is left as it is. */
void coala_operand_flip(struct coala_operand *operand);

/* Writes a matrix to another of the same extents, whichever way round each is stored. Integers may
 * differ in width. */
void coala_operand_copy(const struct coala_operand *to, const struct coala_operand *from);

/* An element of an array of integers. */
int64_t coala_integer_at(const struct coala_operand *operand, int64_t index);
void coala_set_integer(const struct coala_operand *operand, int64_t index, int64_t value);

/* Whether its triangle holds no infinity and no NaN. */
bool coala_operand_is_finite(const struct coala_operand *operand, size_t real_bytes);

static inline size_t coala_least(size_t a, size_t b) {
    return a < b ? a : b;
}

#endif
