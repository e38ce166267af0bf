/* products N...: a checked product of each size. "pause" waits for a moment instead. At the end it
 * prints which of COALA's libraries have been loaded. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "blas.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "pause") == 0)
            usleep(100000);
        else
            checked_product(atoi(argv[i]));
    const char *libraries[] = {"libOpenCL.so.1", "libcuda.so.1", "libscipy_openblas.so"};
    for (int i = 0; i < 3; i++)
        if (dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD))
            puts(libraries[i]);
    return 0;
}
