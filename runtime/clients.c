#include "clients.h"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "memory.h"
#include "text.h"

enum { MODULE_BITS = 13, PIECE = 1 << 16, LONGEST_WORD = 32 };

/* In a module's file name, or among the libraries and symbols that it imports. */
static const char *const signs[] = {
    "libmpi",   "PMPI_Init",   "libibverbs",      "libfabric",       "libucp",
    "libnccl",  "liburing",    "libcuda.",        "libcudart",       "libcublas",
    "libcufft", "libcusolver", "libcusparse",     "libOpenCL",       "libamdhip64",
    "libze_",   "libvulkan",   "/cupy_backends/", "/cuda/bindings/", NULL};

/* How the file names begin of what we load ourselves, and of what those load. */
static const char *const ours[] = {
    "libcoala.",    "libcuda.",   "libcudadebugger.", "libcublas", "libnvidia-", "libnvrtc",
    "libnvJitLink", "libOpenCL.", "libclblast.",      "libclFFT.", "libcufft.",  "libcusolver.",
    "libcusparse.", "libpocl",    "libLLVM",          "libclang",  "hwloc_",     NULL};

static const char *_Atomic found;

/* The lock guards what follows it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t fixed_pages, code_kilobytes;
static uint64_t examined[1 << MODULE_BITS]; /* hashes of the innocent */

static bool mentions(int file, const Elf64_Shdr *section, const char *const *words) {
    static char piece[PIECE + LONGEST_WORD];
    for (size_t done = 0; done < section->sh_size; done += PIECE) {
        size_t rest = section->sh_size - done;
        ssize_t bytes = pread(file, piece, rest < sizeof piece ? rest : sizeof piece,
                              (off_t)(section->sh_offset + done));
        if (bytes <= 0)
            break;
        for (const char *const *word = words; *word; word++)
            if (memmem(piece, (size_t)bytes, *word, strlen(*word)))
                return true;
    }
    return false;
}

static bool any_mentions(int file, const Elf64_Shdr *sections, size_t count, uint32_t type,
                         const char *const *words) {
    for (const Elf64_Shdr *section = sections; section < sections + count; section++)
        if (section->sh_type == type &&
            (section->sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC &&
            mentions(file, section, words))
            return true;
    return false;
}

/* CUDA's runtime is usually linked statically, and then only a text among the constants shows it.
 */
static bool imports_a_client(int file) {
    Elf64_Ehdr header;
    Elf64_Shdr sections[128];
    if (read(file, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    ssize_t bytes = pread(file, sections, sizeof sections, (off_t)header.e_shoff);
    size_t count = bytes > 0 ? (size_t)bytes / sizeof *sections : 0;
    count = count < header.e_shnum ? count : header.e_shnum;
    return any_mentions(file, sections, count, SHT_STRTAB, signs) ||
           (any_mentions(file, sections, count, SHT_STRTAB, (const char *[]){"dlopen", NULL}) &&
            any_mentions(file, sections, count, SHT_PROGBITS,
                         (const char *[]){"libcuda.so", "libOpenCL.so", NULL}));
}

static bool is_client(const char *path) {
    for (const char *const *name = ours; *name; name++)
        if (strncmp(basename(path), *name, strlen(*name)) == 0)
            return false;
    for (const char *const *sign = signs; *sign; sign++)
        if (strstr(**sign == '/' ? path : basename(path), *sign))
            return true;
    int file = strncmp(path, "/dev/", 5) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    bool imports = file >= 0 && imports_a_client(file);
    if (file >= 0)
        close(file);
    return imports;
}

static void examine_modules(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) {
        found = "/proc/self/maps cannot be read";
        return;
    }
    char *line = NULL;
    size_t room;
    while (!found && getline(&line, &room, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (!path || strchr(line, ' ')[3] != 'x')
            continue;
        uint64_t hash = coala_hash(line, strlen(line));
        uint64_t *place = &examined[hash % (1 << MODULE_BITS)];
        if (*place != hash && is_client(path))
            coala_note_client(basename(path));
        *place = hash;
    }
    free(line);
    fclose(maps);
}

/* Each test is ten times as slow as the one before. */
static bool has_new_code(void) {
    size_t all = 0, data = 0;
    FILE *file = fopen("/proc/self/statm", "re");
    bool is_same = file && fscanf(file, "%zu %*s %*s %*s %*s %zu", &all, &data) == 2 &&
                   all - data == fixed_pages;
    if (file)
        fclose(file);
    fixed_pages = all - data;
    if (is_same)
        return false;
    size_t before = code_kilobytes;
    code_kilobytes = coala_number_in("/proc/self", "status", "VmLib:", before + 1);
    return code_kilobytes != before;
}

const char *coala_other_client(void) {
    return found;
}

const char *coala_find_client(void) {
    if (found)
        return found;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    if (has_new_code())
        examine_modules();
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    return found;
}

void coala_note_client(const char *name) {
    found = coala_text("%s can have hardware write the memory unseen", name);
}

void coala_clients_after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    fixed_pages = code_kilobytes = 0;
}
