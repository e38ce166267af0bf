#include "pool.h"

#include <errno.h>
#include <sys/mman.h>

#include "clients.h"
#include "keeper.h"
#include "memory.h"
#include "policy.h"
#include "process.h"
#include "residency.h"

enum {
    SMALLEST_BLOCK = 1 << 20,
    SMALLEST_HUGE_BLOCK = 4 << 20, /* as in numpy */
    /* Arrays that all began at a huge page would compete for the same lines of the caches. */
    SKEWS = 16,
    ALIGNED_SKEW = 4096,
    SKEW = 4096 + 256,
    MOST_BLOCKS = 1024,
    /* As much as glibc keeps, for a process that has opened no device. */
    MOST_IDLE_WITHOUT_DEVICE = 64 << 20,
    /* A larger block of zeros may be meant to stay mostly untouched. */
    LARGEST_CLEARED = 32 << 20,
    /* Pinning takes about as long as one way through the ring. */
    USES_BEFORE_PINNING = 2,
};

struct coala_block {
    struct coala_range range; /* null for a vacant place */
    size_t skew, asked; /* where the program's bytes begin, and how many; none while it is idle */
    int64_t idle_since;
    struct coala_device *pinned_by;
    int uses, holders;
    bool is_pinning, is_doubted;
    bool is_freed; /* during a fork */
};

static struct {
    pthread_mutex_t lock;
    struct coala_block blocks[MOST_BLOCKS];
    _Atomic int count; /* of the places that have ever been used */
    size_t idle_bytes, pinned_bytes, mapped_count;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

#define FOR_EACH(each)                                                                             \
    for (struct coala_block *each = pool.blocks; each < pool.blocks + pool.count; each++)

/* The lock is held across a fork, and the program's own handlers may run meanwhile. */
static _Thread_local bool is_forking;

static void lock(void) {
    if (!is_forking)
        pthread_mutex_lock(&pool.lock);
}

static void unlock(void) {
    if (!is_forking)
        pthread_mutex_unlock(&pool.lock);
}

size_t coala_pool_most_idle(void) {
    size_t share = coala_total_memory() / 16, most = (size_t)4 << 30;
    return share < most ? share : most;
}

size_t coala_pool_most_pinned(void) {
    return coala_total_memory() / 4;
}

static size_t size_of(const struct coala_block *block) {
    return coala_range_bytes(block->range);
}

static bool is_idle(const struct coala_block *block) {
    return block->range.start && !block->asked;
}

static struct coala_block *block_of(struct coala_range range) {
    FOR_EACH (block)
        if (block->asked && coala_contains(block->range, range))
            return block;
    return NULL;
}

/* The pool is locked from here on, unless a function locks it. */

/* False if the driver is out of reach, and so still has the pages. */
static bool unpin(struct coala_block *block) {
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
        pool.pinned_bytes -= size_of(block);
    }
    coala_process_leave();
    return !block->pinned_by;
}

static void unpin_all(bool idle_too) {
    FOR_EACH (block)
        if (!block->holders && (idle_too || block->asked))
            unpin(block);
}

static void drop(struct coala_block *block) {
    /* A new mapping at an address that is still pinned would be taken for the old pages. */
    if (unpin(block))
        munmap(block->range.start, size_of(block));
    pool.idle_bytes -= size_of(block);
    *block = (struct coala_block){0};
}

static bool drop_oldest(void) {
    struct coala_block *oldest = NULL;
    FOR_EACH (block)
        if (is_idle(block) && (!oldest || block->idle_since < oldest->idle_since))
            oldest = block;
    if (oldest)
        drop(oldest);
    return oldest != NULL;
}

static void give_way(size_t wanted) {
    if (pool.idle_bytes && coala_available_memory() < wanted + coala_total_memory() / 8)
        while (drop_oldest())
            continue;
}

/* fork copies pinned pages at once, where it would share others. Idle blocks stay behind. */
static void before_fork(void) {
    int error = errno;
    lock();
    is_forking = true;
    unpin_all(false);
    FOR_EACH (block)
        if (is_idle(block))
            madvise(block->range.start, size_of(block), MADV_DONTFORK);
    errno = error;
}

static void end_fork(void) {
    is_forking = false;
    FOR_EACH (block)
        if (block->is_freed) {
            block->is_freed = false;
            unlock();
            coala_deallocate(block->range.start);
            lock();
        }
    unlock();
}

static void after_fork_in_parent(void) {
    FOR_EACH (block)
        if (is_idle(block))
            madvise(block->range.start, size_of(block), MADV_DOFORK);
    end_fork();
}

static void after_fork_in_child(void) {
    FOR_EACH (block) {
        block->pinned_by = NULL;
        block->uses = block->holders = block->is_pinning = 0;
        if (!block->asked)
            *block = (struct coala_block){0};
    }
    pool.idle_bytes = pool.pinned_bytes = 0;
    end_fork();
}

static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* Up by at most an eighth, so that blocks fit again. */
static size_t rounded_up(size_t bytes) {
    size_t step = SMALLEST_BLOCK / 8;
    while (step * 16 <= bytes)
        step *= 2;
    return (bytes + step - 1) / step * step;
}

static size_t block_bytes(size_t bytes, size_t skew) {
    return rounded_up(bytes) +
           coala_range_bytes(coala_pages_around((struct coala_range){NULL, (char *)skew}));
}

static char *map_pages(size_t bytes) {
    give_way(bytes);
    char *start;
    while (!(start = coala_map_pages(bytes)) && drop_oldest())
        continue;
    return start;
}

static struct coala_block *new_block(size_t bytes, unsigned wishes) {
    struct coala_block *block = pool.blocks;
    while (block < pool.blocks + MOST_BLOCKS && block->range.start)
        block++;
    size_t skew = pool.mapped_count++ % SKEWS * (wishes & COALA_PAGE_ALIGNED ? ALIGNED_SKEW : SKEW);
    size_t size = block_bytes(bytes, skew);
    char *start = block < pool.blocks + MOST_BLOCKS ? map_pages(size) : NULL;
    if (!start)
        return NULL;
    if (wishes & COALA_HUGE_PAGES && bytes >= SMALLEST_HUGE_BLOCK)
        madvise(start, size, MADV_HUGEPAGE);
    *block = (struct coala_block){.range = {start, start + size}, .skew = skew};
    pool.count += block == pool.blocks + pool.count;
    return block;
}

/* The one that was freed last, so that few blocks are in use, and those are pinned. */
static struct coala_block *idle_block(size_t bytes, unsigned wishes) {
    struct coala_block *best = NULL;
    FOR_EACH (block) {
        size_t room = size_of(block) - block->skew;
        if (is_idle(block) && room >= bytes && room <= bytes + bytes / 4 &&
            !(wishes & COALA_PAGE_ALIGNED && block->skew % ALIGNED_SKEW) &&
            (!best || block->idle_since > best->idle_since))
            best = block;
    }
    if (best && wishes & COALA_ZEROED && bytes > LARGEST_CLEARED && !best->uses) {
        drop(best); /* a new one takes its place */
        return NULL;
    }
    pool.idle_bytes -= best ? size_of(best) : 0;
    return best;
}

static bool is_poolable(size_t bytes) {
    return bytes >= SMALLEST_BLOCK && bytes <= coala_pool_most_pinned();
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
    if (bytes < SMALLEST_BLOCK || is_forking)
        return NULL;
    struct caller caller = enter();
    coala_process_start();
    const struct coala_policy *policy = coala_policy();
    if (!policy->may_use_device || !policy->may_use_device(policy) || !is_poolable(bytes))
        return leave(caller, NULL);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    lock();
    struct coala_block *reused = idle_block(bytes, wishes);
    struct coala_block *block = reused ? reused : new_block(bytes, wishes);
    char *memory = block ? block->range.start + block->skew : NULL;
    if (block)
        block->asked = bytes;
    unlock();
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
    /* This tells nearly every other pointer from ours without a search. */
    size_t skew = (uintptr_t)memory % COALA_HUGE_PAGE;
    if (skew >= SKEWS * SKEW || (skew % SKEW && skew % ALIGNED_SKEW) || !memory || !pool.count)
        return 0;
    lock();
    struct coala_block *block = block_of(first_byte(memory));
    size_t bytes = block && block->range.start + block->skew == memory ? block->asked : 0;
    unlock();
    return bytes;
}

static bool remap(struct coala_block *block, size_t size) {
    char *start = size > size_of(block) ? map_pages(size) : block->range.start;
    int flags = start == block->range.start ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED;
    if (start && mremap(block->range.start, size_of(block), size, flags, start) != MAP_FAILED) {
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
    if (!is_poolable(bytes) || is_forking || !coala_pool_block_of(first_byte(memory), &range))
        return leave(caller, NULL);
    coala_residency_forget(range);
    lock();
    struct coala_block *block = block_of(range);
    size_t size = block_bytes(bytes, block->skew);
    bool is_done = size == size_of(block) || (unpin(block) && remap(block, size));
    block->asked = is_done ? bytes : block->asked;
    memory = is_done ? block->range.start + block->skew : NULL;
    unlock();
    return leave(caller, memory);
}

COALA_EXPORT void coala_deallocate(void *memory) {
    int error = errno;
    struct coala_range range;
    if (!coala_pool_block_of(first_byte(memory), &range))
        return;
    if (is_forking) {
        block_of(range)->is_freed = true;
        return;
    }
    coala_residency_forget(range);
    size_t most = coala_keeper_is_running() ? coala_pool_most_idle() : MOST_IDLE_WITHOUT_DEVICE;
    lock();
    struct coala_block *block = block_of(range);
    block->asked = 0;
    block->idle_since = coala_now();
    pool.idle_bytes += size_of(block);
    if (size_of(block) > most)
        drop(block);
    while (pool.idle_bytes > most)
        drop_oldest();
    unlock();
    errno = error;
}

enum coala_pinning coala_pool_look(struct coala_range range) {
    if (!pool.count || pthread_mutex_trylock(&pool.lock) != 0)
        return COALA_UNPINNED;
    struct coala_block *block = block_of(range);
    enum coala_pinning pinning = block && block->pinned_by ? COALA_PINNED : COALA_UNPINNED;
    if (block && !pinning &&
        (block->uses += block->uses < USES_BEFORE_PINNING) == USES_BEFORE_PINNING)
        pinning = COALA_WORTH_PINNING;
    unlock();
    return pinning;
}

bool coala_pool_block_of(struct coala_range range, struct coala_range *whole) {
    if (!pool.count)
        return false;
    lock();
    struct coala_block *block = block_of(range);
    if (block)
        *whole = block->range;
    unlock();
    return block != NULL;
}

/* Unlocks the pool meanwhile, since pinning takes milliseconds. */
static void pin(struct coala_block *block, struct coala_device *device) {
    while (pool.pinned_bytes + size_of(block) > coala_pool_most_pinned())
        if (!drop_oldest())
            return;
    pool.pinned_bytes += size_of(block);
    block->is_pinning = true;
    unlock();
    const char *problem = device->kind->pin(device, block->range.start, size_of(block));
    lock();
    block->is_pinning = false;
    block->pinned_by = problem ? NULL : device;
    if (problem) {
        pool.pinned_bytes -= size_of(block);
        block->uses = -1000; /* it is unlikely to go better soon */
    }
}

struct coala_block *coala_pool_hold(struct coala_range range, struct coala_device *device,
                                    bool may_pin) {
    if (!pool.count)
        return NULL;
    lock();
    struct coala_block *block = block_of(range);
    if (block && block->is_doubted && !block->holders && !block->is_pinning && unpin(block))
        block->is_doubted = false;
    if (block && block->is_doubted)
        block = NULL;
    if (block && may_pin && block->uses == USES_BEFORE_PINNING && !block->is_pinning &&
        (!block->pinned_by || (block->pinned_by->kind != device->kind && !block->holders)) &&
        unpin(block))
        pin(block, device);
    if (block && block->pinned_by && block->pinned_by->kind == device->kind)
        block->holders++;
    else
        block = NULL;
    unlock();
    return block;
}

void coala_pool_release(struct coala_block *block) {
    lock();
    block->holders--;
    unlock();
}

void coala_pool_heed_clients(void) {
    if (!coala_keeper_is_running() || !coala_find_client() || !pool.count)
        return;
    lock();
    if (pool.pinned_bytes)
        unpin_all(true);
    unlock();
}

void coala_pool_doubt(struct coala_range range) {
    if (!pool.count)
        return;
    lock();
    struct coala_block *block = block_of(range);
    if (block)
        block->is_doubted = true;
    unlock();
}

void coala_pool_trim(void) {
    if (!pool.count)
        return;
    lock();
    int64_t long_ago = coala_now() - COALA_LONG_IDLE;
    FOR_EACH (block)
        if (is_idle(block) && block->idle_since < long_ago)
            drop(block);
    give_way(0);
    unlock();
}
