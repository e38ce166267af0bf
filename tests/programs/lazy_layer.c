/* An OpenCL layer that gives a program's source in place of its binary, and takes it back as such.
 *
 * CLBlast asks for the binary of each program that it builds, to use it in other contexts. To
 * answer, PoCL would compile all of the program's kernels. Unasked, it compiles those that run. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "layer.h"

static struct _cl_icd_dispatch own;
static const struct _cl_icd_dispatch *driver;

/* Its contexts have one device each. */
static cl_int describe(cl_program program, cl_program_info what, size_t room, void *value,
                       size_t *bytes) {
    if (what != CL_PROGRAM_BINARY_SIZES && what != CL_PROGRAM_BINARIES)
        return driver->clGetProgramInfo(program, what, room, value, bytes);
    if (bytes)
        *bytes = sizeof(size_t);
    if (!value)
        return CL_SUCCESS;
    return what == CL_PROGRAM_BINARY_SIZES
               ? driver->clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, value)
               : driver->clGetProgramInfo(program, CL_PROGRAM_SOURCE, SIZE_MAX, *(char **)value,
                                          NULL);
}

static cl_program restore(cl_context context, cl_uint count, const cl_device_id *devices,
                          const size_t *lengths, const unsigned char **binaries, cl_int *statuses,
                          cl_int *status) {
    (void)count, (void)devices, (void)lengths;
    if (statuses)
        *statuses = CL_SUCCESS;
    return driver->clCreateProgramWithSource(context, 1, (const char **)binaries, NULL, status);
}

cl_int clInitLayer(cl_uint count, const struct _cl_icd_dispatch *next, cl_uint *own_count,
                   const struct _cl_icd_dispatch **dispatch) {
    (void)count;
    driver = next;
    own.clGetProgramInfo = describe;
    own.clCreateProgramWithBinary = restore;
    *own_count = sizeof own / sizeof(void *);
    *dispatch = &own;
    return CL_SUCCESS;
}
