/* The triangle of numpy.linalg.qr, for coala/_triangles.py. One core copies far more slowly than
 * a bus, so a large one is shared among threads. */
#include <string.h>

#include "core.h"
#include "machine.h"
#include "operand.h"
#include "original.h"
#include "parallel.h"

enum { BAND_ROWS = 64, BYTES_FOR_A_THREAD = 16 << 20, MOST_THREADS = 8 };

struct triangle {
    char *to;
    const char *from;
    size_t rows, row_bytes, element_bytes;
    _Atomic size_t next_row;
};

static void *copy_bands(char *item) {
    struct triangle *job = (struct triangle *)item;
    for (size_t end; (end = job->next_row += BAND_ROWS) - BAND_ROWS < job->rows;)
        for (size_t row = end - BAND_ROWS; row < coala_least(end, job->rows); row++) {
            size_t start = row * job->row_bytes;
            size_t below = coala_least(row * job->element_bytes, job->row_bytes);
            memset(job->to + start, 0, below);
            memcpy(job->to + start + below, job->from + start + below, job->row_bytes - below);
        }
    return NULL;
}

static size_t threads_allowed(void) {
    const struct coala_blas *blas = coala_numpy_blas();
    size_t limit = (size_t)coala_thread_limit();
    return blas && blas->obeys_limit ? coala_least(limit, (size_t)blas->count_threads()) : limit;
}

/* Both matrices are packed by rows. What lies below the diagonal becomes zero. */
COALA_EXPORT void coala_upper_triangle(char *to, const char *from, size_t rows, size_t columns,
                                       size_t element_bytes) {
    struct triangle job = {to, from, rows, columns * element_bytes, element_bytes, 0};
    size_t wanted = coala_least(rows * job.row_bytes / BYTES_FOR_A_THREAD, MOST_THREADS);
    coala_parallel_threads = wanted > 1 ? (int)coala_least(wanted, threads_allowed()) : 1;
    coala_parallel(copy_bands, (char *)&job, 0, coala_parallel_threads, NULL);
}
