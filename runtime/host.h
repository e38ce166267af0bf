/* What the libraries on the host have in common. They are called by their Fortran names, with
 * 32-bit integers. One that has threads is two libraries to us: as it comes, and serial. */
#ifndef COALA_HOST_H
#define COALA_HOST_H

#include "original.h"

struct coala_host_library {
    const char *prefix;
    /* Null, or the names of the functions that get and set its number of threads. */
    const char *getter, *setter;
    bool sets_for_caller;    /* the setter is for the calling thread, and returns the old value */
    bool raises_stray_flags; /* of floating point, which the task gives no cause for */
    int most_callers;        /* at once; 0 for any number */
    /* Null, or how many bytes its kernels may read past the end of an operand. */
    size_t (*overreach)(const struct coala_task *task, const struct coala_operand *operand);
    /* Null, or the stack that a task takes on threads, if that is more than usual. */
    size_t (*stack_on_threads)(const struct coala_task *task);

    /* The rest starts out zero. */
    int (*get_threads)(void);
    int (*set_threads)(int64_t count);
    bool watches_forks;
    int callers[2]; /* by whether they are serial */
    int usual_threads;
};

/* For struct coala_library. */
const char *coala_host_open(struct coala_routine *routine);
const char *coala_host_run(const struct coala_routine *routine, const struct coala_task *task,
                           void **event);

/* Why a routine cannot serve beside a program's own library: we never change how many threads that
 * has. Null for any routine that is not on the host. */
const char *coala_host_clash(const struct coala_routine *routine, const struct coala_blas *blas);

/* Idle threads spin, so two pools of them slow each other down. True if a library would be the
 * second. */
bool coala_is_second_pool(const struct coala_library *library, const struct coala_blas *blas);

void coala_host_watch_forks(void);

#endif
