#include "occupancy.h"

#include <math.h>
#include <stdatomic.h>

#include "nvml.h"
#include "policy.h"
#include "process.h"
#include "profile.h"

_Atomic bool coala_has_used_device;

static _Atomic int bookings;
/* While the program's LAPACK is at work on the host, the BLAS calls inside are part of that work.
 */
static _Thread_local struct coala_queue own;

struct coala_device *coala_first_name_of(struct coala_device *device) {
    if (!device->kind)
        return device;
    const struct coala_profile *profile = coala_profile();
    const struct coala_bus *first = profile->buses, *end = first + profile->bus_count, *bus = first;
    while (bus < end && bus->device != device)
        bus++;
    for (const struct coala_bus *twin = first; bus < end && twin < bus; twin++)
        if (twin->description == bus->description && twin->device->ordinal == device->ordinal)
            return twin->device;
    return device;
}

struct coala_occupancy *coala_occupancy_of(struct coala_device *device) {
    return &coala_first_name_of(device)->occupancy;
}

void coala_note_use(struct coala_device *device, bool begins) {
    struct coala_occupancy *occupancy = coala_occupancy_of(device);
    int64_t now = coala_now(), before = atomic_exchange(&occupancy->last_use, now);
    occupancy->is_in_use = begins;
    if (begins)
        coala_has_used_device = true;
    else
        occupancy->used += now - before;
}

static void enter(struct coala_booking booking, int sign) {
    booking.occupancy->booked += sign * booking.work;
    booking.occupancy->bookings += sign;
    bookings += sign;
    if (booking.occupancy == &coala_host.occupancy)
        own.work += sign * booking.work, own.tasks += sign;
}

struct coala_booking coala_book(struct coala_device *device, int64_t predicted, int abreast) {
    struct coala_booking booking = {coala_occupancy_of(device),
                                    predicted / (abreast ? abreast : 1) + 1};
    enter(booking, 1);
    return booking;
}

void coala_unbook(struct coala_booking booking) {
    enter(booking, -1);
}

int coala_others_bookings(void) {
    return bookings - own.tasks;
}

/* Threads are counted in windows of 67 ms. A race miscounts one window. */
static _Atomic int64_t window;
static _Atomic int callers, earlier_callers;
static _Thread_local int64_t own_window;

void coala_note_caller(int64_t now) {
    int64_t current = now >> 26, last = window;
    if (own_window == current)
        return;
    if (last < current && atomic_compare_exchange_strong(&window, &last, current)) {
        int count = atomic_exchange(&callers, 0);
        earlier_callers = last == current - 1 ? count : 0;
    }
    own_window = current;
    callers++;
}

int coala_other_callers(void) {
    int count = callers > earlier_callers ? callers : earlier_callers;
    return count > 1 ? count - 1 : 0;
}

struct coala_queue coala_queue_of(struct coala_device *device) {
    const struct coala_occupancy *occupancy = coala_occupancy_of(device);
    bool is_host = device == &coala_host;
    return (struct coala_queue){occupancy->booked - own.work * is_host,
                                occupancy->bookings - own.tasks * is_host};
}

static void set_busy(struct coala_occupancy *occupancy, bool is_busy, bool have_others_left) {
    if (atomic_exchange(&occupancy->is_busy, is_busy) == is_busy)
        return;
    for (struct coala_device *each = coala_first_device(); have_others_left && each;
         each = each->next)
        if (coala_occupancy_of(each) == occupancy)
            coala_forget_slowness(each);
    coala_forget_decisions();
}

/* NVML gives the share of up to the last second in which any process had a kernel running. While
 * most of that may be ours it tells nothing, but then our own tasks' times do. */
static void watch(struct coala_device *device, int64_t now, int64_t period) {
    float all = coala_nvml_load(device);
    if (all < 0)
        return;
    struct coala_occupancy *occupancy = &device->occupancy, *shared = coala_occupancy_of(device);
    int64_t used = shared->used + (shared->is_in_use ? now - shared->last_use : 0);
    float recent = (float)(used - occupancy->used_before) / (float)period;
    occupancy->used_before = used;
    occupancy->own_share = fminf(fmaxf(recent, occupancy->own_share - (float)period * 1e-9f), 1);
    bool can_tell = occupancy->own_share < 0.5f;
    float enough = shared->is_busy ? 0.3f : 0.5f;
    set_busy(shared, can_tell && all - occupancy->own_share > enough, can_tell);
}

bool coala_watch_others(void) {
    static int64_t last_look;
    int64_t now = coala_now(), period = now - last_look;
    bool is_due = period >= COALA_WATCH_PERIOD / 2, is_any_busy = false;
    last_look = is_due ? now : last_look;
    for (struct coala_device *device = coala_first_device(); device; device = device->next) {
        if (is_due && device->is_open && !device->problem && !coala_process_enter()) {
            watch(device, now, period);
            coala_process_leave();
        }
        is_any_busy |= device->occupancy.is_busy;
    }
    return is_any_busy;
}

/* Only the forking thread is left. */
void coala_occupancy_after_fork(void) {
    for (struct coala_device *device = coala_first_device(); device; device = device->next)
        device->occupancy.booked = device->occupancy.bookings = 0;
    coala_host.occupancy.booked = own.work;
    coala_host.occupancy.bookings = bookings = own.tasks;
}
