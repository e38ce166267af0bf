/* Finds the line of Python that a call came from, for the trace. */
#ifndef COALA_PYTHON_H
#define COALA_PYTHON_H

#include <stdbool.h>

/* "file:line" of this thread's innermost frame outside numpy and scipy. Null if the thread runs no
 * Python, or if it might have to wait for the GIL and `may_wait` is false. It runs no bytecode, so
 * a pending KeyboardInterrupt stays pending. */
const char *coala_python_line(bool may_wait);

#endif
