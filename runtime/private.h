/* A copy of a library that is ours alone, for one with global state that a program may be using.
 *
 * The copy is loaded from memory under other names, so that neither it nor the program's can bind
 * to the other. RTLD_DEEPBIND would not keep their dependants apart, and AddressSanitizer ends a
 * program that uses it. Call these within an opening (opening.h). */
#ifndef COALA_PRIVATE_H
#define COALA_PRIVATE_H

#include "loader.h"

/* Loads a file and then its copy, in which every name with one of `stems` in it is changed: its
 * symbols', its own, and those of the libraries that it needs, whose copies have to be there
 * already. Spaces separate the stems. */
const char *coala_load_private(struct coala_file *file, const char *stems, void **handle);

/* Has the copy, or any other library, call other functions in place of those of these that it
 * imports. Here each `pointer` is the function itself. */
const char *coala_redirect_imports(void *handle, const struct coala_import *replacements);

/* Finds a symbol of the copy's by its usual name, which begins with a stem. */
void *coala_lookup_private(void *handle, const char *symbol);

#endif
