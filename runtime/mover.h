/* The mover copies operands between ordinary host memory and their buffers, in panels, through a
 * ring of pinned slots. A crew copies between the host's memory and the slots, while the calling
 * thread keeps the bus busy between the slots and the device. Only that thread calls the driver.
 *
 * All of it is called with the device locked and entered. Padding between columns is never touched,
 * and no copy is under way on return, whatever has failed. */
#ifndef COALA_MOVER_H
#define COALA_MOVER_H

#include "device.h"
#include "task.h"

/* Is told of a run of an operand's elements, counted down its columns. */
typedef void coala_panel_handler(void *context, int64_t first, int64_t end);

const char *coala_mover_open(struct coala_device *device);

const char *coala_upload(struct coala_device *device, const struct coala_operand *const *operands,
                         int count);

/* If this fails, each panel is either wholly written back or untouched, and `missing` has been
 * told of those that are untouched. */
const char *coala_download(struct coala_device *device, const struct coala_operand *operand,
                           coala_panel_handler *missing, void *context);

#endif
