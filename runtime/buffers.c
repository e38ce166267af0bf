#include "device.h"

enum { SMALLEST_BUFFER = 1 << 20 };

static bool is_idle(const struct coala_buffer *buffer) {
    return buffer->bytes && !buffer->is_taken;
}

/* Frees the least recently used idle buffer and returns its place, or null if none is idle. */
static struct coala_buffer *evict(struct coala_device *device) {
    struct coala_buffer *places = device->buffers.places, *oldest = NULL;
    for (struct coala_buffer *place = places; place < places + COALA_MAX_BUFFERS; place++)
        if (is_idle(place) && (!oldest || place->last_use < oldest->last_use))
            oldest = place;
    if (oldest) {
        device->kind->free(device, oldest->memory);
        oldest->bytes = 0;
    }
    return oldest;
}

/* Up by at most an eighth, so that slowly growing tasks do not each allocate. */
static size_t rounded_up(size_t bytes) {
    size_t step = SMALLEST_BUFFER;
    while (step * 16 <= bytes)
        step *= 2;
    return (bytes + step - 1) / step * step;
}

const char *coala_buffer_take(struct coala_device *device, size_t bytes,
                              struct coala_buffer **buffer) {
    struct coala_buffer *places = device->buffers.places, *best = NULL, *vacant = NULL;
    for (struct coala_buffer *place = places; place < places + COALA_MAX_BUFFERS; place++) {
        if (!place->bytes)
            vacant = place;
        else if (is_idle(place) && place->bytes >= bytes && (!best || place->bytes < best->bytes))
            best = place;
    }
    if (!best) {
        best = vacant ? vacant : evict(device);
        size_t wanted = rounded_up(bytes);
        const char *problem;
        while ((problem = device->kind->allocate(device, wanted, &best->memory))) {
            if (!evict(device) && wanted == bytes)
                return problem;
            wanted = bytes;
        }
        best->bytes = wanted;
    }
    best->is_taken = true;
    *buffer = best;
    return NULL;
}

static size_t idle_bytes(const struct coala_buffers *buffers) {
    size_t bytes = 0;
    for (int i = 0; i < COALA_MAX_BUFFERS; i++)
        bytes += is_idle(&buffers->places[i]) ? buffers->places[i].bytes : 0;
    return bytes;
}

void coala_buffer_return(struct coala_device *device, struct coala_buffer *buffer) {
    buffer->is_taken = false;
    buffer->last_use = ++device->buffers.uses;
    while (idle_bytes(&device->buffers) > device->memory_bytes / 4)
        evict(device);
}
