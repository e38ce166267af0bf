/* The folder of profiles: $COALA_HOME, or "coala" under the XDG cache. */
#ifndef COALA_HOME_H
#define COALA_HOME_H

#include <limits.h>
#include <stdbool.h>

/* Writes the path of `name` in that folder. False if the user has no home, or it is too long. */
bool coala_home_path(char path[PATH_MAX], const char *name);

#endif
