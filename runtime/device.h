/* Devices, and the small interface that each kind implements in devices/. Everything that moves
 * data is written once, above this interface. */
#ifndef COALA_DEVICE_H
#define COALA_DEVICE_H

#include <pthread.h>

#include "buffers.h"
#include "loader.h"
#include "occupancy.h"

enum {
    COALA_MAX_ORDINALS = 8,
    COALA_WINDOW = 4, /* how many of a task's panels are under way at once */
};

enum coala_direction { COALA_TO_DEVICE, COALA_TO_HOST };

struct coala_device;

/* Runs of bytes, on the host and on a device. A pitch is the bytes from one run to the next. */
struct coala_copy {
    char *host;
    void *memory;
    size_t offset;
    size_t run_bytes, runs, host_pitch, device_pitch;
};

/* Uploads, downloads and kernels go to queues of their own, and only waiting orders them.
 * An event is a slot that starts out null, is filled by queued work, and is waited for before it
 * is filled again. One thread at a time uses a device, but not always the same one. */
struct coala_device_kind {
    const char *name;
    const char *advice; /* how to get the driver */
    struct coala_file *driver;
    const char *(*count)(int *count);
    /* Fills in the device's description, address, is_cpu, can_pin, sizes and native. */
    const char *(*open)(struct coala_device *device);
    /* These bracket each thread's use of the device. */
    const char *(*enter)(struct coala_device *device);
    void (*leave)(struct coala_device *device);
    /* Gives coala_no_room if that is all that is wrong. */
    const char *(*allocate)(struct coala_device *device, size_t bytes, void **memory);
    void (*free)(struct coala_device *device, void *memory);
    /* What no process is known to have allocated. It is asked after each allocation too. */
    size_t (*free_bytes)(struct coala_device *device);
    /* Host memory that the device reads and writes directly. It is never freed. */
    const char *(*allocate_pinned)(struct coala_device *device, size_t bytes, void **pinned);
    /* Makes pages of the host's such memory, for all of this kind's devices that can pin, and
     * ordinary again. Any thread that has entered the device may call these two at any time. */
    const char *(*pin)(struct coala_device *device, void *pages, size_t bytes);
    void (*unpin)(struct coala_device *device, void *pages);
    /* Queues a copy from or to pinned memory. */
    const char *(*copy)(struct coala_device *device, enum coala_direction direction,
                        const struct coala_copy *copy, void **event);
    /* Queues a kernel that multiplies so many real numbers by a factor, in place or not. */
    const char *(*scale)(struct coala_device *device, void *to, void *from, size_t count,
                         size_t real_bytes, const void *factor, void **event);
    /* Whether waiting would return at once, be it with a problem. */
    bool (*is_over)(struct coala_device *device, void *event);
    const char *(*wait)(struct coala_device *device, void **event);
    /* Waits for all queues. A failure can leave work in them that no event stands for. */
    void (*finish)(struct coala_device *device);
};

struct coala_device {
    struct coala_device *next;
    const char *name;                     /* "host", "cuda:0" */
    const struct coala_device_kind *kind; /* null for the host */
    int ordinal;
    uint32_t bit; /* that stands for it in a set of devices */
    _Atomic bool is_open;
    const char *_Atomic problem; /* why it is out of use for the rest of the run */

    /* Constant once it is open. */
    const char *description;
    const char *address; /* on the PCI bus; null if it is not known */
    bool is_cpu, can_pin;
    size_t memory_bytes, largest_buffer;
    void *native;
    struct coala_mover *mover;

    struct coala_fft_plans *_Atomic plans;   /* null until there is one */
    struct coala_occupancy occupancy;        /* see coala_occupancy_of */
    const struct coala_power *_Atomic power; /* see coala_power_of */

    /* The lock is held for the whole of a task, and guards what follows it. */
    pthread_mutex_t lock;
    struct coala_buffers buffers;
    void *computed[COALA_WINDOW]; /* events */
    int failures;                 /* in a row */
};

extern const struct coala_device_kind *const coala_device_kinds[]; /* ends with null */
extern struct coala_device coala_host;

/* Names a device without opening it or asking whether it exists. Null for what cannot be one. */
struct coala_device *coala_device_at(const struct coala_device_kind *kind, int ordinal);
struct coala_device *coala_device_named(const char *name);

/* Those that have been named, without the host. */
struct coala_device *coala_first_device(void);

/* Call these two within an opening (opening.h). A device stays open until exit. */
const char *coala_device_count(const struct coala_device_kind *kind, int *count);
const char *coala_device_open(struct coala_device *device);

/* Bracket a task: they enter the process's bracket, lock the device and enter it. Taking fails if
 * the device is out of use, or if it is busy and the caller may not wait. */
const char *coala_device_take(struct coala_device *device, bool may_wait);
void coala_device_give_back(struct coala_device *device);

/* Counts a problem of a device that is taken, or with null a result that it has delivered. A
 * refusal or a lack of room counts as neither. After three problems in a row it is out of use, and
 * its buffers are freed when it is given back. */
void coala_device_note(struct coala_device *device, const char *problem);

/* Bracket a thread's use of an open device, and leave that thread's own GPU state as it was. */
const char *coala_device_enter(struct coala_device *device);
void coala_device_leave(struct coala_device *device);

void coala_devices_after_fork(void);

#endif
