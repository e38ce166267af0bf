#include "offload.h"

#include "policy.h"
#include "process.h"
#include "text.h"

enum { MOST_FAILURES = 3 };

bool coala_offload_begin(struct coala_offload *offload) {
    struct coala_device *device = offload->routine->device;
    if ((offload->problem = coala_process_enter()))
        return false;
    offload->has_process = true;
    if (!device->kind)
        return true;

    pthread_mutex_lock(&device->lock);
    offload->has_lock = true;
    if ((offload->problem = device->problem) || (offload->problem = coala_device_enter(device)))
        return false;
    offload->has_device = true;

    for (int i = 0; i < offload->task->operation->operand_count; i++) {
        struct coala_operand *operand = &offload->task->operands[i];
        offload->problem =
            coala_buffer_take(device, coala_operand_bytes(operand), &operand->buffer);
        if (offload->problem)
            return false;
    }
    return offload->has_buffers = true;
}

bool coala_offload_upload(struct coala_offload *offload, unsigned operands) {
    if (!offload->has_buffers)
        return true;
    const struct coala_operand *wanted[COALA_MAX_OPERANDS];
    int count = 0;
    size_t bytes = 0;
    for (int i = 0; i < offload->task->operation->operand_count; i++)
        if (operands >> i & 1 && offload->task->operands[i].read) {
            wanted[count] = &offload->task->operands[i];
            bytes += coala_operand_bytes(wanted[count++]);
        }
    int64_t start = coala_now();
    offload->problem = coala_upload(offload->routine->device, wanted, count);
    offload->transfer_nanoseconds += coala_now() - start;
    offload->bytes_to_device += offload->problem ? 0 : bytes;
    return !offload->problem;
}

bool coala_offload_compute(struct coala_offload *offload) {
    struct coala_device *device = offload->routine->device;
    offload->problem = offload->routine->library->run(device, offload->task, &device->computed);
    if (!offload->problem && device->kind)
        offload->problem = device->kind->wait(device, &device->computed);
    return !offload->problem;
}

bool coala_offload_download(struct coala_offload *offload, int operand,
                            coala_panel_handler *missing, void *context) {
    const struct coala_operand *output = &offload->task->operands[operand];
    if (!offload->has_buffers || !output->written)
        return true;
    int64_t start = coala_now();
    offload->problem = coala_download(offload->routine->device, output, missing, context);
    offload->transfer_nanoseconds += coala_now() - start;
    offload->bytes_to_host += offload->problem ? 0 : coala_operand_bytes(output);
    return !offload->problem;
}

static void count_failure(const struct coala_offload *offload, struct coala_device *device) {
    /* Being short of memory is no fault: the next task may be smaller. */
    if (device->problem || (offload->has_device && !offload->has_buffers))
        return;
    device->failures = offload->problem ? device->failures + 1 : 0;
    if (device->failures == MOST_FAILURES) {
        device->problem = coala_text("it failed %d times in a row, last with %s", MOST_FAILURES,
                                     offload->problem);
        coala_forget_decisions();
    }
}

void coala_offload_end(struct coala_offload *offload) {
    struct coala_device *device = offload->routine->device;
    if (offload->has_device) {
        for (int i = 0; i < offload->task->operation->operand_count; i++) {
            struct coala_operand *operand = &offload->task->operands[i];
            if (operand->buffer)
                coala_buffer_return(device, operand->buffer);
            operand->buffer = NULL;
        }
        coala_device_leave(device);
    }
    if (offload->has_lock) {
        count_failure(offload, device);
        pthread_mutex_unlock(&device->lock);
    }
    if (offload->has_process)
        coala_process_leave();
}
