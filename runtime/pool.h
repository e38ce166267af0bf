/* The pool: the host memory behind coala_allocate. Since we see each block freed, it can stay
 * pinned from task to task, and since blocks are used again, their pages are there already.
 *
 * A block is a private anonymous mapping. Any thread may call these. docs/memory.md states the
 * limits. */
#ifndef COALA_POOL_H
#define COALA_POOL_H

#include "memory.h"

enum {
    COALA_SMALLEST_BLOCK = 1 << 20,
    /* Arrays that all began at a huge page would compete for the same lines of the caches. */
    COALA_SKEWS = 16,
    COALA_ALIGNED_SKEW = 4096,
    COALA_SKEW = 4096 + 256,
};

/* Tells nearly every other pointer from the pool's, without a search. */
static inline bool coala_may_be_pooled(const void *memory) {
    size_t skew = (uintptr_t)memory % COALA_HUGE_PAGE;
    return skew < COALA_SKEWS * COALA_SKEW &&
           (skew % COALA_SKEW == 0 || skew % COALA_ALIGNED_SKEW == 0);
}

enum coala_wish {
    COALA_ZEROED = 1,
    COALA_PAGE_ALIGNED = 2,
    COALA_HUGE_PAGES = 4, /* if the block is large; they make sparse use costly */
    COALA_UNTRACED = 8,   /* nothing says that a task will use it */
};

/* coala_allocate, with some of these. */
void *coala_pool_allocate(size_t bytes, unsigned wishes);

/* coala_deallocate, for a block that has never been held. */
void coala_pool_free(void *memory);

/* realloc for a block of the pool's, which copies nothing. Null leaves the block as it was, and is
 * also the answer to a size that the pool would decline. */
void *coala_pool_resize(void *memory, size_t bytes);

/* Gives the whole of the block that a range lies in, if there is one. */
bool coala_pool_block_of(struct coala_range range, struct coala_range *block);

void coala_pool_watch_forks(void);

/* Frees the blocks that have long been idle, and all idle ones if memory is short. */
void coala_pool_trim(void);

/* In bytes. */
size_t coala_pool_most_idle(void);
size_t coala_pool_most_pinned(void);

#endif
