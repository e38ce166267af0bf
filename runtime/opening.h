/* One library or device is opened at a time, and a fork waits for that. A child of the middle would
 * find the library half set up, and crash or hang in its own dlopen or exit. */
#ifndef COALA_OPENING_H
#define COALA_OPENING_H

/* Null, and then it has to be ended; or why this process can open nothing. They may nest. */
const char *coala_opening_begin(void);
void coala_opening_end(void);

extern const char coala_forked_in_opening[];

void coala_opening_watch_forks(void);

#endif
