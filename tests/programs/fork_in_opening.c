/* fork_in_opening product|transform brief|stuck: forks while another thread's first call is opening
 * a library. That goes on once the fork has had time to begin, or only after it. Link with
 * -rdynamic. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fftw3.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blas.h"

enum { POINTS = 1 << 14 };

static pthread_barrier_t meeting;
static bool is_stuck, is_transform;
static _Thread_local bool will_linger;
static fftw_plan plan;

void *dlopen(const char *path, int flags) {
    __typeof__(dlopen) *real = dlsym(RTLD_NEXT, "dlopen");
    if (!will_linger || flags & RTLD_NOLOAD)
        return real(path, flags);
    will_linger = false;
    pthread_barrier_wait(&meeting);
    is_stuck ? pthread_barrier_wait(&meeting) : usleep(300000);
    void *handle = real(path, flags);
    usleep(300000); /* for the library's threads to fall asleep */
    return handle;
}

/* One coefficient is the sum of all points, and another their alternating sum. */
static void checked_transform(void) {
    double *values = random_matrix(2, POINTS), sums[2] = {0};
    fftw_complex *x = fftw_alloc_complex(POINTS), *y = fftw_alloc_complex(POINTS);
    memcpy(x, values, sizeof *x * POINTS);
    fftw_execute_dft(plan, x, y);
    for (int i = 0; i < POINTS; i++)
        sums[i % 2] += values[2 * i];
    CHECK(fabs(y[0][0] - sums[0] - sums[1]) + fabs(y[POINTS / 2][0] - sums[0] + sums[1]) < 1e-6);
}

static void call(void) {
    is_transform ? checked_transform() : checked_product(300);
}

static void *call_and_linger(void *unused) {
    will_linger = true;
    call();
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    is_transform = strcmp(argv[1], "transform") == 0;
    is_stuck = strcmp(argv[2], "stuck") == 0;
    plan = fftw_plan_dft_1d(POINTS, fftw_alloc_complex(POINTS), fftw_alloc_complex(POINTS),
                            FFTW_FORWARD, FFTW_ESTIMATE);
    pthread_t thread;
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_create(&thread, NULL, call_and_linger, NULL);
    alarm(60);
    pthread_barrier_wait(&meeting);
    if (fork() == 0) {
        alarm(30);
        call();
        exit(0); /* which runs the libraries' destructors */
    }
    if (is_stuck)
        pthread_barrier_wait(&meeting);
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    pthread_join(thread, NULL);
    call();
}
