/* Pseudo buffers: what a retargeted program takes for a device's memory. The contents are held
 * memory (held.h), so they go to a device only with a task that runs there.
 *
 * Any thread may call these functions. As with the real libraries, it is for the program to see
 * that no thread uses a buffer while another frees it. */
#ifndef COALA_PSEUDO_H
#define COALA_PSEUDO_H

#include "held.h"

enum coala_pseudo_kind {
    COALA_ON_DEVICE,
    /* The program touches these itself, so they are not held. */
    COALA_MANAGED,
    COALA_PINNED,
    COALA_REGISTERED /* and the memory is its own */
};

struct coala_pseudo {
    /* What the program knows it by: for CUDA the contents, and for OpenCL a handle's first byte. */
    struct coala_range name;
    struct coala_range contents;
    enum coala_pseudo_kind kind;
    /* OpenCL's alone. */
    void *context;
    _Atomic int references;
    _Atomic bool is_written;
};

struct coala_pseudo_table {
    void *root;
};

/* Makes a buffer full of zeros, aligned to 256 bytes. A null name stands for its contents; for a
 * registered one, the name is the memory. Null if there is no room, or the name is taken. */
struct coala_pseudo *coala_pseudo_make(struct coala_pseudo_table *table,
                                       enum coala_pseudo_kind kind, void *name, size_t bytes);

void coala_pseudo_free(struct coala_pseudo_table *table, struct coala_pseudo *buffer);

/* The buffer whose name takes in an address, or null. */
struct coala_pseudo *coala_pseudo_at(struct coala_pseudo_table *table, const void *address);

/* Null if the table is empty. */
struct coala_pseudo *coala_pseudo_any(struct coala_pseudo_table *table);

/* In bytes: what all buffers together may have, and what they have now. */
size_t coala_pseudo_capacity(void);
size_t coala_pseudo_used(void);

static inline size_t coala_pseudo_bytes(const struct coala_pseudo *buffer) {
    return (size_t)(buffer->contents.end - buffer->contents.start);
}

/* Runs of bytes at even distances, in a buffer or in the program's own memory. */
struct coala_runs {
    char *start;
    size_t bytes, count, pitch;
};

static inline struct coala_runs coala_one_run(const void *start, size_t bytes) {
    return (struct coala_runs){(char *)start, bytes, 1, bytes};
}

/* From the first byte to the last. One that would overflow ends at the top of memory. */
struct coala_range coala_runs_range(struct coala_runs runs);

/* These two announce their accesses. A copy takes its bytes at once, so that the program may then
 * change or free the source. */
void coala_pseudo_copy(struct coala_runs to, const void *from, size_t from_pitch);
void coala_pseudo_fill(struct coala_runs to, const void *pattern, size_t pattern_bytes);

#endif
