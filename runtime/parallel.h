/* Loops whose turns run side by side on the host: ours, and those of a library that lets us supply
 * its threads. Its own would take the program's signals, and hang a forked child. Any number of
 * threads may run loops at once, also from inside a turn, and they share one crew. */
#ifndef COALA_PARALLEL_H
#define COALA_PARALLEL_H

#include <stddef.h>

/* The most threads that the calling thread's loops are to wake, itself among them. */
extern _Thread_local int coala_parallel_threads;

/* Calls `turn` on each of so many items, and returns when all are done. */
void coala_parallel(void *(*turn)(char *item), char *items, size_t item_bytes, int count,
                    void *unused);

#endif
