/* The steps of a task on a routine other than its original. Each step returns whether all is well
 * so far, and one that fails leaves the host's memory such that the original can finish the task.
 *
 * One thread takes the steps, in this order; it may skip any but the first and the last. */
#ifndef COALA_OFFLOAD_H
#define COALA_OFFLOAD_H

#include "mover.h"
#include "routine.h"

struct coala_offload {
    struct coala_routine *routine;
    struct coala_task *task;

    /* The rest starts out zero. */
    const char *problem;
    int64_t transfer_nanoseconds;
    size_t bytes_to_device, bytes_to_host;
    bool has_process, has_lock, has_device, has_buffers;
};

/* Waits for the device to be free, and binds each operand to a buffer on it. */
bool coala_offload_begin(struct coala_offload *offload);

/* Uploads those operands that the routine reads, out of a set of bits. */
bool coala_offload_upload(struct coala_offload *offload, unsigned operands);

bool coala_offload_compute(struct coala_offload *offload);

/* If it fails, `missing` has been told of each part that was not written back. */
bool coala_offload_download(struct coala_offload *offload, int operand,
                            coala_panel_handler *missing, void *context);

/* Gives the device back. One that has failed too often in a row is out of use from then on. */
void coala_offload_end(struct coala_offload *offload);

#endif
