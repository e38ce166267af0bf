/* The calling thread's stack. What the original needs of it says nothing of what we do. */
#ifndef COALA_STACK_H
#define COALA_STACK_H

#include <stdbool.h>
#include <stddef.h>

/* Twice the most that the loader, a policy or a library has been seen to take, which is OpenCL's
 * compiler. A library that needs more for some task asks for itself. */
enum { COALA_USUAL_STACK = 256 << 10 };

/* Whether so many bytes are left. Never on a coroutine's stack, whose size is not known. A thread's
 * first call may change errno. */
bool coala_has_stack(size_t bytes);

extern const char coala_short_stack[];

#endif
