#include "hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "binding.h"
#include "fft/fftw_door.h"
#include "probe.h"
#include "text.h"

static int by_symbol(const void *symbol, const void *hook) {
    return strcmp(symbol, ((const struct coala_hook *)hook)->symbol);
}

struct coala_hook *coala_hook_named(const char *symbol) {
    struct coala_hook *hook =
        bsearch(symbol, coala_hooks, COALA_HOOKS, sizeof *coala_hooks, by_symbol);
    return hook ? hook : coala_fftw_hook_named(symbol);
}

void coala_die_undefined(const char *symbol) {
    dprintf(STDERR_FILENO, "%s: undefined symbol: %s\n", program_invocation_name, symbol);
    _exit(127);
}

static void *resolve(const struct coala_hook *hook, struct coala_module module, bool *is_lasting) {
    void *address = coala_binding_of(hook, module);
    return address ? address : coala_likely_binding(hook, is_lasting);
}

/* numpy's own, which has 64-bit integers. */
static struct coala_file wide_openblas = {
    .names = (const char *[]){"@/numpy.libs/libscipy_openblas64_*", NULL},
    .imports = (const struct coala_import[]){{0}}};

/* For a program that looked a BLAS name up at run time, found ours, and has no BLAS of its own. */
static void *bundled(const struct coala_hook *hook) {
    if (strstr(hook->symbol, "64_"))
        return coala_load(&wide_openblas)
                   ? NULL
                   : coala_lookup(wide_openblas.handle,
                                  coala_text("scipy_%s64_", hook->entry->name));
    const struct coala_library *library = coala_library_named("openblas");
    struct coala_routine *routine = coala_routine_of(library, &coala_host, hook->entry->operation);
    if (!routine || coala_routine_open(routine))
        return NULL;
    return coala_lookup(library->file->handle, coala_text("scipy_%s", hook->entry->name));
}

static const struct coala_original *add_caller(struct coala_hook *hook, struct coala_module module,
                                               void *function) {
    struct coala_original *original =
        coala_original_of(hook->entry, function, coala_name_of(module));
    struct coala_caller *caller = original ? malloc(sizeof *caller) : NULL;
    if (!caller)
        return NULL;
    /* The module stays loaded, so that no other takes over its addresses. */
    if (module.path)
        coala_handle_of(module.path);
    original->is_hook = true;
    *caller = (struct coala_caller){hook->callers, module, original};
    while (!atomic_compare_exchange_weak(&hook->callers, &caller->next, caller))
        continue;
    return original;
}

__attribute__((cold)) static union coala_scalar meet_caller(struct coala_hook *hook, void *address,
                                                            const union coala_word *arguments) {
    int error = errno;
    struct coala_module module = coala_module_at(address);
    bool is_lasting = true;
    void *function = resolve(hook, module, &is_lasting);
    if (!function && !(function = bundled(hook)))
        coala_die_undefined(hook->symbol);
    const struct coala_original *original = is_lasting ? add_caller(hook, module, function) : NULL;
    errno = error;
    if (original)
        return coala_call(original, arguments);
    union coala_scalar value = {0};
    hook->entry->invoke(function, arguments, &value);
    return value;
}

union coala_scalar coala_intercept(struct coala_hook *hook, void *caller,
                                   const union coala_word *arguments) {
    const struct coala_original *original = coala_known_original(hook, caller);
    return original ? coala_call(original, arguments) : meet_caller(hook, caller, arguments);
}

void *coala_final_target(const struct coala_site *site, bool *calls_hook) {
    const struct coala_hook *hook = coala_hook_behind(site->original);
    *calls_hook = hook && (site->original == hook->function ||
                           coala_definition_in(RTLD_NEXT, hook) /* then we were preloaded */);
    return hook ? resolve(hook, coala_module_at(site), &(bool){0}) : site->original;
}

const struct coala_original *coala_original_beside(const struct coala_entry *entry, void *address) {
    struct coala_module module = coala_module_at(address);
    void *handle = module.path ? coala_handle_of(module.path) : NULL;
    for (struct coala_hook *hook = coala_hooks; hook < coala_hooks + COALA_HOOKS; hook++) {
        if (hook->entry != entry || !coala_definition_in(handle, hook))
            continue;
        const struct coala_original *original = coala_known_original(hook, address);
        original = original ? original : add_caller(hook, module, coala_binding_of(hook, module));
        return original && !original->blas->excuse ? original : NULL;
    }
    return NULL;
}

bool coala_hook_adopts(struct coala_hook *hook, void **slot) {
    if (*slot == hook->function)
        return false;
    struct coala_module module = coala_module_at(slot);
    const struct coala_original *original = coala_known_original(hook, slot);
    if (!original) {
        /* A slot that is bound lazily points into its own module until the first call. */
        void *function = coala_holds(module, *slot) ? coala_binding_of(hook, module) : *slot;
        original = function ? add_caller(hook, module, function) : NULL;
    }
    return original && !original->blas->excuse &&
           (*slot == original->callee.function || coala_holds(module, *slot));
}
