#include "clients.h"

#include <errno.h>
#include <link.h>
#include <stdbool.h>

#include "text.h"

/* In a module's file name, or among the libraries and symbols that it imports. */
static const char *const signs[] = {
    "libmpi",      "PMPI_Init", "libibverbs", "libfabric",       "libucp",         "libnccl",
    "liburing",    "libcuda.",  "libcudart",  "libcublas",       "libcufft",       "libOpenCL",
    "libamdhip64", "libze_",    "libvulkan",  "/cupy_backends/", "/cuda/bindings/"};

/* How the file names begin of what we load ourselves, and of what those load. */
static const char *const ours[] = {
    "libcoala.",   "libcuda.", "libcudadebugger.", "libcublas", "libnv", "libOpenCL.",
    "libclblast.", "libpocl",  "libLLVM",          "libclang",  "hwloc_"};

static const char *_Atomic found;

/* The loader's lock guards these. New modules are listed after the old. */
static unsigned long long loads, unloads;
static int examined;

static bool mentions(const char *text, size_t bytes, const char *word) {
    return memmem(text, bytes, word, strlen(word)) != NULL;
}

static const char *imports_of(const struct dl_phdr_info *info, size_t *bytes) {
    uintptr_t names = 0;
    *bytes = 0;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        for (const ElfW(Dyn) *tag = (void *)(info->dlpi_addr + part->p_vaddr);
             part->p_type == PT_DYNAMIC && tag->d_tag != DT_NULL; tag++) {
            names = tag->d_tag == DT_STRTAB ? tag->d_un.d_ptr : names;
            *bytes = tag->d_tag == DT_STRSZ ? tag->d_un.d_val : *bytes;
        }
    /* glibc relocates the address in place, unless the section is read-only. */
    return *bytes ? (const char *)(names < info->dlpi_addr ? info->dlpi_addr + names : names) : "";
}

/* CUDA's runtime is usually linked statically, and then only a text among the constants shows it.
 */
static bool opens_cuda(const struct dl_phdr_info *info) {
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD &&
            (part->p_flags == PF_R || (part->p_flags == (PF_R | PF_X) && part->p_offset == 0)) &&
            mentions((const char *)(info->dlpi_addr + part->p_vaddr), part->p_filesz, "libcuda.so"))
            return true;
    return false;
}

static bool is_client(const struct dl_phdr_info *info) {
    const char *path = info->dlpi_name;
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++)
        if (strncmp(basename(path), ours[i], strlen(ours[i])) == 0)
            return false;
    size_t bytes;
    const char *imports = imports_of(info, &bytes);
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (strstr(*signs[i] == '/' ? path : basename(path), signs[i]) ||
            mentions(imports, bytes, signs[i]))
            return true;
    return mentions(imports, bytes, "dlopen") && opens_cuda(info);
}

static int visit(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    int position = (*(int *)argument)++;
    if (position == 0) {
        if (info->dlpi_adds == loads)
            return 1;
        examined = info->dlpi_subs == unloads ? examined : 0;
        loads = info->dlpi_adds;
        unloads = info->dlpi_subs;
    }
    if (position < examined)
        return 0;
    examined++;
    if (is_client(info))
        found = coala_text("%s can have hardware write the memory unseen",
                           *info->dlpi_name ? basename(info->dlpi_name)
                                            : program_invocation_short_name);
    return found != NULL;
}

const char *coala_other_client(void) {
    int position = 0;
    if (!found)
        dl_iterate_phdr(visit, &position);
    return found;
}
