/* What a library needs of a CUDA device. */
#ifndef COALA_CUDA_H
#define COALA_CUDA_H

#include "../device.h"

extern const struct coala_device_kind coala_cuda;

/* The stream that kernels run on. */
void *coala_cuda_stream(struct coala_device *device);

/* Fills an event with the kernels queued so far. */
const char *coala_cuda_mark(struct coala_device *device, void **event);

#endif
