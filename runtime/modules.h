/* The program and the libraries that are loaded. These functions take the dynamic linker's lock, so
 * they are for what happens once, and not for every call. */
#ifndef COALA_MODULES_H
#define COALA_MODULES_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct coala_module {
    uintptr_t start, end;
    const char *path; /* empty for the program, null for generated code */
    uintptr_t base;
    const ElfW(Dyn) * dynamic; /* or null */
};

static inline bool coala_holds(struct coala_module module, const void *address) {
    return (uintptr_t)address - module.start < module.end - module.start;
}

/* For generated code, that is the address's page. */
struct coala_module coala_module_at(const void *address);

/* In the order of loading. The path is null past the last. */
struct coala_module coala_module_numbered(int number);

/* How many have been loaded so far, those that are gone included. It is quick. */
uint64_t coala_module_loads(void);

/* For reports. */
const char *coala_name_of(struct coala_module module);

/* The one that was opened when this one came to be loaded. Its dependencies, in their order, are
 * where this one's symbols are looked for. */
struct coala_module coala_root_of(struct coala_module module);

/* Tells of each slot of a module's global offset table, and each pointer in its data that began as
 * another module's symbol. The module has to stay loaded meanwhile. */
typedef void coala_slot_visitor(const char *symbol, void **slot, void *argument);
void coala_visit_slots(struct coala_module module, coala_slot_visitor *visit, void *argument);

/* False in a child that was forked while another thread was in the dynamic linker. */
bool coala_can_load(void);

void coala_modules_after_fork(void);

#endif
