#include "keeper.h"

#include <unistd.h>

#include "device.h"
#include "pool.h"
#include "process.h"

static _Atomic bool is_running;

static void *keep(void *unused) {
    while (usleep(500000), !coala_process_ending()) {
        coala_pool_trim();
        for (struct coala_device *device = coala_first_device(); device; device = device->next)
            if (device->is_open && !coala_device_take(device, false)) {
                coala_buffers_trim(device);
                coala_device_give_back(device);
            }
    }
    return unused;
}

void coala_keeper_start(void) {
    if (!is_running)
        is_running = coala_spawn("coala-keep", keep, NULL);
}

bool coala_keeper_is_running(void) {
    return is_running;
}

void coala_keeper_after_fork(void) {
    is_running = false;
}
