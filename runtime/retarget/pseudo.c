#include "pseudo.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "coala.h"
#include "pool.h"

enum { ALIGNMENT = 256, FILLED_AT_ONCE = 16 << 10 };

static _Atomic size_t used;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_tables(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_tables(void) {
    pthread_mutex_unlock(&lock);
}

/* A child may use the tables, as it does if it frees at exit. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_tables, unlock_tables, unlock_tables);
}

size_t coala_pseudo_capacity(void) {
    static _Atomic size_t capacity;
    return capacity ? capacity : (capacity = coala_total_memory());
}

size_t coala_pseudo_used(void) {
    return used;
}

/* calloc leaves the pages of a large block untouched. Its pointer is kept just below the start. */
static char *allocate(size_t bytes) {
    char *pooled = coala_pool_allocate(bytes, COALA_ZEROED | COALA_HUGE_PAGES);
    char *block = pooled ? NULL : calloc(1, bytes + ALIGNMENT);
    if (!block)
        return pooled;
    char *start = block + ALIGNMENT - (uintptr_t)block % ALIGNMENT;
    ((void **)start)[-1] = block;
    return start;
}

static void release(struct coala_range contents) {
    if (coala_pooled_bytes(contents.start))
        coala_deallocate(contents.start);
    else
        free(((void **)contents.start)[-1]);
}

/* The kernel would promise more than there is, and some programs allocate until they fail. */
static bool has_room(size_t bytes) {
    size_t capacity = coala_pseudo_capacity();
    return bytes <= capacity && used + bytes <= capacity;
}

static void discard(struct coala_pseudo *buffer) {
    if (buffer->kind != COALA_REGISTERED)
        used -= coala_pseudo_bytes(buffer);
    if (buffer->kind == COALA_ON_DEVICE)
        coala_held_end(buffer->contents, release);
    else if (buffer->kind != COALA_REGISTERED)
        release(buffer->contents);
    free(buffer);
}

static int compare(const void *a, const void *b) {
    const struct coala_range *first = a, *second = b;
    return (first->start >= second->end) - (first->end <= second->start);
}

struct coala_pseudo *coala_pseudo_make(struct coala_pseudo_table *table,
                                       enum coala_pseudo_kind kind, void *name, size_t bytes) {
    bool is_ours = kind != COALA_REGISTERED;
    struct coala_pseudo *buffer = calloc(1, sizeof *buffer);
    char *start = !buffer ? NULL : !is_ours ? name : has_room(bytes) ? allocate(bytes) : NULL;
    if (!start) {
        free(buffer);
        return NULL;
    }
    used += is_ours ? bytes : 0;
    buffer->kind = kind;
    buffer->name = buffer->contents = (struct coala_range){start, start + bytes};
    if (name && is_ours)
        buffer->name = (struct coala_range){name, (char *)name + 1};
    if (kind == COALA_ON_DEVICE)
        coala_held_begin(buffer->contents);

    lock_tables();
    struct coala_pseudo **node = tsearch(buffer, &table->root, compare);
    bool is_added = node && *node == buffer;
    unlock_tables();
    if (!is_added)
        discard(buffer);
    return is_added ? buffer : NULL;
}

void coala_pseudo_free(struct coala_pseudo_table *table, struct coala_pseudo *buffer) {
    lock_tables();
    tdelete(buffer, &table->root, compare);
    unlock_tables();
    discard(buffer);
}

struct coala_pseudo *coala_pseudo_at(struct coala_pseudo_table *table, const void *address) {
    struct coala_range byte = coala_runs_range(coala_one_run(address, 1));
    lock_tables();
    struct coala_pseudo **node = tfind(&byte, &table->root, compare);
    struct coala_pseudo *buffer = node ? *node : NULL;
    unlock_tables();
    return buffer;
}

struct coala_pseudo *coala_pseudo_any(struct coala_pseudo_table *table) {
    lock_tables();
    struct coala_pseudo *buffer = table->root ? *(struct coala_pseudo **)table->root : NULL;
    unlock_tables();
    return buffer;
}

struct coala_range coala_runs_range(struct coala_runs runs) {
    uintptr_t end = (uintptr_t)runs.start, before_last;
    if (runs.bytes && runs.count &&
        (__builtin_mul_overflow(runs.count - 1, runs.pitch, &before_last) ||
         __builtin_add_overflow(end, before_last, &end) ||
         __builtin_add_overflow(end, runs.bytes, &end)))
        end = UINTPTR_MAX;
    return (struct coala_range){runs.start, (char *)end};
}

static void touch_to_write(struct coala_runs runs) {
    bool has_gaps = runs.count > 1 && runs.pitch > runs.bytes;
    coala_held_touch(coala_runs_range(runs), has_gaps ? COALA_WRITES : COALA_OVERWRITES);
}

void coala_pseudo_copy(struct coala_runs to, const void *from, size_t from_pitch) {
    if (!to.bytes || !to.count)
        return;
    if (to.pitch == to.bytes && from_pitch == to.bytes)
        to = coala_one_run(to.start, to.bytes * to.count);
    struct coala_runs source = {(char *)from, to.bytes, to.count, from_pitch};
    coala_held_touch(coala_runs_range(source), COALA_READS);
    touch_to_write(to);
    for (size_t i = 0; i < to.count; i++)
        memmove(to.start + i * to.pitch, source.start + i * from_pitch, to.bytes);
}

void coala_pseudo_fill(struct coala_runs to, const void *pattern, size_t pattern_bytes) {
    if (!to.bytes || !to.count)
        return;
    touch_to_write(to);
    for (size_t i = 0; i < to.count; i++) {
        char *run = to.start + i * to.pitch;
        memcpy(run, pattern, pattern_bytes);
        /* A pattern's size is a power of two, so each piece is made of whole ones. */
        for (size_t done = pattern_bytes, piece; done < to.bytes; done += piece) {
            piece = done < FILLED_AT_ONCE ? done : FILLED_AT_ONCE;
            piece = piece < to.bytes - done ? piece : to.bytes - done;
            memcpy(run + done, run, piece);
        }
    }
}
