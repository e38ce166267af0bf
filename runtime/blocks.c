#include "blocks.h"

#include <sys/mman.h>

#include "process.h"

struct coala_blocks coala_blocks = {.lock = PTHREAD_MUTEX_INITIALIZER};
_Thread_local bool coala_is_forking;

void coala_blocks_lock(void) {
    if (!coala_is_forking)
        pthread_mutex_lock(&coala_blocks.lock);
}

void coala_blocks_unlock(void) {
    if (!coala_is_forking)
        pthread_mutex_unlock(&coala_blocks.lock);
}

struct coala_block *coala_block_at(struct coala_range range) {
    FOR_EACH (block)
        if (block->asked && coala_contains(block->range, range))
            return block;
    return NULL;
}

bool coala_block_unpin(struct coala_block *block) {
    struct coala_device *device = block->pinned_by;
    if (!device)
        return true;
    if (coala_process_enter())
        return false;
    if (!coala_device_enter(device)) {
        device->kind->unpin(device, block->range.start);
        coala_device_leave(device);
        block->pinned_by = NULL;
        block->uses = 0;
        coala_blocks.pinned_bytes -= coala_block_bytes(block);
    }
    coala_process_leave();
    return !block->pinned_by;
}

void coala_blocks_unpin(bool idle_too) {
    FOR_EACH (block)
        if (!block->holders && (idle_too || block->asked))
            coala_block_unpin(block);
}

void coala_block_drop(struct coala_block *block) {
    /* A new mapping at an address that is still pinned would be taken for the old pages. */
    if (coala_block_unpin(block))
        munmap(block->range.start, coala_block_bytes(block));
    coala_blocks.idle_bytes -= coala_block_bytes(block);
    *block = (struct coala_block){0};
}

bool coala_blocks_drop_oldest(void) {
    struct coala_block *oldest = NULL;
    FOR_EACH (block)
        if (coala_block_is_idle(block) && (!oldest || block->idle_since < oldest->idle_since))
            oldest = block;
    if (oldest)
        coala_block_drop(oldest);
    return oldest != NULL;
}
