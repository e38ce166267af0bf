/* What OpenCL's loader asks of every layer. */
#include <CL/cl_layer.h>

cl_int clGetLayerInfo(cl_layer_info what, size_t room, void *value, size_t *bytes) {
    if (what != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    if (value && room >= sizeof(cl_layer_api_version))
        *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (bytes)
        *bytes = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}
