/* Fork handlers that are older than the pool's, and replace a matrix of the pool's. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blas.h"

enum { N = 400 };

static double *a;

static void replace(void) {
    free(a);
    a = calloc(N * N, sizeof *a);
}

static void use(double value) {
    const int n = N, two = 2;
    const double one = 1, zero = 0;
    double b[2 * N] = {1}, c[2 * N];
    replace();
    a[7] = value;
    dgemm_("N", "N", &n, &two, &n, &one, a, &n, b, &n, &zero, c, &n);
    CHECK(c[7] == value);
}

static void register_handler(int argc, char **argv) {
    void (*handlers[3])(void) = {0};
    handlers[atoi(argv[argc - 1])] = replace;
    pthread_atfork(handlers[0], handlers[1], handlers[2]);
}

__attribute__((section(".preinit_array"), used)) static void *first_of_all = register_handler;

int main(void) {
    use(1);
    int status = 0, child = fork();
    use(child ? 2 : 3);
    CHECK(!child || wait(&status) == child);
    return status != 0;
}
