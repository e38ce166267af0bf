/* An OpenCL layer that fails calls on their way to the real driver, as faults.h says. With the name
 * "count", it prints how many buffers there were, and the most bytes that those held at once. With
 * "slow", it uploads FIRST bytes a microsecond. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <pthread.h>

#include "faults.h"
#include "layer.h"

enum { MOST_QUEUES = 16 };

static struct _cl_icd_dispatch own;
static const struct _cl_icd_dispatch *driver;
static pid_t process;
static _Atomic int buffers;
static _Atomic size_t most_held;

/* Those with work that nobody has waited for, and the event of their last command. */
static struct {
    cl_command_queue queue;
    cl_event event;
} busy[MOST_QUEUES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void settle(cl_command_queue queue, cl_event event) {
    pthread_mutex_lock(&lock);
    for (int i = plan->under_way - 1; i >= 0; i--)
        if (queue ? busy[i].queue == queue : busy[i].event == event)
            busy[i] = busy[--plan->under_way];
    pthread_mutex_unlock(&lock);
}

static cl_int queued(cl_int status, cl_command_queue queue, cl_bool blocking, cl_event *event) {
    if (status)
        return status;
    settle(queue, NULL);
    pthread_mutex_lock(&lock);
    if (!blocking && plan->under_way < MOST_QUEUES) {
        busy[plan->under_way].queue = queue;
        busy[plan->under_way++].event = event ? *event : NULL;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static void *refused(cl_int *status, cl_int error) {
    if (status)
        *status = error;
    return NULL;
}

static cl_context make_context(const cl_context_properties *properties, cl_uint count,
                               const cl_device_id *devices,
                               void (*notify)(const char *, const void *, size_t, void *),
                               void *user, cl_int *status) {
    return fails("open")
               ? refused(status, CL_OUT_OF_RESOURCES)
               : driver->clCreateContext(properties, count, devices, notify, user, status);
}

static cl_command_queue make_queue(cl_context context, cl_device_id device,
                                   cl_command_queue_properties properties, cl_int *status) {
    return fails("open") ? refused(status, CL_OUT_OF_RESOURCES)
                         : driver->clCreateCommandQueue(context, device, properties, status);
}

static void *map(cl_command_queue queue, cl_mem memory, cl_bool blocking, cl_map_flags flags,
                 size_t offset, size_t bytes, cl_uint count, const cl_event *waits, cl_event *event,
                 cl_int *status) {
    return fails("open") ? refused(status, CL_MAP_FAILURE)
                         : driver->clEnqueueMapBuffer(queue, memory, blocking, flags, offset, bytes,
                                                      count, waits, event, status);
}

/* "allocate" is short of memory, and "allocate-broken" has lost its device. */
static cl_mem allocate(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                       cl_int *status) {
    int is_ring = flags & CL_MEM_ALLOC_HOST_PTR, is_broken = is_planned("allocate-broken");
    buffers += !is_ring;
    if (fails(is_ring ? "open" : is_broken ? "allocate-broken" : "allocate"))
        return refused(status, is_broken ? CL_INVALID_CONTEXT : CL_MEM_OBJECT_ALLOCATION_FAILURE);
    size_t held = plan->held += is_ring ? 0 : bytes;
    most_held = held > most_held ? held : most_held;
    return driver->clCreateBuffer(context, flags, bytes, host, status);
}

/* CLBlast retains no buffer, so each release is the last. */
static cl_int release(cl_mem memory) {
    size_t bytes;
    driver->clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    plan->held -= bytes;
    return driver->clReleaseMemObject(memory);
}

/* A forked child may find any of the driver's locks held. */
static cl_int release_program(cl_program program) {
    if (getpid() != process)
        abort();
    return driver->clReleaseProgram(program);
}

static cl_int upload(cl_command_queue queue, cl_mem memory, cl_bool blocking, size_t offset,
                     size_t bytes, const void *host, cl_uint count, const cl_event *waits,
                     cl_event *event) {
    if (is_planned("slow"))
        usleep(bytes / plan->first);
    cl_int status = fails("upload")
                        ? CL_OUT_OF_RESOURCES
                        : driver->clEnqueueWriteBuffer(queue, memory, blocking, offset, bytes, host,
                                                       count, waits, event);
    return queued(status, queue, blocking, event);
}

/* One that fails has written rubbish. */
static cl_int download(cl_command_queue queue, cl_mem memory, cl_bool blocking, size_t offset,
                       size_t bytes, void *host, cl_uint count, const cl_event *waits,
                       cl_event *event) {
    if (fails("download"))
        return memset(host, -1, bytes), CL_OUT_OF_RESOURCES;
    cl_int status = driver->clEnqueueReadBuffer(queue, memory, blocking, offset, bytes, host, count,
                                                waits, event);
    return queued(status, queue, blocking, event);
}

static cl_int upload_part(cl_command_queue queue, cl_mem memory, cl_bool blocking,
                          const size_t *origin, const size_t *host_origin, const size_t *region,
                          size_t pitch, size_t slice, size_t host_pitch, size_t host_slice,
                          const void *host, cl_uint count, const cl_event *waits, cl_event *event) {
    if (fails("upload"))
        return CL_OUT_OF_RESOURCES;
    cl_int status = driver->clEnqueueWriteBufferRect(queue, memory, blocking, origin, host_origin,
                                                     region, pitch, slice, host_pitch, host_slice,
                                                     host, count, waits, event);
    return queued(status, queue, blocking, event);
}

static cl_int download_part(cl_command_queue queue, cl_mem memory, cl_bool blocking,
                            const size_t *origin, const size_t *host_origin, const size_t *region,
                            size_t pitch, size_t slice, size_t host_pitch, size_t host_slice,
                            void *host, cl_uint count, const cl_event *waits, cl_event *event) {
    if (fails("download"))
        return memset(host, -1, region[0]), CL_OUT_OF_RESOURCES;
    cl_int status =
        driver->clEnqueueReadBufferRect(queue, memory, blocking, origin, host_origin, region, pitch,
                                        slice, host_pitch, host_slice, host, count, waits, event);
    return queued(status, queue, blocking, event);
}

static cl_int fill(cl_command_queue queue, cl_mem memory, const void *pattern, size_t pattern_bytes,
                   size_t offset, size_t bytes, cl_uint count, const cl_event *waits,
                   cl_event *event) {
    if (fails("fill"))
        return CL_OUT_OF_RESOURCES;
    cl_int status = driver->clEnqueueFillBuffer(queue, memory, pattern, pattern_bytes, offset,
                                                bytes, count, waits, event);
    return queued(status, queue, CL_FALSE, event);
}

static cl_kernel make_kernel(cl_program program, const char *name, cl_int *status) {
    return fails("kernel") ? refused(status, CL_OUT_OF_RESOURCES)
                           : driver->clCreateKernel(program, name, status);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, cl_uint count,
                     const cl_event *waits, cl_event *event) {
    if (fails("launch"))
        return CL_OUT_OF_RESOURCES;
    cl_int status = driver->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
                                                   count, waits, event);
    return queued(status, queue, CL_FALSE, event);
}

static cl_int flush(cl_command_queue queue) {
    return is_failing() ? CL_OUT_OF_RESOURCES : driver->clFlush(queue);
}

static cl_int query(cl_event event, cl_event_info what, size_t room, void *value, size_t *bytes) {
    return is_failing() ? CL_OUT_OF_RESOURCES
                        : driver->clGetEventInfo(event, what, room, value, bytes);
}

/* Fails "wait-upload", "wait-launch" or "wait-download", while the work may be going on. */
static cl_int wait_for(cl_uint count, const cl_event *events) {
    cl_command_type type;
    driver->clGetEventInfo(*events, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    int is_up = type == CL_COMMAND_WRITE_BUFFER || type == CL_COMMAND_WRITE_BUFFER_RECT;
    int is_down = type == CL_COMMAND_READ_BUFFER || type == CL_COMMAND_READ_BUFFER_RECT;
    if (fails(is_up ? "wait-upload" : is_down ? "wait-download" : "wait-launch"))
        return CL_OUT_OF_RESOURCES;
    settle(NULL, *events);
    return driver->clWaitForEvents(count, events);
}

static cl_int finish(cl_command_queue queue) {
    settle(queue, NULL);
    return driver->clFinish(queue);
}

__attribute__((destructor)) static void print_count(void) {
    if (is_planned("count"))
        printf("buffers %d\nbytes %zu\n", buffers, most_held);
}

cl_int clInitLayer(cl_uint count, const struct _cl_icd_dispatch *next, cl_uint *own_count,
                   const struct _cl_icd_dispatch **dispatch) {
    (void)count;
    read_plan();
    driver = next;
    process = getpid();
    own.clCreateContext = make_context;
    own.clCreateCommandQueue = make_queue;
    own.clEnqueueMapBuffer = map;
    own.clCreateBuffer = allocate;
    own.clReleaseMemObject = release;
    own.clReleaseProgram = release_program;
    own.clEnqueueWriteBuffer = upload;
    own.clEnqueueReadBuffer = download;
    own.clEnqueueWriteBufferRect = upload_part;
    own.clEnqueueReadBufferRect = download_part;
    own.clEnqueueFillBuffer = fill;
    own.clCreateKernel = make_kernel;
    own.clEnqueueNDRangeKernel = launch;
    own.clFlush = flush;
    own.clGetEventInfo = query;
    own.clWaitForEvents = wait_for;
    own.clFinish = finish;
    *own_count = sizeof own / sizeof(void *);
    *dispatch = &own;
    return CL_SUCCESS;
}
