#include "private.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memory.h"
#include "modules.h"
#include "text.h"

/* The GNU hash of a name takes 33 times each letter and adds the next, so the library's hash table
 * stays right. */
static void disguise(char *name) {
    name[0] += 1;
    name[1] -= 33;
}

static bool lies_in(size_t bytes, size_t offset, size_t length) {
    return offset <= bytes && length <= bytes - offset;
}

static bool rename_all(char *image, size_t bytes, const char *stems) {
    const ElfW(Ehdr) *header = (void *)image;
    if (!lies_in(bytes, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return false;
    const ElfW(Shdr) *sections = (void *)(image + header->e_shoff), *names = NULL;
    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_DYNSYM && sections[i].sh_link < header->e_shnum)
            names = &sections[sections[i].sh_link];
    if (!names || !lies_in(bytes, names->sh_offset, names->sh_size))
        return false;
    for (size_t length; (length = strcspn(stems, " ")); stems += length + (stems[length] == ' ')) {
        char *name = image + names->sh_offset, *end = name + names->sh_size;
        while ((name = memmem(name, (size_t)(end - name), stems, length)))
            disguise(name);
    }
    return true;
}

static const char *write_copy(int copy, const char *path, const char *stems) {
    struct stat status;
    struct rlimit limit;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    char *image =
        file < 0 || fstat(file, &status)
            ? MAP_FAILED
            : mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    const char *problem = image == MAP_FAILED ? coala_text("%s cannot be read (%m)", path) : NULL;
    if (file >= 0)
        close(file);
    if (problem)
        return problem;
    size_t bytes = (size_t)status.st_size;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < bytes) /* or a signal would end us */
        problem = coala_text("the ulimit on files is too low for a copy of %s", path);
    else if (!rename_all(image, bytes, stems))
        problem = coala_text("%s has no table of sections", path);
    else if (write(copy, image, bytes) != (ssize_t)bytes)
        problem = coala_text("%s cannot be copied (%m)", path);
    munmap(image, bytes);
    return problem;
}

/* The dynamic linker takes a path that it has seen for the same library, so each is spelt anew. A
 * debugger would take "self" for itself. */
static void *open_copy(int copy) {
    static int copies;
    char process[24] = "", path[128];
    if (readlink("/proc/self", process, sizeof process - 1) < 0)
        strcpy(process, "self");
    snprintf(path, sizeof path, "/proc/%s/fd/.%.*s%d", process, ++copies, "////////////////", copy);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

const char *coala_load_private(struct coala_file *file, const char *stems, void **handle) {
    const char *problem = *handle ? NULL : coala_load(file);
    if (*handle || problem)
        return problem;
    int copy = memfd_create(basename(file->path), MFD_CLOEXEC);
    if (copy < 0)
        return coala_text("%s cannot be copied (%m)", file->path);
    if (!(problem = write_copy(copy, file->path, stems)) && !(*handle = open_copy(copy))) {
        const char *error = dlerror();
        problem = coala_text("a copy of %s cannot be loaded: %s", file->path, error);
    }
    close(copy);
    return problem;
}

struct redirection {
    const struct coala_import *replacements;
    const char *problem;
};

static void redirect(const char *symbol, void **slot, void *argument) {
    struct redirection *redirection = argument;
    const struct coala_import *each = redirection->replacements;
    while (each->name && strcmp(each->name, symbol))
        each++;
    if (!each->name)
        return;
    struct coala_range page =
        coala_pages_around((struct coala_range){(char *)slot, (char *)(slot + 1)});
    if (mprotect(page.start, coala_range_bytes(page), PROT_READ | PROT_WRITE))
        redirection->problem = coala_text("its imports cannot be changed (%m)");
    else
        *slot = each->pointer;
}

const char *coala_redirect_imports(void *handle, const struct coala_import *replacements) {
    struct redirection redirection = {replacements, NULL};
    struct link_map *map;
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    coala_visit_slots(coala_module_at(map->l_ld), redirect, &redirection);
    return redirection.problem;
}

void *coala_lookup_private(void *handle, const char *symbol) {
    char name[128];
    snprintf(name, sizeof name, "%s", symbol);
    disguise(name);
    return coala_lookup(handle, name);
}
