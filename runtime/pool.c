#include "pool.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "blocks.h"
#include "held.h"
#include "keeper.h"
#include "memory.h"
#include "policy.h"
#include "process.h"
#include "residency.h"

enum {
    SMALLEST_HUGE_BLOCK = 4 << 20, /* as in numpy */
    /* As much as glibc keeps, for a process that has opened no device. */
    MOST_IDLE_WITHOUT_DEVICE = 64 << 20,
    /* From here on malloc maps new pages each time, so a block of zeros may be meant to stay mostly
       untouched. */
    ALWAYS_MAPPED = 32 << 20,
};

/* Until a device is open, untraced arrays under ALWAYS_MAPPED are pooled only on trial. That ends
 * once malloc would have used memory again that the pool cannot. */
static _Atomic bool has_failed_trial;

static void fail_trial(void) {
    if (!atomic_exchange(&has_failed_trial, true))
        while (coala_blocks_drop_oldest())
            continue;
}

size_t coala_pool_most_idle(void) {
    size_t share = coala_total_memory() / 16, most = (size_t)4 << 30;
    return share < most ? share : most;
}

size_t coala_pool_most_pinned(void) {
    return coala_total_memory() / 4;
}

static void give_way(size_t wanted) {
    if (coala_blocks.idle_bytes && coala_available_memory() < wanted + coala_total_memory() / 8)
        while (coala_blocks_drop_oldest())
            continue;
}

/* fork copies pinned pages at once, where it would share others. Idle blocks stay behind. */
static void before_fork(void) {
    int error = errno;
    coala_blocks_lock();
    coala_is_forking = true;
    coala_blocks_unpin(false);
    FOR_EACH (block)
        if (coala_block_is_idle(block))
            madvise(block->range.start, coala_block_bytes(block), MADV_DONTFORK);
    errno = error;
}

static void end_fork(void) {
    coala_is_forking = false;
    FOR_EACH (block)
        if (block->is_freed) {
            block->is_freed = false;
            coala_blocks_unlock();
            coala_pool_free(block->range.start);
            coala_blocks_lock();
        }
    coala_blocks_unlock();
}

static void after_fork_in_parent(void) {
    FOR_EACH (block)
        if (coala_block_is_idle(block))
            madvise(block->range.start, coala_block_bytes(block), MADV_DOFORK);
    end_fork();
}

static void after_fork_in_child(void) {
    FOR_EACH (block) {
        block->pinned_by = NULL;
        block->uses = block->holders = block->is_pinning = 0;
        if (!block->asked)
            *block = (struct coala_block){0};
    }
    coala_blocks.idle_bytes = coala_blocks.pinned_bytes = 0;
    end_fork();
}

void coala_pool_watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static size_t room_for(size_t bytes, size_t skew) {
    return coala_rounded_up(bytes, COALA_SMALLEST_BLOCK / 8) +
           coala_range_bytes(coala_pages_around((struct coala_range){NULL, (char *)skew}));
}

static char *map_pages(size_t bytes) {
    give_way(bytes);
    char *start;
    while (!(start = coala_map_pages(bytes)) && coala_blocks_drop_oldest())
        continue;
    return start;
}

static struct coala_block *new_block(size_t bytes, unsigned wishes) {
    struct coala_block *block = coala_blocks.places;
    while (block < coala_blocks.places + COALA_MAX_BLOCKS && block->range.start)
        block++;
    size_t skew = coala_blocks.mapped_count++ % COALA_SKEWS *
                  (wishes & COALA_PAGE_ALIGNED ? COALA_ALIGNED_SKEW : COALA_SKEW);
    size_t size = room_for(bytes, skew);
    char *start = block < coala_blocks.places + COALA_MAX_BLOCKS ? map_pages(size) : NULL;
    if (!start)
        return NULL;
    if (wishes & COALA_HUGE_PAGES && bytes >= SMALLEST_HUGE_BLOCK)
        madvise(start, size, MADV_HUGEPAGE);
    *block = (struct coala_block){.range = {start, start + size}, .skew = skew};
    coala_blocks.count += block == coala_blocks.places + coala_blocks.count;
    return block;
}

/* The one that was freed last, so that few blocks are in use, and those are pinned. */
static struct coala_block *idle_block(size_t bytes, unsigned wishes) {
    struct coala_block *best = NULL;
    FOR_EACH (block) {
        size_t room = coala_block_bytes(block) - block->skew;
        if (coala_block_is_idle(block) && room >= bytes && room <= bytes + bytes / 4 &&
            !(wishes & COALA_PAGE_ALIGNED && block->skew % COALA_ALIGNED_SKEW) &&
            (!best || block->idle_since > best->idle_since))
            best = block;
    }
    if (best && wishes & COALA_ZEROED && bytes >= ALWAYS_MAPPED && !best->uses) {
        coala_block_drop(best); /* a new one takes its place */
        return NULL;
    }
    coala_blocks.idle_bytes -= best ? coala_block_bytes(best) : 0;
    return best;
}

static bool is_poolable(size_t bytes) {
    return bytes >= COALA_SMALLEST_BLOCK && bytes <= coala_pool_most_pinned();
}

/* malloc is no cancellation point and keeps errno, and reading the kernel's files does neither. */
struct caller {
    int error, cancel_state;
};

static struct caller enter(void) {
    struct caller caller = {.error = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    return caller;
}

static void *leave(struct caller caller, void *result) {
    pthread_setcancelstate(caller.cancel_state, NULL);
    errno = caller.error;
    return result;
}

void *coala_pool_allocate(size_t bytes, unsigned wishes) {
    if (bytes < COALA_SMALLEST_BLOCK || coala_is_forking)
        return NULL;
    bool is_on_trial = wishes & COALA_UNTRACED && bytes < ALWAYS_MAPPED &&
                       !coala_keeper_is_running() && !coala_policy()->library;
    /* calloc knows which of its pages need no clearing. */
    if (is_on_trial && (has_failed_trial || wishes & COALA_ZEROED))
        return NULL;
    struct caller caller = enter();
    coala_process_start();
    const struct coala_policy *policy = coala_policy();
    if (!policy->may_use_device || !policy->may_use_device(policy) || !is_poolable(bytes))
        return leave(caller, NULL);

    coala_blocks_lock();
    struct coala_block *reused = idle_block(bytes, wishes);
    struct coala_block *block = reused;
    if (!reused && is_on_trial && coala_blocks.idle_bytes >= bytes)
        fail_trial();
    else if (!reused)
        block = new_block(bytes, wishes);
    char *memory = block ? block->range.start + block->skew : NULL;
    if (block)
        block->asked = bytes;
    coala_blocks_unlock();
    return leave(caller, reused && wishes & COALA_ZEROED ? memset(memory, 0, bytes) : memory);
}

COALA_EXPORT void *coala_allocate(size_t bytes, int is_zeroed) {
    return coala_pool_allocate(bytes,
                               COALA_PAGE_ALIGNED | (is_zeroed ? COALA_ZEROED : COALA_HUGE_PAGES));
}

static struct coala_range first_byte(const void *memory) {
    return (struct coala_range){(char *)memory, (char *)memory + 1};
}

COALA_EXPORT size_t coala_pooled_bytes(const void *memory) {
    if (!coala_may_be_pooled(memory) || !memory || !coala_blocks.count)
        return 0;
    coala_blocks_lock();
    struct coala_block *block = coala_block_at(first_byte(memory));
    size_t bytes = block && block->range.start + block->skew == memory ? block->asked : 0;
    coala_blocks_unlock();
    return bytes;
}

static bool remap(struct coala_block *block, size_t size) {
    char *start = size > coala_block_bytes(block) ? map_pages(size) : block->range.start;
    int flags = start == block->range.start ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED;
    if (start &&
        mremap(block->range.start, coala_block_bytes(block), size, flags, start) != MAP_FAILED) {
        block->range = (struct coala_range){start, start + size};
        return true;
    }
    if (start && flags)
        munmap(start, size);
    return false;
}

void *coala_pool_resize(void *memory, size_t bytes) {
    struct caller caller = enter();
    struct coala_range range;
    if (!is_poolable(bytes) || coala_is_forking || !coala_pool_block_of(first_byte(memory), &range))
        return leave(caller, NULL);
    coala_residency_forget(range);
    coala_blocks_lock();
    struct coala_block *block = coala_block_at(range);
    size_t size = room_for(bytes, block->skew);
    bool is_done =
        size == coala_block_bytes(block) || (coala_block_unpin(block) && remap(block, size));
    block->asked = is_done ? bytes : block->asked;
    memory = is_done ? block->range.start + block->skew : NULL;
    coala_blocks_unlock();
    return leave(caller, memory);
}

/* glibc keeps as much free memory as the largest block that it has seen freed. Without this, the
 * program's smaller arrays would get new pages again and again. */
static void show_malloc(size_t bytes) {
    static _Atomic size_t largest;
    if (bytes > largest && bytes < ALWAYS_MAPPED) {
        void *volatile example = malloc(largest = bytes);
        free(example);
    }
}

void coala_pool_free(void *memory) {
    int error = errno;
    struct coala_range range;
    if (!coala_pool_block_of(first_byte(memory), &range))
        return;
    if (coala_is_forking) {
        coala_block_at(range)->is_freed = true;
        return;
    }
    coala_residency_forget(range);
    size_t most = coala_keeper_is_running() ? coala_pool_most_idle() : MOST_IDLE_WITHOUT_DEVICE;
    coala_blocks_lock();
    struct coala_block *block = coala_block_at(range);
    size_t asked = block->asked;
    block->asked = 0;
    block->idle_since = coala_now();
    coala_blocks.idle_bytes += coala_block_bytes(block);
    if (coala_block_bytes(block) > most)
        coala_block_drop(block);
    for (size_t before; (before = coala_blocks.idle_bytes) > most;)
        if (coala_blocks_drop_oldest() && before - coala_blocks.idle_bytes < ALWAYS_MAPPED &&
            !coala_keeper_is_running())
            fail_trial();
    coala_blocks_unlock();
    show_malloc(asked);
    errno = error;
}

static void release(struct coala_range range) {
    coala_pool_free(range.start);
}

COALA_EXPORT void coala_deallocate(void *memory) {
    coala_held_end((struct coala_range){memory, (char *)memory + coala_pooled_bytes(memory)},
                   release);
}

bool coala_pool_block_of(struct coala_range range, struct coala_range *whole) {
    if (!coala_blocks.count)
        return false;
    coala_blocks_lock();
    struct coala_block *block = coala_block_at(range);
    if (block)
        *whole = block->range;
    coala_blocks_unlock();
    return block != NULL;
}

void coala_pool_trim(void) {
    if (!coala_blocks.count)
        return;
    coala_blocks_lock();
    int64_t long_ago = coala_now() - COALA_LONG_IDLE;
    FOR_EACH (block)
        if (coala_block_is_idle(block) && block->idle_since < long_ago)
            coala_block_drop(block);
    give_way(0);
    coala_blocks_unlock();
}
