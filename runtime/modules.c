#include "modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/single_threaded.h>

#include "process.h"
#include "text.h"

enum { LONGEST_LOCK_WAIT = 500000000 };

static bool is_forked, has_half_loaded;

/* Of the lock on the list of modules. A child inherits it as it was, without its holder. */
static _Atomic enum lock_state { USABLE, DOUBTFUL, STUCK } lock_state;

/* Its path is the dynamic linker's own, for now. */
static struct coala_module module_of(const struct dl_phdr_info *info) {
    struct coala_module module = {UINTPTR_MAX, 0, info->dlpi_name, info->dlpi_addr, NULL};
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD) {
            module.start = start < module.start ? start : module.start;
            module.end = end > module.end ? end : module.end;
        } else if (part->p_type == PT_DYNAMIC) {
            module.dynamic = (const ElfW(Dyn) *)start;
        }
    }
    return module;
}

/* An entry of the dynamic section, or 0. */
static uintptr_t tagged(struct coala_module module, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = module.dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static const void *table_of(struct coala_module module, ElfW(Sxword) tag) {
    /* glibc relocates these in place, unless the section is read-only. */
    uintptr_t address = tagged(module, tag);
    return (const void *)(address < module.base ? module.base + address : address);
}

static bool needs(struct coala_module module, const char *name) {
    const char *names = table_of(module, DT_STRTAB);
    for (const ElfW(Dyn) *entry = module.dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strcmp(basename(names + entry->d_un.d_val), name) == 0)
            return true;
    return false;
}

/* For the first module that holds an address or needs a name, or else the one after so many. */
struct search {
    const void *address;
    const char *needed;
    int skip;
    struct coala_module found;
};

static int visit(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    struct coala_module module = module_of(info);
    if (search->address ? !coala_holds(module, search->address) &&
                              !(search->needed && needs(module, search->needed))
                        : search->skip-- > 0)
        return 0;
    module.path = coala_text("%s", module.path);
    search->found = module;
    return 1;
}

/* It is slower than dl_iterate_phdr, but glibc frees its lock in a forked child. */
static int visit_by_dladdr(const void *address, struct search *search) {
    Dl_info info;
    struct link_map *map;
    if (!dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP))
        return 0;
    const ElfW(Ehdr) *header = info.dli_fbase;
    struct dl_phdr_info module = {.dlpi_addr = map->l_addr,
                                  .dlpi_name = map->l_name,
                                  .dlpi_phdr = (void *)((char *)header + header->e_phoff),
                                  .dlpi_phnum = header->e_phnum};
    return visit(&module, sizeof module, search);
}

static int note_loads(struct dl_phdr_info *info, size_t size, void *loads) {
    (void)size;
    *(uint64_t *)loads = info->dlpi_adds;
    return 1;
}

static void *try_lock(void *unused) {
    dl_iterate_phdr(note_loads, &(uint64_t){0});
    lock_state = USABLE;
    return unused;
}

/* glibc has no way to try it, so a thread does that may never come back. */
static bool is_lock_stuck(void) {
    if (lock_state == DOUBTFUL) {
        int64_t end = coala_now() + LONGEST_LOCK_WAIT * coala_spawn("coala-try", try_lock, NULL);
        while (lock_state == DOUBTFUL && coala_now() < end)
            sched_yield();
        atomic_compare_exchange_strong(&lock_state, &(enum lock_state){DOUBTFUL}, STUCK);
    }
    return lock_state == STUCK;
}

/* While the lock is stuck, nobody can change the list. */
static void visit_all(struct search *search) {
    if (!is_lock_stuck())
        dl_iterate_phdr(visit, search);
    else
        for (const struct link_map *map = _r_debug.r_map;
             map && !visit_by_dladdr(map->l_ld, search); map = map->l_next)
            continue;
}

struct coala_module coala_module_at(const void *address) {
    uintptr_t page = (uintptr_t)address & ~(uintptr_t)4095;
    struct search search = {.address = address, .found = {.start = page, .end = page + 4096}};
    if (address && is_forked)
        visit_by_dladdr(address, &search);
    else if (address)
        dl_iterate_phdr(visit, &search);
    return search.found;
}

bool coala_can_load(void) {
    return !has_half_loaded && !is_lock_stuck();
}

void coala_modules_after_fork(void) {
    is_forked = true;
    if (lock_state == USABLE && !__libc_single_threaded)
        lock_state = DOUBTFUL;
    /* Drivers load modules at any time. glibc would then end the child at any dlopen, even of what
     * has long been loaded, though no load is under way there. */
    if (_r_debug.r_state != RT_CONSISTENT) {
        has_half_loaded = true;
        _r_debug.r_state = RT_CONSISTENT;
    }
}

struct coala_module coala_module_numbered(int number) {
    struct search search = {.skip = number};
    visit_all(&search);
    return search.found;
}

uint64_t coala_module_loads(void) {
    uint64_t loads = UINT64_MAX; /* there will be no more */
    if (!is_lock_stuck())
        dl_iterate_phdr(note_loads, &loads);
    return loads;
}

const char *coala_name_of(struct coala_module module) {
    if (!module.path)
        return "generated code";
    return *module.path ? basename(module.path) : program_invocation_short_name;
}

struct coala_module coala_root_of(struct coala_module module) {
    while (module.path && *module.path) {
        struct search search = {(void *)module.start, basename(module.path), 0, module};
        visit_all(&search);
        if (search.found.start == module.start)
            break;
        module = search.found;
    }
    return module;
}

#ifdef __x86_64__
enum { IN_TABLE = R_X86_64_GLOB_DAT, LAZY = R_X86_64_JUMP_SLOT, IN_DATA = R_X86_64_64 };
#else
enum { IN_TABLE = R_AARCH64_GLOB_DAT, LAZY = R_AARCH64_JUMP_SLOT, IN_DATA = R_AARCH64_ABS64 };
#endif

static bool fills_slot(struct coala_module module, const ElfW(Rela) * relocation) {
    uint64_t type = ELF64_R_TYPE(relocation->r_info);
    if (type != IN_DATA)
        return type == IN_TABLE || type == LAZY;
    /* A pointer into the module itself would be taken for a slot that is not bound yet. */
    return !relocation->r_addend && relocation->r_offset % sizeof(void *) == 0 &&
           !coala_holds(module, *(void **)(module.base + relocation->r_offset)) &&
           !(tagged(module, DT_FLAGS) & DF_TEXTREL);
}

void coala_visit_slots(struct coala_module module, coala_slot_visitor *visit_slot, void *argument) {
    const ElfW(Sym) *symbols = table_of(module, DT_SYMTAB);
    const char *names = table_of(module, DT_STRTAB);
    /* Most relocations come first and name no symbol. */
    const struct {
        const ElfW(Rela) * all;
        size_t first, bytes;
    } tables[] = {
        {table_of(module, DT_RELA), tagged(module, DT_RELACOUNT), tagged(module, DT_RELASZ)},
        {table_of(module, DT_JMPREL), 0, tagged(module, DT_PLTRELSZ)}};
    for (int t = 0; t < 2; t++)
        for (size_t i = tables[t].first; i < tables[t].bytes / sizeof *tables[t].all; i++) {
            const ElfW(Rela) *each = &tables[t].all[i];
            if (fills_slot(module, each))
                visit_slot(names + symbols[ELF64_R_SYM(each->r_info)].st_name,
                           (void **)(module.base + each->r_offset), argument);
        }
}
