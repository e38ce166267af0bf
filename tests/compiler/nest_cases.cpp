// Nests as people write them. A comment on a nest's first line says what is to become of it:
// "runs OPERATION" on a library, "declined: REASON" at run time, or "missed: REASON" by the pass.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#define CASE extern "C" __attribute__((noinline)) void

constexpr int N = 140;
static double A[N][N], B[N][N], C[N][N];
static float F[N * N], G[N * N];
static double *a = A[0], *b = B[0], *c = C[0];
static volatile int opaque = 0;
static double kept;

struct Matrix {
    int rows, columns;
    std::vector<double> data;
    Matrix(int rows, int columns, const double *from)
        : rows(rows), columns(columns), data(from, from + rows * columns) {
    }
    double &operator()(int i, int j) {
        return data[i * columns + j];
    }
    double operator()(int i, int j) const {
        return data[i * columns + j];
    }
    int width() const {
        return columns;
    }
};

CASE global_arrays(int) {
    for (int i = 0; i < N; i++) // runs dgemm
        for (int j = 0; j < N; j++)
            for (int k = 0; k < N; k++)
                C[i][j] += 2.0 * A[i][k] * B[k][j];
}

CASE accessors_that_may_throw(int n) {
    std::string has_destructor(static_cast<size_t>(n), 'x');
    const Matrix left(n, n - 3, a), right(n - 3, 9, b);
    Matrix result(n, 9, c);
    for (int i = 0; i < left.rows; i++) // runs dgemm
        for (int j = 0; j < right.width(); j++) {
            result(i, j) = 0;
            for (int k = 0; k < left.width(); k++)
                result(i, j) += left(i, k) * right(k, j);
        }
    std::copy(result.data.begin(), result.data.end(), c);
}

CASE vectors(int n) {
    std::vector<double> x(b, b + n), y(static_cast<size_t>(n));
    for (size_t i = 0; i < y.size(); i++) // runs dgemv
        for (size_t j = 0; j < x.size(); j++)
            y[i] -= a[i * x.size() + j] * x[j] / 4;
    std::copy(y.begin(), y.end(), c);
}

CASE moving_pointers(int n) {
    const double *row = a;
    for (double *y = c, *end = c + n; y < end; y++) { // runs dgemv
        double sum = 0;
        for (const double *x = b; x != b + n;)
            sum += *row++ * *x++;
        *y = sum;
    }
}

static void with_options(bool is_a_turned, bool is_b_turned, int n) {
    for (int i = 0; i < n; i++) // runs dgemm
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++) {
                double left = is_a_turned ? A[k][i] : A[i][k];
                if (is_b_turned)
                    C[i][j] += left * B[j][k];
                else
                    C[i][j] += left * B[k][j];
            }
}

CASE options(int n) {
    for (int i = 0; i < 4; i++)
        with_options(i & 1, (i + opaque) & 2, n);
}

CASE from_one_in_twos(int n) {
    for (int j = 1; j <= n; j += 2) // runs dgemm
        for (int k = 1; k <= n; k++)
            for (int i = 1; i <= n; i++)
                c[i - 1 + (j - 1) * N] += a[i - 1 + (k - 1) * N] * b[k - 1 + (j - 1) * N];
}

CASE in_blocks(int n) {
    for (int first = 0; first < n; first += 48)
        for (int block = 0; block < n; block += 48) {
            int end = std::min(first + 48, n), block_end = std::min(block + 48, n);
            for (int i = first; i < end; i++) // runs dgemm
                for (int k = block; k < block_end; k++)
                    for (int j = 0; j < n; j++)
                        C[i][j] += A[i][k] * B[k][j];
        }
}

CASE trailing_update(int n) {
    for (int i = 20; i < n; i++) // runs dgemm
        for (int j = 20; j < n; j++)
            for (int k = 0; k < 20; k++)
                C[i][j] -= C[i][k] * C[k][j];
}

CASE over_time(int n) {
    for (int t = 0; t < 3; t++) {
        for (int i = 0; i < n; i++) // runs dgemv
            for (int j = 0; j < n; j++)
                C[0][i] += A[i][j] * B[t][j];
        kept += C[0][t];
    }
}

CASE cleared_row_by_row(int n) {
    for (int i = 0; i < n; i++) { // runs dgemm
        std::memset(C[i], 0, sizeof(double) * static_cast<size_t>(n));
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++)
                C[i][j] += A[i][k] * B[k][j];
    }
}

static inline void add_to(int i, int j, double value) {
    C[i][j] += value;
}

CASE through_a_setter(int n) {
    for (int i = 0; i < n; i++) // runs dgemm
        for (int j = 0; j < n; j++) {
            double sum = 0;
            for (int k = 0; k < n; k++)
                sum += A[i][k] * B[k][j];
            add_to(i, j, sum);
        }
}

CASE floats_with_a_double_factor(int n) {
    for (int i = 0; i < n; i++) { // runs sgemv
        float sum = 0;
        for (int j = 0; j < n; j++)
            sum += F[i * n + j] * G[j];
        G[N + i] = 0.5 * sum;
    }
    std::copy_n(G, N * N, c);
}

// Scaled last, the sum would overflow.
CASE scales_before_it_squares(int n) {
    float large = 0x1p63f + static_cast<float>(opaque);
    std::transform(F, F + N * N, F, [=](float each) { return each * large; });
    for (int i = 0; i < n; i++) // declined: extreme size
        for (int j = 0; j < n; j++)
            G[i] += (F[i * n + j] / large) * (F[j] / large);
    std::copy_n(G, N * N, c);
}

CASE one_column_too_many(int n) {
    for (int i = 20; i < n; i++) // declined: overlaps an input
        for (int j = 19; j < n; j++)
            for (int k = 0; k < 20; k++)
                C[i][j] -= C[i][k] * B[k][j];
}

CASE factor_in_the_output(int n) {
    for (int i = 0; i < n; i++) // declined: overlaps a value that it reads
        for (int j = 0; j < n; j++)
            c[i] += c[1] * A[i][j] * B[0][j] / 1024;
}

CASE every_other_element(int n) {
    for (int i = 0; i < n / 2; i++) // declined: strides
        for (int j = 0; j < n / 2; j++)
            for (int k = 0; k < n / 2; k++)
                C[i][j] += A[2 * i][2 * k] * B[k][j];
}

// The first call is a product. In the second the index wraps round, and the runtime is not asked.
static void wrapping(int first, int n) {
    for (int i = 0; i < n; i++) // runs dgemv
        for (int j = 0; j < n; j++)
            c[i] += A[i][j] * b[static_cast<uint8_t>(first + j)];
}

CASE wraps(int n) {
    wrapping(256 - n, n);
    wrapping(257 - n + opaque, n);
}

// With no rows, nothing else may be read or divided.
static void guarded(int rows, const int *columns, int parts) {
    for (int i = 0; i < rows; i++) // runs dgemv
        for (int j = 0; j < *columns / parts; j++)
            c[i] += A[i][j] * b[j];
}

CASE empty(int n) {
    guarded(opaque, nullptr, opaque);
    guarded(n, &n, 1 + opaque);
}

static void reads_its_stride_late(int n, int length, const int *stride) {
    for (int i = 0, first = 0; i < n; i++) // missed: read later
        if (first < length) {
            int step = *stride;
            for (int j = 0; j < n; j++)
                c[i] += a[first + j] * b[j];
            first += step;
        }
}

CASE has_no_stride(int n) {
    reads_its_stride_late(n, opaque, nullptr);
}

CASE triangle_by_condition(int n) {
    for (int i = 0; i < n; i++) // missed: depends on a condition
        for (int j = 0; j < n; j++)
            if (j <= i)
                for (int k = 0; k < n; k++)
                    C[i][j] += A[i][k] * A[j][k];
}

__attribute__((weak)) double replaceable(int i) {
    return b[i];
}

CASE calls_a_weak_accessor(int n) {
    for (int i = 0; i < n; i++) // missed: could replace
        for (int j = 0; j < n; j++)
            c[i] += A[i][j] * replaceable(j);
}

struct View {
    const double *start;
    long rows, columns;
};

__attribute__((weak)) double element(View view, int i, int j) {
    return view.start[i * view.columns + j];
}

CASE passes_a_view(int n) {
    for (int i = 0; i < n; i++) // missed: a structure by value
        for (int j = 0; j < n; j++)
            c[i] += element({a, N, N}, i, j) * b[j];
}

CASE skips_the_diagonal(int n) {
    for (int i = 0; i < n; i++) // missed: depends on a condition
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++)
                if (k != i)
                    C[i][j] += A[i][k] * B[k][j];
}

CASE keeps_its_counter(int n) {
    int i;
    for (i = 0; i < n; i++) // missed: used after it
        for (int j = 0; j < n; j++)
            c[i] += A[i][j] * b[j];
    kept = i;
}

CASE counts(int n) {
    static long count;
    for (int i = 0; i < n; i++) // missed: also writes an integer
        for (int j = 0; j < n; j++)
            c[i] += A[i][j] * b[j], count++;
    kept = static_cast<double>(count);
}

CASE compensates(int n) {
    for (int i = 0; i < n; i++) { // missed: does more to an element
        double sum = 0, error = 0;
        for (int j = 0; j < n; j++) {
            double term = A[i][j] * b[j] - error, next = sum + term;
            error = next - sum - term;
            sum = next;
        }
        c[i] = sum;
    }
}

CASE sums_in_double(int n) {
    for (int i = 0; i < n; i++) { // missed: mixes float with double
        double sum = 0;
        for (int j = 0; j < n; j++)
            sum += F[i * n + j] * G[j];
        G[N + i] = sum;
    }
}

CASE forgets_to_clear(int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) { // missed: carried from one element to the next
        for (int j = 0; j < n; j++)
            sum += A[i][j] * b[j];
        c[i] = sum;
    }
}

CASE rows_by_pointer(int n) {
    double *rows[N];
    for (int i = 0; i < n; i++)
        rows[i] = A[n - 1 - i];
    for (int i = 0; i < n; i++) // missed: reached through pointers
        for (int j = 0; j < n; j++)
            c[i] += rows[i][j] * b[j];
}

CASE triangular_input(int n) {
    for (int i = 0; i < n; i++) // missed: length changes
        for (int j = 0; j <= i; j++)
            c[i] += A[i][j] * b[j];
}

CASE small(int) {
    for (int i = 0; i < 4; i++) // missed: too small
        for (int j = 0; j < 4; j++)
            for (int k = 0; k < 4; k++)
                C[i][j] += A[i][k] * B[k][j];
}

CASE no_sum(int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            C[i][j] += A[i][j] * B[i][j];
}

int main() {
    for (auto each : {global_arrays,
                      through_a_setter,
                      floats_with_a_double_factor,
                      scales_before_it_squares,
                      has_no_stride,
                      triangle_by_condition,
                      calls_a_weak_accessor,
                      passes_a_view,
                      accessors_that_may_throw,
                      vectors,
                      moving_pointers,
                      options,
                      from_one_in_twos,
                      in_blocks,
                      trailing_update,
                      over_time,
                      cleared_row_by_row,
                      one_column_too_many,
                      factor_in_the_output,
                      every_other_element,
                      wraps,
                      empty,
                      skips_the_diagonal,
                      keeps_its_counter,
                      counts,
                      compensates,
                      sums_in_double,
                      forgets_to_clear,
                      rows_by_pointer,
                      triangular_input,
                      small,
                      no_sum}) {
        for (double *matrix : {a, b, c})
            std::generate_n(matrix, N * N, [] { return std::rand() % 7 - 3; });
        std::copy_n(a, N * N, F);
        std::copy_n(b, N * N, G);
        each(N - 3 + opaque);
        double weighed = kept;
        for (int i = 0; i < N * N; i++)
            weighed += c[i] * (i % 1009 + 1);
        std::printf("%a\n", weighed);
    }
}
