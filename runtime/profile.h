/* This machine's profile, as docs/formats.md describes it. It is read when the first task needs it,
 * without a lock, and is constant and never freed. */
#ifndef COALA_PROFILE_H
#define COALA_PROFILE_H

#include "bus.h"
#include "network.h"
#include "routine.h"

enum { COALA_MAX_MODELS = 4 * COALA_MAX_ORDINALS }; /* for one operation */

struct coala_model {
    struct coala_routine *routine; /* null for a BLAS that is only ever a program's original */
    const struct coala_bus *bus;   /* null on the host */
    struct coala_corrections *corrections; /* of a routine on a device */
    const char *build;                     /* of a BLAS on the host */
    float peak;                            /* flops a second */
    float cold_seconds;  /* to open device and library, run once, and close at exit */
    float first_seconds; /* added to its first task, when those are open already */
    struct coala_network network;
};

struct coala_profile {
    const char *problem; /* if this is set, only the path is */
    const char *path;
    struct coala_models {
        struct coala_model all[COALA_MAX_MODELS];
        int count;
    } models[COALA_OPERATIONS];
    struct coala_bus buses[COALA_MAX_MODELS];
    int bus_count;
};

const struct coala_profile *coala_profile(void);

/* Null unless the profile has this very device. */
const struct coala_bus *coala_bus_of(const struct coala_device *device);

/* Whether it has been looked for in vain. */
bool coala_profile_is_missing(void);

/* If it is missing, looks again when it is next needed. */
void coala_profile_retry(void);

/* Where the profile for this machine and thread limit belongs; null if the user has no home. */
COALA_EXPORT const char *coala_profile_path(void);

#endif
