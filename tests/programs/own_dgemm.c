/* A library of the program's own, with a dgemm_ that is something else. */
#include <stdio.h>

void dgemm_(void) {
    puts("own dgemm");
}
