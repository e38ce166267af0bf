#include "table.h"

#include <string.h>

const struct coala_operation *coala_operation_named(const char *name) {
    for (int i = 0; i < COALA_OPERATIONS; i++)
        if (strcmp(coala_operations[i].name, name) == 0)
            return &coala_operations[i];
    return NULL;
}

const struct coala_entry *coala_entry_named(const char *name) {
    for (int i = 0; i < COALA_ENTRIES; i++)
        if (strcmp(coala_entries[i].name, name) == 0)
            return &coala_entries[i];
    return NULL;
}

const struct coala_entry *coala_fortran_entry(const struct coala_operation *operation) {
    const struct coala_entry *entry = coala_entries;
    while (entry->operation != operation || !entry->fortran)
        entry++;
    return entry;
}
