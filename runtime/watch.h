/* Tells exactly whether some memory has been written, with no signal handler: userfaultfd protects
 * its pages, the kernel lifts that at the first write, and PAGEMAP_SCAN says where it has. A first
 * write to a watched page takes one to three microseconds.
 *
 * Watches may overlap. A new one then finds the shared pages as the older one has left them. One
 * thread at a time calls these. */
#ifndef COALA_WATCH_H
#define COALA_WATCH_H

#include "task.h"

/* It must stay where it is until it has ended. */
struct coala_watch {
    struct coala_watch *next;
    struct coala_range range;
    char *edges; /* a copy of the bytes at its ends, whose pages other data may share */
};

enum coala_watched { COALA_INTACT, COALA_WRITTEN, COALA_UNMAPPED };

/* Null, or why nothing can be watched in this process. Then no earlier watch counts either. */
const char *coala_watch_problem(void);

/* The same for one range, as far as is quickly seen. */
const char *coala_watch_doubt(struct coala_range range);

/* The range is at least two pages long. */
const char *coala_watch_begin(struct coala_watch *watch, struct coala_range range);

/* It reads the memory only if that `is_live`. Otherwise it overlooks the edges, and any thread may
 * call it at any time. */
enum coala_watched coala_watch_check(const struct coala_watch *watch, bool is_live);

void coala_watch_end(struct coala_watch *watch);

void coala_watch_after_fork(void);

#endif
