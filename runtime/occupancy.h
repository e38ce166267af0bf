/* What is going on on each device: this process's tasks, and other processes'. Any thread may call
 * these functions, which take no lock. Times are nanoseconds. */
#ifndef COALA_OCCUPANCY_H
#define COALA_OCCUPANCY_H

#include <stdbool.h>
#include <stdint.h>

/* A GPU that has had no work for so long has lowered its clocks. Calibration pauses as long. */
#define COALA_IDLE_AFTER INT64_C(1000000000)

enum { COALA_WATCH_PERIOD = 100000000 };

struct coala_device;

/* Starts out zero. */
struct coala_occupancy {
    _Atomic int64_t booked; /* the predicted work of the tasks that are under way or waiting */
    _Atomic int bookings;
    _Atomic int64_t last_use; /* when a task of ours last began or ended */
    _Atomic int64_t used;     /* the time of all that have ended */
    _Atomic bool is_in_use;
    _Atomic bool is_busy; /* another process has most of its time */

    /* The keeper's own. */
    int64_t used_before;
    float own_share;
};

/* One GPU may be both a CUDA and an OpenCL device. This gives the one that the profile has first.
 */
struct coala_device *coala_first_name_of(struct coala_device *device);

struct coala_occupancy *coala_occupancy_of(struct coala_device *device);

/* Brackets a task on a device, which is locked. */
void coala_note_use(struct coala_device *device, bool begins);

/* Whether any device has had a task. */
extern _Atomic bool coala_has_used_device;

/* A task's place in its device's queue. The thread that has booked one gives it back. */
struct coala_booking {
    struct coala_occupancy *occupancy;
    int64_t work; /* its time, had it all of the device to itself and no share left over */
};

struct coala_booking coala_book(struct coala_device *device, int64_t predicted, int abreast);
void coala_unbook(struct coala_booking booking);

/* On all devices. */
int coala_others_bookings(void);

/* Notes that this thread has a task. The others that have had one of late are taken to need a core
 * between their tasks too. */
void coala_note_caller(int64_t now);
int coala_other_callers(void);

/* What other threads have booked. */
struct coala_queue {
    int64_t work;
    int tasks;
};

struct coala_queue coala_queue_of(struct coala_device *device);

/* For the keeper: asks NVML how much the open GPUs are used, at most once in a period. Returns
 * whether any is busy. It uses floating point. */
bool coala_watch_others(void);

void coala_occupancy_after_fork(void);

#endif
