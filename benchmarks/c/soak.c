/* soak SEED CALLS FORKS: mixed calls from 16 threads, each checked by plain loops.
 *
 * For each line of its input it runs a stage of so many calls, on new threads, with about so many
 * forks. It answers with a line of its state. benchmarks/soak.py is on the other side. */
#define _GNU_SOURCE
#include <complex.h>
#include <fftw3.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROW_MAJOR = 101, COLUMN_MAJOR, PLAIN = 111, TRANSPOSED, UPPER = 121, LOWER };
void cblas_dgemm(int, int, int, int, int, int, double, const double *, int, const double *, int,
                 double, double *, int);
void cblas_dgemv(int, int, int, int, double, const double *, int, const double *, int, double,
                 double *, int);
void cblas_dsyrk(int, int, int, int, int, double, const double *, int, double, double *, int);
void cblas_daxpy(int, double, const double *, int, double *, int);
double cblas_ddot(int, const double *, int, const double *, int);
void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
            const double *, const int *, const double *, const int *, const double *, double *,
            const int *);
void dgesv_(const int *, const int *, double *, const int *, int *, double *, const int *, int *);
void dposv_(const char *, const int *, const int *, double *, const int *, double *, const int *,
            int *, size_t);
void dsyevd_(const char *, const char *, const int *, double *, const int *, double *, double *,
             const int *, int *, const int *, int *, size_t, size_t);

enum {
    THREADS = 16,
    KEPT_SIDE = 370, /* just large enough for the pool */
    LONGEST_SIDE = 2048,
    PADDING = 77,
    REAL_LENGTHS = 40,
};

/* Below the floor; above it; enough for panels, residency and the pool; and for tiles. */
enum size { TINY, SMALL, LARGE, HUGE };

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (dprintf(2, "wrong result at soak.c:%d\n", __LINE__), _exit(99)))

static _Thread_local uint64_t state;
static _Thread_local int calls_made;
static _Atomic long calls, forks;
static int stage_calls, stage_forks;
static bool is_child;

static uint64_t next_bits(void) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

static int between(int least, int most) {
    return least + (int)(next_bits() % (uint64_t)(most - least + 1));
}

static bool one_in(int count) {
    return between(1, count) == 1;
}

/* Small whole numbers, so that every library's sums are exact. */
static void fill(double *values, int count) {
    uint64_t bits = 0;
    for (int i = 0; i < count; i++, bits >>= 4) {
        bits = i % 16 ? bits : next_bits();
        values[i] = (int)(bits & 15) - 8;
    }
}

struct matrix {
    double *at;
    int rows, columns, leading;
};

static struct matrix random_matrix(int rows, int columns, int padding) {
    int leading = rows + padding;
    size_t count = (size_t)leading * columns;
    double *at = one_in(4) ? calloc(count, sizeof *at) : malloc(count * sizeof *at);
    CHECK(at);
    for (int j = 0; j < columns; j++) {
        fill(at + j * leading, rows);
        for (int i = rows; i < leading; i++)
            at[j * leading + i] = PADDING;
    }
    return (struct matrix){at, rows, columns, leading};
}

static struct matrix padded_matrix(int rows, int columns) {
    return random_matrix(rows, columns, one_in(2) ? 0 : between(1, 3));
}

static void discard(struct matrix a) {
    for (int j = 0; j < a.columns; j++)
        for (int i = a.rows; i < a.leading; i++)
            CHECK(a.at[j * a.leading + i] == PADDING);
    free(a.at);
}

/* y = A x, or its transpose's. With a random x, this stands for all of A, in linear time. */
static void apply(struct matrix a, bool is_transposed, const double *x, double *y) {
    if (!is_transposed)
        memset(y, 0, a.rows * sizeof *y);
    for (int j = 0; j < a.columns; j++) {
        const double *column = a.at + j * a.leading;
        double sum = 0;
        for (int i = 0; is_transposed && i < a.rows; i++)
            sum += column[i] * x[i];
        for (int i = 0; !is_transposed && i < a.rows; i++)
            y[i] += column[i] * x[j];
        if (is_transposed)
            y[j] = sum;
    }
}

static void fill_weights(double *weights, int count) {
    for (int i = 0; i < count; i++)
        weights[i] = between(1, 1000);
}

static void gemm(enum size size) {
    static const int sides[][4] = {{1, 12, 1, 12},
                                   {33, 72, 33, 72},
                                   {370, 800, 1, 6},
                                   {LONGEST_SIDE - 99, LONGEST_SIDE, 1, 2}};
    const int *range = sides[size];
    int m = between(range[0], range[1]), n = between(range[0], range[1]);
    int k = between(range[2], range[3]);
    bool ta = one_in(2), tb = one_in(2);
    double alpha = between(1, 3), beta = between(-1, 1);
    struct matrix a = padded_matrix(ta ? k : m, ta ? m : k);
    struct matrix b = padded_matrix(tb ? n : k, tb ? k : n), c = padded_matrix(m, n);
    double x[LONGEST_SIDE], before[LONGEST_SIDE], bx[LONGEST_SIDE], abx[LONGEST_SIDE];
    fill_weights(x, n);
    apply(c, false, x, before);
    if (beta == 0)
        c.at[between(0, m - 1)] = NAN;
    int way = between(1, 3);
    if (way == 1)
        dgemm_(ta ? "T" : "N", tb ? "T" : "N", &m, &n, &k, &alpha, a.at, &a.leading, b.at,
               &b.leading, &beta, c.at, &c.leading);
    else if (way == 2)
        cblas_dgemm(COLUMN_MAJOR, PLAIN + ta, PLAIN + tb, m, n, k, alpha, a.at, a.leading, b.at,
                    b.leading, beta, c.at, c.leading);
    else
        cblas_dgemm(ROW_MAJOR, PLAIN + tb, PLAIN + ta, n, m, k, alpha, b.at, b.leading, a.at,
                    a.leading, beta, c.at, c.leading);
    calls_made++;
    apply(b, tb, x, bx);
    apply(a, ta, bx, abx);
    apply(c, false, x, bx);
    for (int i = 0; i < m; i++)
        CHECK(bx[i] == alpha * abx[i] + beta * before[i]);
    discard(a), discard(b), discard(c);
}

static void syrk(enum size size) {
    int n = size ? between(48, 80) : between(1, 12), k = size ? 40 : between(1, 12);
    bool is_lower = one_in(2);
    struct matrix a = padded_matrix(n, k), c = random_matrix(n, n, 0);
    double before[80 * 80];
    memcpy(before, c.at, n * n * sizeof *before);
    cblas_dsyrk(COLUMN_MAJOR, UPPER + is_lower, PLAIN, n, k, 1, a.at, a.leading, 1, c.at, n);
    calls_made++;
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) {
            double sum = before[j * n + i];
            for (int l = 0; (is_lower ? i >= j : i <= j) && l < k; l++)
                sum += a.at[l * a.leading + i] * a.at[l * a.leading + j];
            CHECK(c.at[j * n + i] == sum);
        }
    discard(a), discard(c);
}

static void gemv(struct matrix a) {
    bool is_transposed = one_in(2);
    double x[KEPT_SIDE], y[KEPT_SIDE], wanted[KEPT_SIDE];
    fill_weights(x, is_transposed ? a.rows : a.columns);
    cblas_dgemv(COLUMN_MAJOR, PLAIN + is_transposed, a.rows, a.columns, 1, a.at, a.leading, x, 1, 0,
                y, 1);
    calls_made++;
    apply(a, is_transposed, x, wanted);
    for (int i = 0; i < (is_transposed ? a.columns : a.rows); i++)
        CHECK(y[i] == wanted[i]);
}

static void vectors(enum size size) {
    int n = size == TINY ? between(1, 100) : size == SMALL ? 1000 * between(33, 40) : 700000;
    struct matrix x = random_matrix(n, 1, 1), y = random_matrix(n, 1, 1);
    double xx = 0, xy = 0;
    uint64_t digest = 0;
    for (int i = 0; i < n; i++) {
        xx += x.at[i] * x.at[i], xy += x.at[i] * y.at[i];
        digest += (uint64_t)(int)(y.at[i] + 2 * x.at[i]) * (2 * i + 1);
    }
    cblas_daxpy(n, 2, x.at, 1, y.at, 1);
    CHECK(cblas_ddot(n, x.at, 1, y.at, 1) == xy + 2 * xx);
    calls_made += 2;
    for (int i = 0; i < n; i++)
        digest -= (uint64_t)(int)y.at[i] * (2 * i + 1);
    CHECK(digest == 0);
    discard(x), discard(y);
}

/* Symmetric, and positive definite by its diagonal. */
static struct matrix definite_matrix(int n) {
    struct matrix a = padded_matrix(n, n);
    for (int j = 0; j < n; j++)
        for (int i = 0; i <= j; i++)
            a.at[j * a.leading + i] = i == j ? 9 * n + j : a.at[i * a.leading + j];
    return a;
}

static void solve(enum size size) {
    int n = size == TINY ? between(1, 8) : size == SMALL ? between(40, 90) : 190;
    struct matrix a = definite_matrix(n);
    double x[190], b[190];
    int pivots[190], one = 1, info = -1;
    bool is_singular = one_in(20);
    fill(x, n);
    apply(a, false, x, b);
    if (is_singular)
        memset(a.at + (n - 1) * a.leading, 0, n * sizeof *a.at);
    if (one_in(2))
        dgesv_(&n, &one, a.at, &a.leading, pivots, b, &n, &info);
    else
        dposv_("U", &n, &one, a.at, &a.leading, b, &n, &info, 1);
    calls_made++;
    CHECK(info == (is_singular ? n : 0));
    for (int i = 0; i < n && !is_singular; i++)
        CHECK(fabs(b[i] - x[i]) < 1e-10);
    discard(a);
}

/* A x = V diag(w) V' x. */
static void eigenvectors(enum size size) {
    int n = size ? between(33, 48) : between(1, 6);
    struct matrix a = definite_matrix(n);
    double x[48], wanted[48], values[48], y[48], work[6000];
    int integers[250], room = 6000, integer_room = 250, info = -1;
    fill_weights(x, n);
    apply(a, false, x, wanted);
    dsyevd_("V", "L", &n, a.at, &a.leading, values, work, &room, integers, &integer_room, &info, 1,
            1);
    calls_made++;
    CHECK(info == 0);
    apply(a, true, x, y);
    for (int i = 0; i < n; i++)
        y[i] *= values[i];
    apply(a, false, y, x);
    for (int i = 0; i < n; i++)
        CHECK(fabs(x[i] - wanted[i]) < 1e-5);
    discard(a);
}

/* All threads share the plans. For a spectrum X of x, and z^n = -1, the sum of z^k X[k] is that of
 * 2 x[j] / (1 - z w^j). These are the weights of the two sums. */
static struct transform {
    int count, n;
    fftw_plan forward, backward;
    double complex *of_signal, *of_spectrum;
} complex_transforms[LARGE + 1], real_transforms[1 + REAL_LENGTHS];

static struct transform planned(int count, int n, bool is_real) {
    struct transform made = {count, n, NULL, NULL, fftw_alloc_complex(n), fftw_alloc_complex(n)};
    double complex *in = fftw_alloc_complex(count * n), *out = fftw_alloc_complex(count * n);
    unsigned flags = FFTW_ESTIMATE | FFTW_UNALIGNED;
    made.forward = is_real ? fftw_plan_dft_r2c_1d(n, (double *)in, out, flags)
                           : fftw_plan_many_dft(1, &n, count, in, NULL, 1, n, out, NULL, 1, n,
                                                FFTW_FORWARD, flags);
    made.backward = is_real ? fftw_plan_dft_c2r_1d(n, out, (double *)in, flags) : NULL;
    fftw_free(in), fftw_free(out);
    long odd = 2 * between(0, n - 1) + 1;
    for (long i = 0; i < n; i++) {
        made.of_signal[i] = 2 / (1 - cexp(I * M_PI * (double)(odd - 2 * i) / n));
        made.of_spectrum[i] = cexp(I * M_PI * (double)(odd * i % (2 * n)) / n);
    }
    return made;
}

static void plan_transforms(void) {
    complex_transforms[TINY] = planned(1, 16, false);
    complex_transforms[SMALL] = planned(1, 4096, false);
    complex_transforms[LARGE] = planned(20, 4096, false);
    real_transforms[0] = planned(1, 30, true);
    for (int i = 1; i <= REAL_LENGTHS; i++) /* with both directions, more than the runtime keeps */
        real_transforms[i] = planned(1, 64 * (110 + i), true);
}

static void complex_transform(enum size size) {
    const struct transform *plan = &complex_transforms[size];
    int n = plan->n;
    struct matrix in = random_matrix(2 * n, plan->count, 0);
    struct matrix out = random_matrix(2 * n, plan->count, 0);
    double complex *signal = (double complex *)in.at, *spectrum = (double complex *)out.at;
    fftw_execute_dft(plan->forward, signal, spectrum);
    calls_made++;
    for (int first = 0; first < n * plan->count; first += n) {
        double complex error = 0;
        for (int i = 0; i < n; i++)
            error +=
                signal[first + i] * plan->of_signal[i] - spectrum[first + i] * plan->of_spectrum[i];
        CHECK(cabs(error) < 1e-8 * n);
    }
    discard(in), discard(out);
}

static void real_transform(enum size size) {
    const struct transform *plan = &real_transforms[size ? between(1, REAL_LENGTHS) : 0];
    int n = plan->n;
    struct matrix in = random_matrix(n, 1, 1), out = random_matrix(n + 2, 1, 1);
    struct matrix back = random_matrix(n, 1, 1);
    double complex *spectrum = (double complex *)out.at, error = 0;
    fftw_execute_dft_r2c(plan->forward, in.at, spectrum);
    for (int i = 0; i < n; i++)
        error += in.at[i] * plan->of_signal[i] -
                 (i <= n / 2 ? spectrum[i] : conj(spectrum[n - i])) * plan->of_spectrum[i];
    CHECK(cabs(error) < 1e-8 * n);
    fftw_execute_dft_c2r(plan->backward, spectrum, back.at);
    calls_made += 2;
    for (int i = 0; i < n; i++)
        CHECK(fabs(back.at[i] - n * in.at[i]) < 1e-10 * n);
    discard(in), discard(out), discard(back);
}

static void work(int count);

/* Only the first product's result is never read, so the compiler leaves it on the device. A child
 * that is forked in between needs it too. */
static void chain(bool has_fork) {
    enum { M = 2048, N = 66, K = 4 };
    double *a = malloc(sizeof *a * M * K), *b = malloc(sizeof *b * K * N);
    double *c = malloc(sizeof *c * M * N), *d = malloc(sizeof *d * N * K);
    double *e = malloc(sizeof *e * M * K);
    double x[K], dx[N], bdx[K], wanted[M], got[M];
    CHECK(a && b && c && d && e);
    fill(a, M * K), fill(b, K * N), fill(d, N * K), fill_weights(x, K);
    apply((struct matrix){d, N, K, N}, false, x, dx);
    apply((struct matrix){b, K, N, K}, false, dx, bdx);
    apply((struct matrix){a, M, K, M}, false, bdx, wanted);
    cblas_dgemm(COLUMN_MAJOR, PLAIN, PLAIN, M, N, K, 1, a, M, b, K, 0, c, M);
    if (one_in(3))
        fill(a, M * K);
    pid_t child = has_fork ? fork() : 1;
    CHECK(child >= 0);
    cblas_dgemm(COLUMN_MAJOR, PLAIN, PLAIN, M, K, N, 1, c, M, d, N, 0, e, M);
    calls_made += 2;
    apply((struct matrix){e, M, K, M}, false, x, got);
    for (int i = 0; i < M; i++)
        CHECK(got[i] == wanted[i]);
    free(a), free(b), free(c), free(d), free(e);
    if (child == 0) {
        is_child = true;
        work(60);
        one_in(2) ? exit(0) : _exit(0);
    }
    int status = 0;
    CHECK(!has_fork || waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        dprintf(2, "a child was killed by SIG%s\n", sigabbrev_np(WTERMSIG(status)));
    CHECK(status == 0);
    forks += has_fork;
}

/* It stays the same for a while, so it stays on the device. */
static struct matrix use_again(struct matrix kept) {
    for (int i = between(1, 8); i > 0; i--)
        gemv(kept);
    if (one_in(4))
        kept.at[between(0, KEPT_SIDE * KEPT_SIDE - 1)] += 1;
    if (!one_in(10))
        return kept;
    discard(kept);
    return random_matrix(KEPT_SIDE, KEPT_SIDE, 0);
}

static void work(int count) {
    struct matrix kept = random_matrix(KEPT_SIDE, KEPT_SIDE, 0);
    for (int end = calls_made + count; calls_made < end;) {
        enum size size = !one_in(16) ? TINY : !one_in(16) ? SMALL : LARGE;
        int kind = between(0, 9);
        if (!is_child && between(1, stage_calls) <= stage_forks)
            chain(true);
        else if (kind <= 2)
            gemm(size == LARGE && one_in(32) ? HUGE : size);
        else if (kind == 3 && size == TINY) {
            struct matrix a = padded_matrix(between(1, 20), between(1, 20));
            gemv(a);
            discard(a);
        } else if (kind == 3 && one_in(2))
            kept = use_again(kept);
        else if (kind == 3)
            chain(false);
        else if (kind == 4)
            vectors(size);
        else if (kind == 5)
            syrk(size);
        else if (kind == 6)
            solve(size);
        else if (kind == 7)
            eigenvectors(size);
        else if (kind == 8)
            complex_transform(size);
        else
            real_transform(size);
    }
    discard(kept);
}

static void *run_thread(void *seed) {
    state = (uintptr_t)seed;
    work((stage_calls + THREADS - 1) / THREADS);
    calls += calls_made;
    return NULL;
}

int main(int count, char **arguments) {
    CHECK(count == 4);
    state = strtoull(arguments[1], NULL, 10);
    stage_calls = atoi(arguments[2]), stage_forks = atoi(arguments[3]);
    plan_transforms();
    for (char line; read(0, &line, 1) == 1;) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            CHECK(pthread_create(&threads[i], NULL, run_thread, (void *)next_bits()) == 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        dprintf(1, "%d %ld %ld %zu\n", getpid(), calls, forks, mallinfo2().uordblks);
    }
}
