#include "loader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opening.h"
#include "text.h"

/* A fork runs only the handlers that were there when it began, and so not those of a file that it
 * has waited for. One of ours follows each file's own, and counting ours tells whose have run. */
static struct coala_file *newest;
static int file_count;
static _Thread_local int handlers_run;

void *coala_lookup(void *handle, const char *symbol) {
    void *address = dlsym(handle, symbol);
    dlerror();
    return address;
}

void *coala_handle_of(const char *path) {
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    dlerror();
    return handle;
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void *loaded_handle(const struct coala_file *file) {
    void *handle = NULL;
    for (const char *const *name = file->names; *name && !handle; name++)
        handle = coala_handle_of(last_part(*name));
    return handle;
}

bool coala_is_loaded(const struct coala_file *file) {
    return loaded_handle(file) != NULL;
}

/* Replaces a star at the end of a path by the rest of a file's name. */
static const char *completed(char path[PATH_MAX]) {
    char *name = strrchr(path, '/') + 1;
    size_t length = strlen(name) - 1;
    DIR *folder =
        name[length] == '*' ? opendir(coala_text("%.*s", (int)(name - path), path)) : NULL;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (strncmp(entry->d_name, name, length) == 0)
            snprintf(name, (size_t)(path + PATH_MAX - name), "%s", entry->d_name);
    if (folder)
        closedir(folder);
    return path;
}

/* Opens `below` in the first of some folders, separated by colons, that has it. */
static void *open_below(const char *folders, const char *below, const char **problem) {
    while (folders && *folders) {
        char path[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        if (*folders == '/' &&
            snprintf(path, sizeof path, "%.*s%s", length, folders, below) < PATH_MAX &&
            access(completed(path), F_OK) == 0) {
            void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
            if (handle)
                return handle;
            *problem = coala_text("%s", dlerror());
        }
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

/* The folder that this installation lies in, then those that its Python side named. */
static const char *package_folders(void) {
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr((void *)package_folders, &self) || !realpath(self.dli_fname, path))
        return NULL;
    *strrchr(path, '/') = '\0';
    const char *others = secure_getenv("_COALA_PACKAGES");
    return coala_text("%s/../..:%s", path, others ? others : "");
}

static void *open_named(const char *name, const char **problem) {
    const char *below = strchr(name, '/');
    if (*name == '@')
        return open_below(package_folders(), below, problem);
    if (*name == '$') {
        const char *variable = coala_text("%.*s", (int)(below - name - 1), name + 1);
        return open_below(secure_getenv(variable), below, problem);
    }
    void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    dlerror();
    return handle;
}

static void count_handler(void) {
    handlers_run++;
}

static void reset_count(void) {
    handlers_run = 0;
}

static void follow_forks(struct coala_file *file) {
    if (file->disown && pthread_atfork(count_handler, reset_count, NULL) == 0) {
        file->older = newest, newest = file;
        file_count++;
    }
}

void coala_loader_after_fork(void) {
    struct coala_file *file = newest;
    for (int i = handlers_run; i < file_count; i++, file = file->older) {
        file->disown(file->handle);
        file->is_disowned = true;
    }
    reset_count();
}

static const char *load(struct coala_file *file) {
    const char *problem = coala_text("%s was not found", last_part(file->names[0]));
    /* A second copy of a library that the program already uses would clash with the first. */
    void *handle = loaded_handle(file);
    bool is_new = !handle;
    for (const char *const *name = file->names; *name && !handle; name++)
        handle = open_named(*name, &problem);
    if (!handle)
        return problem;

    struct link_map *map;
    char path[PATH_MAX];
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    file->path = coala_text("%s", realpath(map->l_name, path) ? path : map->l_name);
    for (const struct coala_import *import = file->imports; import->name; import++) {
        void *address = coala_lookup(handle, import->name);
        if (!address)
            return coala_text("%s lacks %s", file->path, import->name);
        memcpy(import->pointer, &address, sizeof address);
    }
    file->handle = handle;
    if (is_new)
        follow_forks(file);
    return NULL;
}

const char *coala_load(struct coala_file *file) {
    if (file->handle)
        return file->is_disowned ? coala_forked_in_opening : NULL;
    const char *problem = coala_opening_begin();
    if (!problem) {
        problem = file->handle ? NULL : load(file);
        coala_opening_end();
    }
    return problem;
}

const char *coala_import(const struct coala_file *file, const char *symbol, void **function) {
    if (!*function && !(*function = coala_lookup(file->handle, symbol)))
        return coala_text("%s lacks %s", file->path, symbol);
    return NULL;
}
