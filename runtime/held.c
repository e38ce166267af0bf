/* Both ways to hold memory: held.h's, and coala.h's for compiled files. */
#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "holder.h"
#include "memory.h"
#include "process.h"
#include "recovery.h"

enum {
    MOST_HOLDS = 1024,
    /* A touch takes about as long as sending so many bytes, and a peek as so many touches. */
    BYTES_FOR_A_TOUCH = 1024,
    TOUCHES_FOR_A_PEEK = 16,
    /* Code that counts from 1 keeps a pointer to before its array, by at most this share of it. */
    FURTHEST_OUTSIDE = 16,
};

_Atomic int coala_hold_count;
static struct coala_hold *holds;

static _Thread_local struct {
    const struct coala_site *site;
    struct coala_holder *holder;
} claimed;

COALA_EXPORT void coala_claim(const struct coala_site *site, struct coala_holder *holder) {
    claimed.site = site, claimed.holder = holder;
}

struct coala_holder *coala_claimant(const struct coala_site *site) {
    return claimed.site == site ? claimed.holder : NULL;
}

static bool begin(struct coala_range range, const struct coala_holder *holder, uint64_t group) {
    coala_process_start();
    if (!coala_values_lock(true))
        return false;
    struct coala_hold *hold = coala_hold_of(range);
    if (!hold && coala_hold_count < MOST_HOLDS && (hold = malloc(sizeof *hold))) {
        *hold =
            (struct coala_hold){.next = holds, .range = range, .holder = holder, .group = group};
        holds = hold;
        coala_hold_count++;
    }
    coala_values_unlock();
    return hold != NULL;
}

void coala_held_begin(struct coala_range range) {
    if (coala_range_bytes(range) >= COALA_LARGE_OPERAND)
        begin(range, NULL, 0);
}

COALA_EXPORT void coala_hold(struct coala_holder *holder, uint64_t group, void *memory,
                             size_t bytes) {
    if (!begin((struct coala_range){memory, (char *)memory + bytes}, holder, group))
        __atomic_fetch_or(&holder->lent_groups, group, __ATOMIC_RELAXED);
}

struct coala_hold *coala_hold_of(struct coala_range range) {
    struct coala_hold *hold = holds;
    while (hold && !coala_contains(hold->range, range))
        hold = hold->next;
    return hold;
}

void coala_held_end(struct coala_range range, void (*release)(struct coala_range range)) {
    if ((!coala_hold_count && !coala_values.count) || !coala_values_lock(true)) {
        release(range);
        return;
    }
    struct coala_hold **link = &holds, *hold;
    while ((hold = *link) && hold->range.start != range.start)
        link = &hold->next;
    if (hold) {
        *link = hold->next;
        coala_hold_count--;
        FOR_EACH_VALUE (value)
            if (value->hold == hold)
                coala_value_outdate(value);
        hold->release = release;
        coala_values.ended_bytes += coala_range_bytes(hold->range);
        coala_hold_tidy(hold);
        coala_limit_recipes();
    }
    coala_values_unlock();
    if (hold)
        return;
    coala_held_touch(range, COALA_OVERWRITES); /* it may have been lent */
    release(range);
}

static void prepare_range(struct coala_range range, enum coala_access access) {
    int64_t bytes = range.end - range.start;
    const struct coala_operand view = {.host = range.start,
                                       .rows = bytes,
                                       .columns = 1,
                                       .leading = bytes,
                                       .matrices = 1,
                                       .element_bytes = 1};
    coala_prepare_view(&view, access);
}

void coala_held_touch(struct coala_range range, enum coala_access access) {
    if (range.start < range.end && coala_values_are_near(range) && coala_values_lock(true)) {
        prepare_range(range, access);
        coala_values_unlock();
    }
}

void coala_touch_operand(const struct coala_holder *holder, const void *address,
                         enum coala_access access) {
    struct coala_range byte = {(char *)address, (char *)address + 1};
    if ((!holder && !coala_values_are_near(byte)) || !coala_values_lock(true))
        return;
    const struct coala_hold *hold = coala_hold_of(byte);
    FOR_EACH_VALUE (value)
        if (value->hold == hold && (hold || value->holder == holder))
            coala_prepare(value, access);
    coala_values_unlock();
}

bool coala_spill(const struct coala_device *device) {
    if (!coala_values.count || !coala_values_lock(false))
        return false;
    size_t bytes;
    struct coala_value *oldest = coala_oldest_stranded(device, &bytes);
    bool is_done = oldest && coala_try_to_bring_home(oldest);
    coala_values_unlock();
    return is_done;
}

static uint64_t groups_of(const struct coala_value *value, const struct coala_holder *holder) {
    if (value->holder != holder)
        return 0;
    return value->hold ? value->hold->group
                       : __atomic_load_n(&holder->lent_groups, __ATOMIC_RELAXED);
}

/* Returns the bytes of the holder's values. */
static size_t update_alarms(struct coala_holder *holder) {
    uint64_t reads = 0, writes = 0;
    size_t bytes = 0;
    FOR_EACH_VALUE (value) {
        uint64_t groups = value->is_awaited ? 0 : groups_of(value, holder);
        reads |= coala_is_stranded(value) || value->outlook ? groups : 0;
        writes |= groups;
        bytes += groups ? coala_operand_bytes(&value->view) : 0;
    }
    __atomic_store_n(&holder->alarms[0], reads, __ATOMIC_RELEASE);
    __atomic_store_n(&holder->alarms[1], writes, __ATOMIC_RELEASE);
    return bytes;
}

void coala_set_alarms(struct coala_holder *holder) {
    holder->state = (int64_t)(update_alarms(holder) / BYTES_FOR_A_TOUCH);
}

static bool points_at(const struct coala_hold *hold, const char *pointer, bool is_inside) {
    uintptr_t start = (uintptr_t)hold->range.start, bytes = coala_range_bytes(hold->range);
    uintptr_t margin = is_inside ? 0 : bytes / FURTHEST_OUTSIDE;
    return (uintptr_t)pointer - (start - margin) < bytes + margin + !is_inside;
}

static void touch(struct coala_holder *holder, uint64_t groups, const char *pointer, int how) {
    enum coala_access access = how & COALA_TOUCH_WRITES ? COALA_WRITES : COALA_READS;
    bool is_inside = how & COALA_TOUCH_INSIDE, is_found = false;
    for (struct coala_hold *hold = holds; pointer && hold && !is_found; hold = hold->next)
        is_found =
            hold->holder == holder && hold->range.start <= pointer && pointer < hold->range.end;
    /* Once touches have cost as much as the transfers that they save, there are to be no more. */
    bool takes_all = --holder->state < 0 || (!is_found && !is_inside);
    FOR_EACH_VALUE (value)
        if (groups_of(value, holder) & groups &&
            (takes_all || (value->hold ? points_at(value->hold, pointer, is_inside) : !is_found)))
            coala_prepare(value, access);
    update_alarms(holder);
}

COALA_EXPORT void coala_touch(struct coala_holder *holder, uint64_t groups, const void *pointer,
                              int how) {
    if (coala_values_lock(true)) {
        size_t bytes = (unsigned)how / COALA_TOUCH_BYTE;
        if (bytes && holder->state > 0) {
            holder->state--;
            prepare_range((struct coala_range){(char *)pointer, (char *)pointer + bytes},
                          how & COALA_TOUCH_WRITES ? COALA_OVERWRITES : COALA_READS);
            update_alarms(holder);
        } else {
            touch(holder, groups, pointer, how);
        }
        coala_values_unlock();
    }
}

COALA_EXPORT void *coala_peek(struct coala_holder *holder, const void *address, size_t bytes) {
    void *word = NULL;
    if (!coala_values_lock(true))
        return word;
    holder->state -= TOUCHES_FOR_A_PEEK;
    struct iovec to = {&word, bytes}, from = {(void *)address, bytes};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno != EFAULT)
        touch(holder, UINT64_MAX, NULL, COALA_TOUCH_WRITES);
    coala_values_unlock();
    return word;
}
