/* A thread that gives memory back while the program makes no calls. It starts with the first
 * device, and looks twice a second. */
#ifndef COALA_KEEPER_H
#define COALA_KEEPER_H

#include <stdbool.h>
#include <stdint.h>

/* Memory that has held nothing for so many nanoseconds is freed. */
#define COALA_LONG_IDLE INT64_C(10000000000)

/* Call it under the lock of coala_routine_open. */
void coala_keeper_start(void);

bool coala_keeper_is_running(void);

void coala_keeper_after_fork(void);

#endif
