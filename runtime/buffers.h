/* A device's memory, kept between tasks because allocating it costs as much as a mid-size task.
 * All of it is called with the device locked and entered. */
#ifndef COALA_BUFFERS_H
#define COALA_BUFFERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { COALA_MAX_BUFFERS = 16 };

struct coala_buffer {
    void *memory; /* as the device's kind knows it */
    size_t bytes; /* 0 for a vacant place */
    bool is_taken;
    uint64_t last_use;
};

struct coala_buffers {
    struct coala_buffer places[COALA_MAX_BUFFERS];
    uint64_t uses;
};

struct coala_device;

/* Its contents are whatever the last task left. Idle buffers give way if memory is short. */
const char *coala_buffer_take(struct coala_device *device, size_t bytes,
                              struct coala_buffer **buffer);

/* At most a quarter of the device's memory is kept idle; the least recently used goes first. */
void coala_buffer_return(struct coala_device *device, struct coala_buffer *buffer);

#endif
