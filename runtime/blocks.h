/* The table of the pool's blocks, which pool.c and pinning.c share. Call these with it locked. */
#ifndef COALA_BLOCKS_H
#define COALA_BLOCKS_H

#include "device.h"
#include "memory.h"

enum { COALA_MAX_BLOCKS = 1024 };

struct coala_block {
    struct coala_range range; /* null for a vacant place */
    size_t skew, asked; /* where the program's bytes begin, and how many; none while it is idle */
    int64_t idle_since;
    struct coala_device *pinned_by;
    int uses, holders;
    bool is_pinning, is_doubted;
    bool is_freed; /* during a fork */
};

extern struct coala_blocks {
    pthread_mutex_t lock;
    struct coala_block places[COALA_MAX_BLOCKS];
    _Atomic int count; /* of the places that have ever been used */
    size_t idle_bytes, pinned_bytes, mapped_count;
} coala_blocks;

#define FOR_EACH(each)                                                                             \
    for (struct coala_block *each = coala_blocks.places;                                           \
         each < coala_blocks.places + coala_blocks.count; each++)

/* This thread holds the lock across a fork, while the program's own handlers may run. */
extern _Thread_local bool coala_is_forking;

void coala_blocks_lock(void);
void coala_blocks_unlock(void);

static inline size_t coala_block_bytes(const struct coala_block *block) {
    return coala_range_bytes(block->range);
}

static inline bool coala_block_is_idle(const struct coala_block *block) {
    return block->range.start && !block->asked;
}

/* The block that is in use and holds a range, or null. */
struct coala_block *coala_block_at(struct coala_range range);

/* False if the driver is out of reach, and so still has the pages. */
bool coala_block_unpin(struct coala_block *block);

/* All that no task holds. */
void coala_blocks_unpin(bool idle_too);

/* These unmap idle blocks. The second is false if there is none. */
void coala_block_drop(struct coala_block *block);
bool coala_blocks_drop_oldest(void);

#endif
