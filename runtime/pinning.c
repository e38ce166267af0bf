#include "pinning.h"

#include "blocks.h"
#include "clients.h"
#include "keeper.h"
#include "pool.h"

/* Pinning takes about as long as one way through the ring. */
enum { USES_BEFORE_PINNING = 2 };

enum coala_pinning coala_pinning_look(struct coala_range range) {
    if (!coala_blocks.count || pthread_mutex_trylock(&coala_blocks.lock) != 0)
        return COALA_UNPINNED;
    struct coala_block *block = coala_block_at(range);
    enum coala_pinning pinning = block && block->pinned_by ? COALA_PINNED : COALA_UNPINNED;
    if (block && !pinning &&
        (block->uses += block->uses < USES_BEFORE_PINNING) == USES_BEFORE_PINNING)
        pinning = COALA_WORTH_PINNING;
    coala_blocks_unlock();
    return pinning;
}

/* Unlocks the pool meanwhile, since pinning takes milliseconds. */
static void pin(struct coala_block *block, struct coala_device *device) {
    while (coala_blocks.pinned_bytes + coala_block_bytes(block) > coala_pool_most_pinned())
        if (!coala_blocks_drop_oldest())
            return;
    coala_blocks.pinned_bytes += coala_block_bytes(block);
    block->is_pinning = true;
    coala_blocks_unlock();
    const char *problem = device->kind->pin(device, block->range.start, coala_block_bytes(block));
    coala_blocks_lock();
    block->is_pinning = false;
    block->pinned_by = problem ? NULL : device;
    if (problem) {
        coala_blocks.pinned_bytes -= coala_block_bytes(block);
        block->uses = -1000; /* it is unlikely to go better soon */
    }
}

struct coala_block *coala_pinning_hold(struct coala_range range, struct coala_device *device,
                                       bool may_pin) {
    if (!coala_blocks.count)
        return NULL;
    coala_blocks_lock();
    struct coala_block *block = coala_block_at(range);
    if (block && block->is_doubted && !block->holders && !block->is_pinning &&
        coala_block_unpin(block))
        block->is_doubted = false;
    if (block && block->is_doubted)
        block = NULL;
    if (block && may_pin && block->uses == USES_BEFORE_PINNING && !block->is_pinning &&
        (!block->pinned_by || (block->pinned_by->kind != device->kind && !block->holders)) &&
        coala_block_unpin(block))
        pin(block, device);
    if (block && block->pinned_by && block->pinned_by->kind == device->kind)
        block->holders++;
    else
        block = NULL;
    coala_blocks_unlock();
    return block;
}

void coala_pinning_release(struct coala_block *block) {
    coala_blocks_lock();
    block->holders--;
    coala_blocks_unlock();
}

void coala_pinning_heed_clients(void) {
    if (!coala_keeper_is_running() || !coala_find_client() || !coala_blocks.count)
        return;
    coala_blocks_lock();
    if (coala_blocks.pinned_bytes)
        coala_blocks_unpin(true);
    coala_blocks_unlock();
}

void coala_pinning_doubt(struct coala_range range) {
    if (!coala_blocks.count)
        return;
    coala_blocks_lock();
    struct coala_block *block = coala_block_at(range);
    if (block)
        block->is_doubted = true;
    coala_blocks_unlock();
}
