#include "hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "probe.h"
#include "text.h"

struct search {
    uintptr_t address; /* find the module that holds this, */
    int skip;          /* or, if it is 0, the one after this many */
    struct coala_module found;
};

static int visit_module(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    struct coala_module module = {UINTPTR_MAX, 0, NULL};
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD) {
            module.start = start < module.start ? start : module.start;
            module.end = end > module.end ? end : module.end;
        }
    }
    if (search->address ? search->address < module.start || search->address >= module.end
                        : search->skip-- > 0)
        return 0;
    module.path = coala_text("%s", info->dlpi_name);
    search->found = module;
    return 1;
}

static struct coala_module module_at(const void *address) {
    uintptr_t page = (uintptr_t)address & ~(uintptr_t)4095;
    struct search search = {.address = (uintptr_t)address, .found = {page, page + 4096, NULL}};
    dl_iterate_phdr(visit_module, &search);
    return search.found;
}

/* The hook that lies at an address, or that the program's PLT stub at that address stands for.
 * A program that is not position-independent gives out such stubs as functions' addresses. */
static struct coala_hook *hook_behind(void *address) {
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    bool is_stub = dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
                   symbol->st_shndx == SHN_UNDEF;
    for (struct coala_hook *hook = coala_hooks; hook->symbol; hook++)
        if (hook->function == address || (is_stub && strcmp(hook->symbol, info.dli_sname) == 0))
            return hook;
    return NULL;
}

static void *definition_in(void *handle, const struct coala_hook *hook) {
    void *address = handle ? coala_lookup(handle, hook->symbol) : NULL;
    return address && !hook_behind(address) ? address : NULL;
}

/* What the dynamic linker would have given a module for this symbol, had we not been there. */
static void *resolve(const struct coala_hook *hook, struct coala_module caller) {
    void *address = definition_in(RTLD_NEXT, hook);
    if (!address)
        address = definition_in(coala_handle_of(NULL), hook);
    /* Those two miss what was loaded with RTLD_LOCAL, as Python's extension modules are. */
    if (!address && caller.path)
        address = definition_in(coala_handle_of(caller.path), hook);
    /* After a tail call, the caller is not the module that imports the symbol. */
    for (int i = 0; !address; i++) {
        struct search search = {.skip = i};
        if (!dl_iterate_phdr(visit_module, &search))
            break;
        void *handle = coala_handle_of(search.found.path);
        address = definition_in(handle, hook);
        if (handle)
            dlclose(handle);
    }
    return address;
}

/* For a program that looked a BLAS name up at run time, found ours, and has no BLAS of its own. */
static void *bundled(const struct coala_hook *hook) {
    const struct coala_library *library = coala_library_named("openblas");
    struct coala_routine *routine = coala_routine_of(library, &coala_host, hook->entry->operation);
    if (!routine || coala_routine_open(routine) || strstr(hook->symbol, "64_"))
        return NULL;
    return coala_lookup(library->file->handle, coala_text("scipy_%s", hook->entry->name));
}

static const struct coala_original *add_caller(struct coala_hook *hook, struct coala_module module,
                                               void *function) {
    const char *path = !module.path ? "generated code" : *module.path ? module.path : NULL;
    struct coala_original *original = coala_original_of(
        hook->entry, function, path ? basename(path) : program_invocation_short_name);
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

__attribute__((cold)) static void meet_caller(struct coala_hook *hook, void *address,
                                              const union coala_word *arguments) {
    int error = errno;
    struct coala_module module = module_at(address);
    void *function = resolve(hook, module);
    if (!function && !(function = bundled(hook))) {
        /* The dynamic linker would have ended the program in the same way. */
        dprintf(STDERR_FILENO, "%s: undefined symbol: %s\n", program_invocation_name, hook->symbol);
        _exit(127);
    }
    const struct coala_original *original = add_caller(hook, module, function);
    errno = error;
    if (original)
        coala_call(original, arguments);
    else
        hook->entry->invoke(function, arguments);
}

void coala_intercept(struct coala_hook *hook, void *caller, const union coala_word *arguments) {
    const struct coala_original *original = coala_known_original(hook, caller);
    if (original)
        coala_call(original, arguments);
    else
        meet_caller(hook, caller, arguments);
}

void *coala_final_target(const struct coala_site *site, bool *calls_hook) {
    const struct coala_hook *hook = hook_behind(site->original);
    *calls_hook = hook && (site->original == hook->function ||
                           definition_in(RTLD_NEXT, hook) /* then we were preloaded */);
    return hook ? resolve(hook, module_at(site)) : site->original;
}

const struct coala_original *coala_original_beside(const struct coala_entry *entry, void *address) {
    struct coala_module module = module_at(address);
    void *handle = module.path ? coala_handle_of(module.path) : NULL;
    for (struct coala_hook *hook = coala_hooks; hook->symbol; hook++) {
        if (hook->entry != entry || !definition_in(handle, hook))
            continue;
        const struct coala_original *original = coala_known_original(hook, address);
        original = original ? original : add_caller(hook, module, resolve(hook, module));
        return original && !original->blas->excuse ? original : NULL;
    }
    return NULL;
}

const char *coala_hook_symbol(int index) {
    return coala_hooks[index].symbol;
}

void *coala_hook_for_slot(const char *symbol, void **slot) {
    struct coala_hook *hook = coala_hooks;
    while (hook->symbol && strcmp(hook->symbol, symbol) != 0)
        hook++;
    if (!hook->symbol || *slot == hook->function)
        return NULL;
    struct coala_module module = module_at(slot);
    const struct coala_original *original = coala_known_original(hook, slot);
    if (!original) {
        /* A slot that is bound lazily points into its own module until the first call. */
        void *function = coala_holds(module, *slot) ? resolve(hook, module) : *slot;
        original = function ? add_caller(hook, module, function) : NULL;
    }
    return original && !original->blas->excuse ? hook->function : NULL;
}
