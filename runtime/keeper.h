/* A thread that looks after memory between the program's calls. It starts with the first device.
 *
 * Twice a second it gives back what has long been idle, or what others need. And it ends a watch
 * soon after the program has begun to write there, since each further page would cost a fault. It
 * also finds out which GPUs other processes keep busy. */
#ifndef COALA_KEEPER_H
#define COALA_KEEPER_H

#include <stdbool.h>
#include <stdint.h>

/* Memory that has held nothing for so many nanoseconds is freed. */
#define COALA_LONG_IDLE INT64_C(10000000000)

/* The nanoseconds between two looks at the watches, just after a task has used one. */
enum { COALA_SHORTEST_NAP = 1000000 };

/* Call it within an opening (opening.h). */
void coala_keeper_start(void);

bool coala_keeper_is_running(void);

/* For any thread whose task has used a watch. */
void coala_keeper_rouse(void);

void coala_keeper_after_fork(void);

#endif
