#include "passes.h"

#include <stdatomic.h>

#include "../parallel.h"

enum { BATCH_AXES = COALA_FFT_SIZES - 1, CACHE_LINE = 64 };
enum { MOST_GATHERED = 16, FEWEST_GATHERED = 4, GATHERED_BYTES = 1 << 20 };
/* A shorter line fits one set of the cache, and with a shorter step it spreads over all of them. */
enum { SHORTEST_LINE = 16, SHORTEST_STEP = 128 };

static int64_t lines_of(const struct coala_fft_pass *pass) {
    int64_t lines = 1;
    for (int i = 0; i < BATCH_AXES; i++)
        lines *= pass->batch[i].length;
    return lines;
}

static int64_t elements_of(const struct coala_fft_pass *pass, int side) {
    bool is_halved = pass->kind == (side ? COALA_REAL_TO_COMPLEX : COALA_COMPLEX_TO_REAL);
    return is_halved ? pass->line.length / 2 + 1 : pass->line.length;
}

static void consider_gathering(struct coala_fft_pass *pass) {
    const struct coala_fft_axis *line = &pass->line;
    if (line->length < SHORTEST_LINE ||
        (line->steps[0] < SHORTEST_STEP && line->steps[1] < SHORTEST_STEP))
        return;
    for (int side = 0; side < 2; side++) /* an odd number of the cache's lines */
        pass->pitches[side] =
            ((size_t)elements_of(pass, side) * pass->element_bytes[side] + CACHE_LINE - 1) /
                CACHE_LINE * CACHE_LINE |
            CACHE_LINE;
    int64_t fitting = GATHERED_BYTES / (line->length * (int64_t)pass->element_bytes[0]);
    int64_t lines = lines_of(pass) < MOST_GATHERED ? lines_of(pass) : MOST_GATHERED;
    if (fitting >= FEWEST_GATHERED)
        pass->gathered = fitting < lines ? fitting : lines;
}

static struct coala_fft_pass pass_along(const struct coala_task *task, int size, int from, int to) {
    static const int order[] = {COALA_FFT_INNER, COALA_FFT_N, COALA_FFT_M, COALA_FFT_L,
                                COALA_FFT_COUNT};
    enum coala_transform_kind kind = coala_kind_of(task->operation);
    struct coala_fft_pass pass = {.kind = size == COALA_FFT_N ? kind : COALA_COMPLEX_TO_COMPLEX,
                                  .arrays = {from, to}};
    for (int side = 0; side < 2; side++) {
        bool is_copy = pass.arrays[side] == COALA_FFT_COPY;
        int operand = is_copy ? 0 : pass.arrays[side];
        int64_t steps[COALA_FFT_SIZES];
        coala_transform_steps(task, operand, is_copy, steps);
        pass.element_bytes[side] = task->operands[operand].element_bytes;
        for (int i = 0, others = 0; i < COALA_FFT_SIZES; i++) {
            struct coala_fft_axis *axis = order[i] == size ? &pass.line : &pass.batch[others++];
            int64_t length = task->shape.sizes[order[i]];
            bool is_halved = order[i] == COALA_FFT_N && pass.kind != kind;
            axis->length = is_halved ? length / 2 + 1 : length;
            axis->steps[side] = (length > 1) * steps[order[i]] * (int64_t)pass.element_bytes[side];
        }
    }
    consider_gathering(&pass);
    return pass;
}

void coala_fft_list_passes(struct coala_fft_pass passes[COALA_MOST_FFT_PASSES + 1],
                           const struct coala_task *task) {
    int last = COALA_FFT_N + coala_rank_of(&task->shape) - 1, from = 0;
    bool is_to_real = coala_kind_of(task->operation) == COALA_COMPLEX_TO_REAL;
    int spectrum = !is_to_real ? 1 : task->shape.reads_output ? 0 : COALA_FFT_COPY;
    for (int i = COALA_FFT_N; i <= last; i++) {
        int to = i == last ? 1 : spectrum;
        *passes++ = pass_along(task, is_to_real ? last - i : i, from, to);
        from = to;
    }
    *passes = (struct coala_fft_pass){0};
}

struct job {
    const struct coala_fft_pass *pass;
    coala_fft_execute *execute;
    char *arrays[2], *buffers;
    _Atomic int64_t next_line;
    _Atomic size_t next_buffer;
};

/* Neighbouring lines share the cache's, so it goes across them first. */
__attribute__((always_inline)) static inline void copy_elements(const struct coala_fft_pass *pass,
                                                                int side, char *const *lines,
                                                                int64_t count, char *buffer,
                                                                size_t bytes) {
    const int64_t step = pass->line.steps[side], end = elements_of(pass, side) * step;
    const size_t pitch = pass->pitches[side];
    for (int64_t offset = 0; offset < end; offset += step, buffer += bytes)
        for (int64_t i = 0; i < count; i++) {
            char *near = buffer + (size_t)i * pitch, *far = lines[i] + offset;
            memcpy(side ? far : near, side ? near : far, bytes);
        }
}

__attribute__((always_inline)) static inline void
copy_lines(const struct job *job, int side, int64_t first, int64_t count, char *buffer) {
    const struct coala_fft_pass *pass = job->pass;
    char *lines[MOST_GATHERED];
    for (int64_t i = 0; i < count; i++) {
        lines[i] = job->arrays[side];
        for (int64_t axis = 0, rest = first + i; rest; rest /= pass->batch[axis++].length)
            lines[i] += rest % pass->batch[axis].length * pass->batch[axis].steps[side];
    }
    if (pass->element_bytes[side] == 16)
        copy_elements(pass, side, lines, count, buffer, 16);
    else if (pass->element_bytes[side] == 8)
        copy_elements(pass, side, lines, count, buffer, 8);
    else
        copy_elements(pass, side, lines, count, buffer, 4);
}

static void *take_lines(char *item) {
    struct job *job = (void *)item;
    const struct coala_fft_pass *pass = job->pass;
    const int64_t lines = lines_of(pass), most = pass->gathered;
    char *input = job->buffers + job->next_buffer++ * coala_fft_buffer_bytes(pass);
    char *output = input + (size_t)most * pass->pitches[0];
    for (int64_t first; (first = atomic_fetch_add(&job->next_line, most)) < lines;) {
        int64_t count = lines - first < most ? lines - first : most;
        copy_lines(job, 0, first, count, input);
        memset(input + (size_t)count * pass->pitches[0], 0,
               (size_t)(most - count) * pass->pitches[0]);
        job->execute(pass->native, input, output);
        copy_lines(job, 1, first, count, output);
    }
    return NULL;
}

void coala_fft_run_pass(const struct coala_fft_pass *pass, coala_fft_execute *execute,
                        char *const arrays[3], char *buffers) {
    struct job job = {.pass = pass,
                      .execute = execute,
                      .arrays = {arrays[pass->arrays[0]], arrays[pass->arrays[1]]},
                      .buffers = buffers};
    if (pass->gathered)
        coala_parallel(take_lines, (char *)&job, 0, coala_parallel_threads, NULL);
    else
        execute(pass->native, job.arrays[0], job.arrays[1]);
}
