/* NVIDIA's GPUs through the driver API, which needs no toolkit and keeps its ABI. The context is
 * the primary one, shared with whatever else in the process uses CUDA. */
#include "cuda.h"

#include "../text.h"

enum {
    STREAM_NON_BLOCKING = 1,
    EVENT_DISABLE_TIMING = 2,
    ERROR_NOT_READY = 600,
    COMPUTE_STREAM = 2
};

static struct {
    int (*init)(unsigned flags);
    int (*error_name)(int status, const char **name);
    int (*device_count)(int *count);
    int (*device_get)(int *device, int ordinal);
    int (*device_name)(char *name, int length, int device);
    int (*device_memory)(size_t *bytes, int device);
    int (*context_retain)(void **context, int device);
    int (*context_push)(void *context);
    int (*context_pop)(void **context);
    int (*stream_create)(void **stream, unsigned flags);
    int (*stream_wait)(void *stream);
    int (*event_create)(void **event, unsigned flags);
    int (*event_record)(void *event, void *stream);
    int (*event_query)(void *event);
    int (*event_wait)(void *event);
    int (*allocate)(void **memory, size_t bytes);
    int (*free)(void *memory);
    int (*allocate_pinned)(void **pinned, size_t bytes, unsigned flags);
    int (*to_device)(void *memory, const void *pinned, size_t bytes, void *stream);
    int (*to_host)(void *pinned, const void *memory, size_t bytes, void *stream);
} cu;

static struct coala_file driver = {
    .names = (const char *[]){"libcuda.so.1", NULL},
    .imports = (const struct coala_import[]){{"cuInit", &cu.init},
                                             {"cuGetErrorName", &cu.error_name},
                                             {"cuDeviceGetCount", &cu.device_count},
                                             {"cuDeviceGet", &cu.device_get},
                                             {"cuDeviceGetName", &cu.device_name},
                                             {"cuDeviceTotalMem_v2", &cu.device_memory},
                                             {"cuDevicePrimaryCtxRetain", &cu.context_retain},
                                             {"cuCtxPushCurrent_v2", &cu.context_push},
                                             {"cuCtxPopCurrent_v2", &cu.context_pop},
                                             {"cuStreamCreate", &cu.stream_create},
                                             {"cuStreamSynchronize", &cu.stream_wait},
                                             {"cuEventCreate", &cu.event_create},
                                             {"cuEventRecord", &cu.event_record},
                                             {"cuEventQuery", &cu.event_query},
                                             {"cuEventSynchronize", &cu.event_wait},
                                             {"cuMemAlloc_v2", &cu.allocate},
                                             {"cuMemFree_v2", &cu.free},
                                             {"cuMemHostAlloc", &cu.allocate_pinned},
                                             {"cuMemcpyHtoDAsync_v2", &cu.to_device},
                                             {"cuMemcpyDtoHAsync_v2", &cu.to_host},
                                             {0}}};

static struct gpu {
    void *context;
    void *streams[3]; /* one for each direction, then COMPUTE_STREAM */
} gpus[COALA_MAX_ORDINALS];

static const char *check(int status) {
    const char *name;
    if (status == 0)
        return NULL;
    return cu.error_name(status, &name) == 0 ? name : coala_text("CUDA error %d", status);
}

static const char *count_devices(int *count) {
    int status = cu.init(0);
    return check(status ? status : cu.device_count(count));
}

static const char *enter(struct coala_device *device) {
    return check(cu.context_push(((struct gpu *)device->native)->context));
}

static void leave(struct coala_device *device) {
    (void)device;
    void *context;
    cu.context_pop(&context);
}

static const char *open_device(struct coala_device *device) {
    struct gpu *gpu = device->native = &gpus[device->ordinal];
    char name[256];
    int id, status;
    if ((status = cu.device_get(&id, device->ordinal)) ||
        (status = cu.device_name(name, sizeof name, id)) ||
        (status = cu.device_memory(&device->memory_bytes, id)) ||
        (status = cu.context_retain(&gpu->context, id)) || (status = cu.context_push(gpu->context)))
        return check(status);
    device->description = coala_text("%s", name);
    for (int i = 0; i <= COMPUTE_STREAM && !status; i++)
        status = cu.stream_create(&gpu->streams[i], STREAM_NON_BLOCKING);
    leave(device);
    return check(status);
}

static const char *allocate(struct coala_device *device, size_t bytes, void **memory) {
    (void)device;
    return check(cu.allocate(memory, bytes));
}

static void free_memory(struct coala_device *device, void *memory) {
    (void)device;
    cu.free(memory);
}

static const char *allocate_pinned(struct coala_device *device, size_t bytes, void **pinned) {
    (void)device;
    return check(cu.allocate_pinned(pinned, bytes, 0));
}

static const char *mark(void *stream, void **event) {
    int status = *event ? 0 : cu.event_create(event, EVENT_DISABLE_TIMING);
    if (status || (status = cu.event_record(*event, stream)))
        cu.stream_wait(stream); /* nobody else can wait for what was queued */
    return check(status);
}

static const char *copy(struct coala_device *device, enum coala_direction direction, void *memory,
                        size_t offset, void *pinned, size_t bytes, void **event) {
    void *stream = ((struct gpu *)device->native)->streams[direction];
    char *place = (char *)memory + offset;
    int status = direction == COALA_TO_DEVICE ? cu.to_device(place, pinned, bytes, stream)
                                              : cu.to_host(pinned, place, bytes, stream);
    return status ? check(status) : mark(stream, event);
}

static bool is_over(struct coala_device *device, void *event) {
    (void)device;
    return cu.event_query(event) != ERROR_NOT_READY;
}

static const char *wait_for(struct coala_device *device, void **event) {
    (void)device;
    return check(cu.event_wait(*event));
}

void *coala_cuda_stream(struct coala_device *device) {
    return ((struct gpu *)device->native)->streams[COMPUTE_STREAM];
}

const char *coala_cuda_mark(struct coala_device *device, void **event) {
    return mark(coala_cuda_stream(device), event);
}

const struct coala_device_kind coala_cuda = {
    .name = "cuda",
    .advice = "needs an NVIDIA GPU and its driver",
    .driver = &driver,
    .count = count_devices,
    .open = open_device,
    .enter = enter,
    .leave = leave,
    .allocate = allocate,
    .free = free_memory,
    .allocate_pinned = allocate_pinned,
    .copy = copy,
    .is_over = is_over,
    .wait = wait_for,
};
