/* Opens vendors' libraries when they are first needed, so that building needs none of them. */
#ifndef COALA_LOADER_H
#define COALA_LOADER_H

#include <stdbool.h>

struct coala_import {
    const char *name;
    void *pointer; /* to the function pointer that receives it */
};

struct coala_file {
    /* Tried in order. A name that begins "$NAME/" lies under that environment variable's folder,
     * and one that begins "@/" under a folder of Python packages. Those may end in a star.
     * Ends with null. */
    const char *const *names;
    const struct coala_import *imports; /* ends with a null name */
    /* Null, or what lets a child exit whose fork has skipped the file's own handlers. */
    void (*disown)(void *handle);

    /* The rest starts out zero. */
    void *_Atomic handle; /* once loaded */
    bool is_disowned;
    struct coala_file *older;
    const char *path;
    _Atomic int places; /* one more than coala_count_places gives, once that is known */
};

/* Loads the file and all of its imports, for good. */
const char *coala_load(struct coala_file *file);

/* Finds one more function in a file that is loaded. */
const char *coala_import(const struct coala_file *file, const char *symbol, void **function);

/* Whether anybody in this process has loaded it. */
bool coala_is_loaded(const struct coala_file *file);

/* dlsym, leaving nothing behind for the program's dlerror. */
void *coala_lookup(void *handle, const char *symbol);

/* The handle of a library that is loaded already, which then stays loaded; or null. */
void *coala_handle_of(const char *path);

void coala_loader_after_fork(void);

#endif
