/* An OpenCL layer that fails calls on their way to the real driver. FAULT="NAME FIRST LAST" fails
 * the calls of one function that have these numbers, counting from 1. With the name "count", it
 * prints how many buffers were created. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct _cl_icd_dispatch own;
static const struct _cl_icd_dispatch *driver;
static char fault[32];
static int first, last, buffers;

static int fails(const char *name) {
    static _Atomic int count;
    if (strcmp(name, fault) != 0)
        return 0;
    int number = ++count;
    return first <= number && number <= last;
}

static cl_mem allocate(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                       cl_int *status) {
    int is_pinned = flags & CL_MEM_ALLOC_HOST_PTR;
    buffers += !is_pinned;
    if (fails(is_pinned ? "pin" : "allocate"))
        return *status = CL_MEM_OBJECT_ALLOCATION_FAILURE, NULL;
    return driver->clCreateBuffer(context, flags, bytes, host, status);
}

static cl_int upload(cl_command_queue queue, cl_mem memory, cl_bool blocking, size_t offset,
                     size_t bytes, const void *host, cl_uint count, const cl_event *waits,
                     cl_event *event) {
    return fails("upload") ? CL_OUT_OF_RESOURCES
                           : driver->clEnqueueWriteBuffer(queue, memory, blocking, offset, bytes,
                                                          host, count, waits, event);
}

static cl_int download(cl_command_queue queue, cl_mem memory, cl_bool blocking, size_t offset,
                       size_t bytes, void *host, cl_uint count, const cl_event *waits,
                       cl_event *event) {
    return fails("download") ? CL_OUT_OF_RESOURCES
                             : driver->clEnqueueReadBuffer(queue, memory, blocking, offset, bytes,
                                                           host, count, waits, event);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, cl_uint count,
                     const cl_event *waits, cl_event *event) {
    return fails("launch") ? CL_OUT_OF_RESOURCES
                           : driver->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset,
                                                            global, local, count, waits, event);
}

/* Fails "wait-upload", "wait-launch" or "wait-download", after the work has ended. */
static cl_int wait_for(cl_uint count, const cl_event *events) {
    cl_command_type type;
    cl_int status = driver->clWaitForEvents(count, events);
    driver->clGetEventInfo(*events, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    const char *name = type == CL_COMMAND_WRITE_BUFFER  ? "wait-upload"
                       : type == CL_COMMAND_READ_BUFFER ? "wait-download"
                                                        : "wait-launch";
    return fails(name) ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : status;
}

__attribute__((destructor)) static void print_count(void) {
    if (strcmp(fault, "count") == 0)
        printf("buffers %d\n", buffers);
}

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void *value, size_t *bytes) {
    if (what != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    if (value && room >= sizeof(cl_layer_api_version))
        *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (bytes)
        *bytes = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const struct _cl_icd_dispatch *next, cl_uint *own_count,
                   const struct _cl_icd_dispatch **dispatch) {
    (void)count;
    sscanf(getenv("FAULT"), "%31s %d %d", fault, &first, &last);
    driver = next;
    own.clCreateBuffer = allocate;
    own.clEnqueueWriteBuffer = upload;
    own.clEnqueueReadBuffer = download;
    own.clEnqueueNDRangeKernel = launch;
    own.clWaitForEvents = wait_for;
    *own_count = sizeof own / sizeof(void *);
    *dispatch = &own;
    return CL_SUCCESS;
}
