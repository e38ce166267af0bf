/* Devices, and the small interface that each kind implements in devices/. Everything that moves
 * data is written once, above this interface. */
#ifndef COALA_DEVICE_H
#define COALA_DEVICE_H

#include <pthread.h>

#include "buffers.h"
#include "loader.h"

enum { COALA_MAX_ORDINALS = 8 };

enum coala_direction { COALA_TO_DEVICE, COALA_TO_HOST };

struct coala_device;

/* Uploads, downloads and kernels go to queues of their own, and only waiting orders them.
 * An event is a slot that starts out null, is filled by queued work, and is waited for before it
 * is filled again. One thread at a time uses a device, but not always the same one. */
struct coala_device_kind {
    const char *name;
    const char *advice; /* how to get the driver */
    struct coala_file *driver;
    const char *(*count)(int *count);
    /* Fills in the device's description, is_cpu, memory_bytes and native. */
    const char *(*open)(struct coala_device *device);
    /* These bracket each thread's use of the device. */
    const char *(*enter)(struct coala_device *device);
    void (*leave)(struct coala_device *device);
    const char *(*allocate)(struct coala_device *device, size_t bytes, void **memory);
    void (*free)(struct coala_device *device, void *memory);
    /* Host memory that the device reads and writes directly. It is never freed. */
    const char *(*allocate_pinned)(struct coala_device *device, size_t bytes, void **pinned);
    const char *(*copy)(struct coala_device *device, enum coala_direction direction, void *memory,
                        size_t offset, void *pinned, size_t bytes, void **event);
    /* Whether waiting would return at once, be it with a problem. */
    bool (*is_over)(struct coala_device *device, void *event);
    const char *(*wait)(struct coala_device *device, void **event);
};

struct coala_device {
    struct coala_device *next;
    const char *name;                     /* "host", "cuda:0" */
    const struct coala_device_kind *kind; /* null for the host */
    int ordinal;
    _Atomic bool is_open;
    const char *_Atomic problem; /* why it is out of use for the rest of the run */

    /* Constant once it is open. */
    const char *description;
    bool is_cpu;
    size_t memory_bytes;
    void *native;
    struct coala_mover *mover;

    /* The lock is held for the whole of a task, and guards what follows it. */
    pthread_mutex_t lock;
    struct coala_buffers buffers;
    void *computed; /* an event */
    int failures;   /* in a row */
};

extern const struct coala_device_kind *const coala_device_kinds[]; /* ends with null */
extern struct coala_device coala_host;

/* Names a device without opening it or asking whether it exists. Null for what cannot be one. */
struct coala_device *coala_device_at(const struct coala_device_kind *kind, int ordinal);
struct coala_device *coala_device_named(const char *name);

/* Call these two under the lock of coala_routine_open. A device stays open until exit. */
const char *coala_device_count(const struct coala_device_kind *kind, int *count);
const char *coala_device_open(struct coala_device *device);

/* Bracket a thread's use of an open device, and leave that thread's own GPU state as it was. */
const char *coala_device_enter(struct coala_device *device);
void coala_device_leave(struct coala_device *device);

void coala_devices_after_fork(void);

#endif
