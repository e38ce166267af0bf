/* Living in another's process: its start, its forks, its exit, and the threads that we add. */
#ifndef COALA_PROCESS_H
#define COALA_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Reads the environment, once. Our constructor calls it, but another's may reach us first. */
void coala_process_start(void);

/* Brackets every use of a library that we opened, since exit() tears such libraries down under
 * running threads. Exit waits for the brackets that are open, and afterwards entering fails. */
const char *coala_process_enter(void);
void coala_process_leave(void);

/* Null until exit() has begun. */
const char *coala_process_ending(void);

/* Starts a detached thread that takes none of the program's signals. */
bool coala_spawn(const char *name, void *(*body)(void *), void *argument);

/* Monotonic nanoseconds. */
static inline int64_t coala_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

#endif
