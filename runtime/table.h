/* The operation table as the runtime sees it. Its rows are generated from routines/table.py, and
 * are constant. An index of -1 means "none". */
#ifndef COALA_TABLE_H
#define COALA_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "coala.h"
#include "table_limits.h"

#define COALA_EXPORT __attribute__((visibility("default")))

struct coala_option_rule {
    const char *name, *letters;
    int first_enum;
    bool flips_in_row_major;
};

struct coala_operand_rule {
    /* The sizes that count its rows and columns, as it is stored: plain, then transposed. A vector
     * has no size for its one row. */
    int extents[2][2];
    int transposed_by; /* an option */
    int scaled_by;     /* a scalar */
    bool written;
};

struct coala_operation {
    const char *name;
    enum coala_family family;
    char precision;
    size_t real_bytes, element_bytes;
    int size_count, option_count, operand_count;
    const char *size_names[COALA_MAX_SIZES];
    struct coala_option_rule options[COALA_MAX_OPTIONS];
    struct coala_operand_rule operands[COALA_MAX_OPERANDS];
    int factor;         /* the scalar that multiplies the inputs */
    int cancelled_size; /* with the factor zero, the result is as if this size were */
    double (*flops)(const int64_t *sizes);
};

enum coala_role {
    COALA_LAYOUT,
    COALA_OPTION,
    COALA_SIZE,
    COALA_SCALAR,
    COALA_OPERAND,
    COALA_LEADING
};

struct coala_parameter {
    uint8_t role, index;
    bool by_reference;
};

/* One operation in one calling convention. */
struct coala_entry {
    const char *name;
    const struct coala_operation *operation;
    bool fortran;
    int parameter_count;
    /* What each parameter means to the equivalent column-major task. */
    struct coala_parameter column_major[COALA_MAX_PARAMETERS], row_major[COALA_MAX_PARAMETERS];
    /* All that a tiny call pays: whether the product of its sizes is below coala_floor, and its
     * factor is not zero. It may take a huge call for a tiny one, which then goes to its original.
     */
    bool (*is_below_floor)(const union coala_word *arguments);
    void (*invoke)(void *function, const union coala_word *arguments);
};

extern const struct coala_operation coala_operations[COALA_OPERATIONS];
extern const struct coala_entry coala_entries[COALA_ENTRIES];

/* These return null for a name that the table lacks. */
const struct coala_operation *coala_operation_named(const char *name);
const struct coala_entry *coala_entry_named(const char *name);

const struct coala_entry *coala_fortran_entry(const struct coala_operation *operation);

static inline int coala_operation_index(const struct coala_operation *operation) {
    return (int)(operation - coala_operations);
}

/* These two are for the generated code. */
static inline uint32_t coala_bits_at(const void *place, size_t offset) {
    uint32_t bits;
    memcpy(&bits, (const char *)place + offset, sizeof bits);
    return bits;
}

static inline uint64_t coala_times(uint64_t volume, uint32_t size) {
    return (volume > UINT32_MAX ? UINT32_MAX : volume) * size;
}

#endif
