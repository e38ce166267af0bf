/* Hooks: the BLAS names that this library exports. They take a program's calls when the launcher
 * preloads the library, or when the numpy shim points a module's imports at them. Otherwise the
 * library is opened with RTLD_LOCAL and nobody sees them. */
#ifndef COALA_HOOK_H
#define COALA_HOOK_H

#include "original.h"

struct coala_module {
    uintptr_t start, end;
    const char *path; /* empty for the program, null for generated code */
};

struct coala_caller {
    struct coala_caller *next;
    struct coala_module module;
    const struct coala_original *original;
};

struct coala_hook {
    const char *symbol;
    const struct coala_entry *entry;
    void *function;
    /* One for each calling module, since two modules may mean different libraries by one name. */
    struct coala_caller *_Atomic callers;
};

extern struct coala_hook coala_hooks[]; /* ends with a null symbol */

static inline bool coala_holds(struct coala_module module, const void *address) {
    return (uintptr_t)address - module.start < module.end - module.start;
}

/* What the module at an address means by the hook's name; null until it has called. */
static inline const struct coala_original *coala_known_original(const struct coala_hook *hook,
                                                                void *address) {
    for (const struct coala_caller *caller = hook->callers; caller; caller = caller->next)
        if (coala_holds(caller->module, address))
            return caller->original;
    return NULL;
}

/* What a hook does with any call but a tiny one. `caller` is an address in the calling module. */
void coala_intercept(struct coala_hook *hook, void *caller, const union coala_word *arguments);

/* What a compiled site's `original` leads to in the end, when it is only a hook or a stub in the
 * program's PLT; and otherwise itself. Says whether a hook lies on the way. */
void *coala_final_target(const struct coala_site *site, bool *calls_hook);

/* What the module at an address would call for an entry, by any of its names. Null unless that is
 * in a BLAS. */
const struct coala_original *coala_original_beside(const struct coala_entry *entry, void *address);

/* For the shim: the hooks' symbols, by counting from 0 until null. */
COALA_EXPORT const char *coala_hook_symbol(int index);

/* For the shim: what to put in a module's GOT slot for a symbol, or null if it must stay. */
COALA_EXPORT void *coala_hook_for_slot(const char *symbol, void **slot);

#endif
