/* The operation table as the runtime sees it. Its rows are generated from routines/table.py, and
 * are constant. An index of -1 means "none". */
#ifndef COALA_TABLE_H
#define COALA_TABLE_H

#include <stdbool.h>
#include <stddef.h>

#include "coala.h"
#include "table_limits.h"

#define COALA_EXPORT __attribute__((visibility("default")))

struct coala_option_rule {
    const char *name, *letters;
    int first_enum;
};

struct coala_operand_rule {
    int rows, columns; /* sizes */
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
    int trivial_if_zero; /* a scalar */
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
    uint8_t parameter_count, size_count, size_positions[COALA_MAX_SIZES];
    /* What each parameter means to the equivalent column-major task. */
    struct coala_parameter column_major[COALA_MAX_PARAMETERS], row_major[COALA_MAX_PARAMETERS];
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

#endif
