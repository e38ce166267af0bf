/* A product and a solve on a stack of so many KiB: a thread's, or with "coroutine" one of those. */
#include <pthread.h>
#include <ucontext.h>

#include "blas.h"

void dgesv_(const int *, const int *, double *, const int *, int *, double *, const int *, int *);

static void work(void) {
    enum { N = 400 };
    static int pivots[N];
    static double x[N];
    checked_product(100);
    double *a = random_matrix(N, N);
    for (int i = 0; i < N * N; i++)
        x[i % N] += a[i];
    int info;
    dgesv_(&(int){N}, &(int){1}, a, &(int){N}, pivots, x, &(int){N}, &info);
    for (int i = 0; i < N; i++)
        CHECK(info == 0 && fabs(x[i] - 1) < 1e-8);
}

static void *work_on_thread(void *unused) {
    work();
    return unused;
}

int main(int count, char **words) {
    size_t bytes = (size_t)atoi(words[1]) << 10;
    if (count > 2) {
        static ucontext_t own, other;
        getcontext(&other);
        other.uc_stack = (stack_t){.ss_sp = malloc(bytes), .ss_size = bytes};
        other.uc_link = &own;
        makecontext(&other, work, 0);
        return swapcontext(&own, &other);
    }
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, bytes) == 0);
    CHECK(pthread_create(&thread, &attributes, work_on_thread, NULL) == 0);
    return pthread_join(thread, NULL);
}
