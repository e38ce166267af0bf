/* The pool: the host memory behind coala_allocate. Since we see each block freed, it can stay
 * pinned from task to task, and since blocks are used again, their pages are there already.
 *
 * A block is a private anonymous mapping, and is pinned only once tasks keep using it. Any thread
 * may call these. docs/memory.md states the limits. */
#ifndef COALA_POOL_H
#define COALA_POOL_H

#include "device.h"
#include "task.h"

struct coala_block;

enum coala_wish {
    COALA_ZEROED = 1,
    COALA_PAGE_ALIGNED = 2,
    COALA_HUGE_PAGES = 4, /* if the block is large; they make sparse use costly */
};

/* coala_allocate, with some of these. */
void *coala_pool_allocate(size_t bytes, unsigned wishes);

/* realloc for a block of the pool's, which copies nothing. Null leaves the block as it was, and is
 * also the answer to a size that the pool would decline. */
void *coala_pool_resize(void *memory, size_t bytes);

enum coala_pinning { COALA_UNPINNED, COALA_WORTH_PINNING, COALA_PINNED };

/* Counts a task's use of some memory, and says how it stands. It never waits. */
enum coala_pinning coala_pool_look(struct coala_range range);

/* Gives the whole of the block that a range lies in, if there is one. */
bool coala_pool_block_of(struct coala_range range, struct coala_range *block);

/* Keeps a range's block pinned until its release, for a device that is taken and can pin. Null if
 * there is no block, or it is not pinned and is not to be. */
struct coala_block *coala_pool_hold(struct coala_range range, struct coala_device *device,
                                    bool may_pin);
void coala_pool_release(struct coala_block *block);

/* For memory that was seen to change. That may have been by madvise or mmap, after which a driver
 * still has the old pages, so its block is pinned anew. */
void coala_pool_doubt(struct coala_range range);

/* Once a device is open, looks for another client of the hardware, and if there is one, unpins
 * everything. */
COALA_EXPORT void coala_pool_heed_clients(void);

/* Frees the blocks that have long been idle, and all idle ones if memory is short. */
void coala_pool_trim(void);

/* In bytes. */
size_t coala_pool_most_idle(void);
size_t coala_pool_most_pinned(void);

#endif
