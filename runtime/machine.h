/* What a profile is valid for. Finding it out opens no device and loads no driver. */
#ifndef COALA_MACHINE_H
#define COALA_MACHINE_H

#include <sched.h>

#include "table.h"

/* The processor, the GPUs and NVIDIA's driver version, as one text. */
COALA_EXPORT const char *coala_machine(void);

/* Those that any of the process's threads may run on, since OpenMP may have bound each to one. */
void coala_allowed_cpus(cpu_set_t *allowed);

/* How many threads the user allows: the CPUs that we may run on, or fewer if the environment
 * limits OpenBLAS or OpenMP. */
COALA_EXPORT int coala_thread_limit(void);

/* The same as it was when first asked for, which is quick. */
int coala_cores(void);

/* How many more CPUs than that we may run on. It is quick too. */
int coala_spare_cpus(void);

#endif
