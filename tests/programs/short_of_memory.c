/* Preloaded, it has the file "meminfo" in the working folder, once that exists, stand for the
 * kernel's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

FILE *fopen(const char *path, const char *mode) {
    FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    int is_replaced = strcmp(path, "/proc/meminfo") == 0 && access("meminfo", F_OK) == 0;
    return next(is_replaced ? "meminfo" : path, mode);
}
