#include "stack.h"

#include <pthread.h>
#include <stdint.h>

const char coala_short_stack[] = "its thread has too little stack for a library";

struct bounds {
    uintptr_t low, high;
};

__attribute__((cold, noinline)) static struct bounds find_bounds(void) {
    pthread_attr_t attributes;
    void *start;
    size_t bytes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return (struct bounds){1, 1};
    pthread_attr_getstack(&attributes, &start, &bytes);
    pthread_attr_destroy(&attributes);
    return (struct bounds){(uintptr_t)start, (uintptr_t)start + bytes};
}

bool coala_has_stack(size_t bytes) {
    static _Thread_local struct bounds own;
    if (!own.high)
        own = find_bounds();
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here < own.high && here > own.low + bytes;
}
