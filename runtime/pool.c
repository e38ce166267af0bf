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
    /* Of a huge page. It also tells nearly every other pointer from ours without a search. */
    ALIGNMENT = 2 << 20,
    MOST_BLOCKS = 1024,
    /* As much as glibc keeps, for a process that has opened no device. */
    MOST_IDLE_WITHOUT_DEVICE = 64 << 20,
    /* Larger zeroed blocks are new ones, whose pages cost nothing until they are used. */
    LARGEST_CLEARED = 32 << 20,
    /* Pinning takes about as long as one way through the ring. */
    USES_BEFORE_PINNING = 2,
};

struct coala_block {
    struct coala_range range; /* null for a vacant place */
    size_t asked;             /* 0 while it is idle */
    int64_t idle_since;
    struct coala_device *pinned_by;
    int uses, holders;
    bool is_pinning, is_doubted;
};

static struct {
    pthread_mutex_t lock;
    struct coala_block blocks[MOST_BLOCKS];
    _Atomic int count; /* of the places that have ever been used */
    size_t idle_bytes, pinned_bytes;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

#define FOR_EACH(each)                                                                             \
    for (struct coala_block *each = pool.blocks; each < pool.blocks + pool.count; each++)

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
    if (pool.pinned_bytes && coala_other_client())
        unpin_all(true);
}

/* fork copies pinned pages at once, where it would share others. Idle blocks stay behind. */
static void before_fork(void) {
    int error = errno;
    pthread_mutex_lock(&pool.lock);
    unpin_all(false);
    FOR_EACH (block)
        if (is_idle(block))
            madvise(block->range.start, size_of(block), MADV_DONTFORK);
    errno = error;
}

static void after_fork_in_parent(void) {
    FOR_EACH (block)
        if (is_idle(block))
            madvise(block->range.start, size_of(block), MADV_DOFORK);
    pthread_mutex_unlock(&pool.lock);
}

static void after_fork_in_child(void) {
    FOR_EACH (block)
        *block = block->asked ? (struct coala_block){.range = block->range, .asked = block->asked}
                              : (struct coala_block){0};
    pool.idle_bytes = pool.pinned_bytes = 0;
    pthread_mutex_unlock(&pool.lock);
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

static struct coala_block *map_block(size_t bytes) {
    struct coala_block *block = pool.blocks;
    while (block < pool.blocks + MOST_BLOCKS && block->range.start)
        block++;
    if (block == pool.blocks + MOST_BLOCKS)
        return NULL;
    char *mapped;
    while ((mapped = mmap(NULL, bytes + ALIGNMENT, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED)
        if (!drop_oldest())
            return NULL;
    size_t skipped = -(uintptr_t)mapped % ALIGNMENT;
    char *start = mapped + skipped;
    if (skipped)
        munmap(mapped, skipped);
    munmap(start + bytes, ALIGNMENT - skipped);
    madvise(start, bytes, MADV_HUGEPAGE);
    block->range = (struct coala_range){start, start + bytes};
    pool.count += block == pool.blocks + pool.count;
    return block;
}

/* The one that was freed last, so that few blocks are in use, and those are pinned. */
static struct coala_block *idle_block(size_t bytes) {
    struct coala_block *best = NULL;
    FOR_EACH (block)
        if (is_idle(block) && size_of(block) >= bytes && size_of(block) <= bytes + bytes / 4 &&
            (!best || block->idle_since > best->idle_since))
            best = block;
    pool.idle_bytes -= best ? size_of(best) : 0;
    return best;
}

static void *allocate(size_t bytes, bool is_zeroed) {
    coala_process_start();
    const struct coala_policy *policy = coala_policy();
    if (!policy->may_use_device || !policy->may_use_device(policy) ||
        bytes > coala_pool_most_pinned())
        return NULL;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    pthread_mutex_lock(&pool.lock);
    struct coala_block *reused = is_zeroed && bytes > LARGEST_CLEARED ? NULL : idle_block(bytes);
    if (reused)
        reused->asked = bytes;
    else
        give_way(bytes);
    struct coala_block *block = reused ? reused : map_block(rounded_up(bytes));
    char *memory = block ? block->range.start : NULL;
    if (block)
        block->asked = bytes;
    pthread_mutex_unlock(&pool.lock);
    return reused && is_zeroed ? memset(memory, 0, bytes) : memory;
}

COALA_EXPORT void *coala_allocate(size_t bytes, int is_zeroed) {
    if (bytes < SMALLEST_BLOCK)
        return NULL;
    int error = errno, cancel_state; /* malloc is no cancellation point, and reading a file is */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    void *memory = allocate(bytes, is_zeroed);
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
    return memory;
}

static struct coala_range first_byte(const void *memory) {
    return (struct coala_range){(char *)memory, (char *)memory + 1};
}

COALA_EXPORT size_t coala_pooled_bytes(const void *memory) {
    if ((uintptr_t)memory % ALIGNMENT || !memory || !pool.count)
        return 0;
    pthread_mutex_lock(&pool.lock);
    struct coala_block *block = block_of(first_byte(memory));
    size_t bytes = block && block->range.start == memory ? block->asked : 0;
    pthread_mutex_unlock(&pool.lock);
    return bytes;
}

COALA_EXPORT void coala_deallocate(void *memory) {
    int error = errno;
    struct coala_range range;
    if (!coala_pool_block_of(first_byte(memory), &range))
        return;
    coala_residency_forget(range);
    size_t most = coala_keeper_is_running() ? coala_pool_most_idle() : MOST_IDLE_WITHOUT_DEVICE;
    pthread_mutex_lock(&pool.lock);
    struct coala_block *block = block_of(range);
    block->asked = 0;
    block->idle_since = coala_now();
    pool.idle_bytes += size_of(block);
    if (size_of(block) > most)
        drop(block);
    while (pool.idle_bytes > most)
        drop_oldest();
    pthread_mutex_unlock(&pool.lock);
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
    pthread_mutex_unlock(&pool.lock);
    return pinning;
}

bool coala_pool_block_of(struct coala_range range, struct coala_range *whole) {
    if (!pool.count)
        return false;
    pthread_mutex_lock(&pool.lock);
    struct coala_block *block = block_of(range);
    if (block)
        *whole = block->range;
    pthread_mutex_unlock(&pool.lock);
    return block != NULL;
}

/* Unlocks the pool meanwhile, since pinning takes milliseconds. */
static void pin(struct coala_block *block, struct coala_device *device) {
    while (pool.pinned_bytes + size_of(block) > coala_pool_most_pinned())
        if (!drop_oldest())
            return;
    pool.pinned_bytes += size_of(block);
    block->is_pinning = true;
    pthread_mutex_unlock(&pool.lock);
    const char *problem = device->kind->pin(device, block->range.start, size_of(block));
    pthread_mutex_lock(&pool.lock);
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
    pthread_mutex_lock(&pool.lock);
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
    pthread_mutex_unlock(&pool.lock);
    return block;
}

void coala_pool_release(struct coala_block *block) {
    pthread_mutex_lock(&pool.lock);
    block->holders--;
    pthread_mutex_unlock(&pool.lock);
}

void coala_pool_doubt(struct coala_range range) {
    pthread_mutex_lock(&pool.lock);
    struct coala_block *block = block_of(range);
    if (block)
        block->is_doubted = true;
    pthread_mutex_unlock(&pool.lock);
}

void coala_pool_trim(void) {
    if (!pool.count)
        return;
    pthread_mutex_lock(&pool.lock);
    int64_t long_ago = coala_now() - COALA_LONG_IDLE;
    FOR_EACH (block)
        if (is_idle(block) && block->idle_since < long_ago)
            drop(block);
    give_way(0);
    pthread_mutex_unlock(&pool.lock);
}
