/* A routine: one library's implementation of an operation on one device. Routines are never freed,
 * and any thread may call these functions. */
#ifndef COALA_ROUTINE_H
#define COALA_ROUTINE_H

#include "arguments.h"
#include "correction.h"
#include "library.h"

enum coala_state { COALA_CLOSED, COALA_OPENING, COALA_READY, COALA_FAILED };

struct coala_routine {
    struct coala_routine *next;
    const struct coala_operation *operation;
    const struct coala_library *library; /* null for a program's original */
    struct coala_device *device;
    const char *library_name;
    const char *title;                      /* "cublas on cuda:0" */
    const char *unpaid;                     /* the reason for passing it over while it is closed */
    void *functions[2];                     /* as its library keeps them */
    _Atomic enum coala_state state, stacks; /* its own, and that of its kernels for stacks */
    const char *_Atomic problem;
    _Atomic int64_t missed; /* the nanoseconds that it would have saved so far, had it been open */
    struct coala_corrections corrections;
};

/* Names a routine without opening it. Null if there is no memory. */
struct coala_routine *coala_routine_of(const struct coala_library *library,
                                       struct coala_device *device,
                                       const struct coala_operation *operation);

/* Null for a name that no library has. */
const struct coala_library *coala_library_named(const char *name);

/* Why this routine cannot take this task, as far as is known without opening it. */
const char *coala_routine_declines(const struct coala_routine *routine,
                                   const struct coala_task *task);

/* Whether the task is a stack, for which the routine would first have to compile kernels. */
static inline bool coala_routine_lacks_stacks(const struct coala_routine *routine,
                                              const struct coala_task *task) {
    return task->shape.sizes[COALA_BATCH] > 1 && routine->stacks != COALA_READY &&
           routine->library && routine->library->compiling_seconds;
}

/* Opens its device and its library. Afterwards it is ready, or it declines every task. */
const char *coala_routine_open(struct coala_routine *routine);

/* The same on another thread, which also runs one task like this one, so that the kernels are
 * loaded and the buffers allocated before the program's first task arrives. For a routine that is
 * ready but lacks stacks, it only does that. */
void coala_routine_open_in_background(struct coala_routine *routine, const struct coala_task *task);

/* How many devices of a kind this machine has. */
const char *coala_count_devices(const struct coala_device_kind *kind, int *count);

/* On how many devices a library is to be had. The first time, this loads it and its driver. */
int coala_count_places(const struct coala_library *library);

/* Drops the corrections that say a device's routines are slower than the profile has them. */
void coala_forget_slowness(const struct coala_device *device);

void coala_routines_after_fork(void);

#endif
