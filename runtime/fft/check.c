/* The signal is a chirp along each length. Its spectrum has a closed form and is flat, so that
 * every element of both counts as much as any other. A real transform gets the chirp's real part.
 */
#include "check.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "../mover.h"
#include "../pipeline.h"
#include "../scratch.h"

enum domain { SIGNAL, SPECTRUM };

/* How far an element may be off, in units of the last place of a usual one. */
enum { TOLERANCE = 128 };

struct check {
    const struct coala_fft_plan *plan;
    struct coala_task task;
    double complex *factors[2][COALA_FFT_SIZES]; /* by domain, size and position */
    char *numbers;                               /* either operand, on the host */
    struct coala_buffer *buffers[3];             /* the operands', and for work */
};

static double complex turn(int64_t part, int64_t whole) {
    double angle = 2 * M_PI * remainder((double)(part % whole) / (double)whole, 1);
    return __builtin_complex(cos(angle), sin(angle));
}

/* The shift makes it periodic, and differ from its mirror image. */
static double complex chirp(enum domain domain, int64_t position, int64_t length) {
    int64_t shift = 2 + length % 2, offset = shift - 2 * position;
    return domain == SIGNAL ? turn(position * (position + shift), 2 * length)
                            : turn(length - offset * offset, 8 * length);
}

static bool list_factors(struct check *check, enum domain domain, int size) {
    int64_t length = check->task.shape.sizes[size];
    double complex *factors = malloc((size_t)length * sizeof *factors);
    /* Each transform of a batch has a phase of its own. */
    for (int64_t i = 0; factors && i < length; i++)
        factors[i] =
            size <= COALA_FFT_L ? chirp(domain, i, length) : turn((i + 1) * 123457 * size, 1000003);
    return (check->factors[domain][size] = factors) != NULL;
}

static double complex factor_of_row(const struct check *check, enum domain domain, int64_t row,
                                    bool is_mirrored) {
    double complex factor = 1;
    for (int size = COALA_FFT_M; size <= COALA_FFT_COUNT; size++) {
        int64_t length = check->task.shape.sizes[size], position = row % length;
        bool turns = is_mirrored && size != COALA_FFT_COUNT && position;
        factor *= check->factors[domain][size][turns ? length - position : position];
        row /= length;
    }
    return factor;
}

/* Writes a number to the host's copy, or returns whether that is close to it. */
static bool visit_number(const struct check *check, size_t index, double value, double gain,
                         bool writes) {
    bool is_single = check->task.operation->real_bytes == 4;
    float *single = (float *)check->numbers + index;
    double *twice = (double *)check->numbers + (is_single ? 0 : index);
    if (writes && is_single)
        *single = (float)value;
    else if (writes)
        *twice = value;
    return fabs((is_single ? *single : *twice) - value * gain) <=
           TOLERANCE * gain * (is_single ? FLT_EPSILON : DBL_EPSILON);
}

static bool visit(const struct check *check, enum domain domain, double gain, bool writes) {
    const int64_t *sizes = check->task.shape.sizes, n = sizes[COALA_FFT_N];
    double complex *const *factors = check->factors[domain];
    bool is_real = !coala_is_complex(check->task.operation), is_right = true;
    bool is_halved = is_real && domain == SPECTRUM;
    int64_t rows = sizes[COALA_FFT_M] * sizes[COALA_FFT_L] * sizes[COALA_FFT_COUNT];
    size_t index = 0;
    for (int64_t row = 0; row < rows && is_right; row++) {
        double complex own = factor_of_row(check, domain, row, false);
        double complex mirror = factor_of_row(check, domain, row, true);
        for (int64_t j = 0; j < (is_halved ? n / 2 + 1 : n); j++)
            for (int64_t i = 0; i < sizes[COALA_FFT_INNER]; i++) {
                double complex phase = factors[COALA_FFT_INNER][i];
                double complex value = own * factors[COALA_FFT_N][j] * phase;
                if (is_halved)
                    value =
                        (value + conj(mirror * factors[COALA_FFT_N][j ? n - j : 0] * phase)) / 2;
                is_right &= visit_number(check, index++, creal(value), gain, writes);
                if (!is_real || is_halved)
                    is_right &= visit_number(check, index++, cimag(value), gain, writes);
            }
    }
    return is_right;
}

static bool has_worked(struct coala_device *device, const char *problem) {
    if (problem)
        coala_device_note(device, problem);
    return !problem;
}

static bool move(const struct check *check, int index, enum coala_direction direction) {
    struct coala_device *device = check->plan->key.routine->device;
    struct coala_operand operand = check->task.operands[index];
    struct coala_move way;
    operand.host = check->numbers;
    operand.place = (struct coala_place){check->buffers[index]->memory, 0, operand.rows};
    coala_mover_begin(device, coala_operand_bytes(&operand), check->task.threads);
    coala_mover_add(device, direction, &way, &operand, false);
    return has_worked(device, coala_pipeline_drain(device));
}

static bool transforms(struct check *check, enum domain from) {
    const struct coala_routine *routine = check->plan->key.routine;
    struct coala_device *device = routine->device;
    struct coala_buffer **buffers = check->buffers;
    void *work = buffers[2] ? buffers[2]->memory : NULL;
    const int64_t *sizes = check->task.shape.sizes;
    double gain = sqrt((double)(sizes[COALA_FFT_N] * sizes[COALA_FFT_M] * sizes[COALA_FFT_L]));
    check->task.shape.options[COALA_FFT_DIRECTION] =
        coala_is_complex(routine->operation) && from == SPECTRUM;
    visit(check, from, 1, true);
    return move(check, 0, COALA_TO_DEVICE) &&
           has_worked(device,
                      routine->library->fft->queue(check->plan, &check->task, buffers[0]->memory,
                                                   buffers[1]->memory, work, device->computed)) &&
           has_worked(device, device->kind->wait(device, device->computed)) &&
           move(check, 1, COALA_TO_HOST) && visit(check, !from, gain, false) &&
           (coala_kind_of(routine->operation) == COALA_COMPLEX_TO_REAL ||
            (move(check, 0, COALA_TO_HOST) && visit(check, from, 1, false)));
}

bool coala_fft_check(const struct coala_fft_plan *plan, const struct coala_task *task) {
    struct coala_device *device = plan->key.routine->device;
    enum coala_transform_kind kind = coala_kind_of(task->operation);
    struct check check = {.plan = plan};
    coala_task_make(&check.task, task->operation, &task->shape, NULL);
    check.task.threads = task->threads;
    size_t bytes[] = {coala_operand_bytes(&task->operands[0]),
                      coala_operand_bytes(&task->operands[1]), plan->work_bytes};
    bool is_right = (check.numbers = coala_scratch_allocate(bytes[bytes[1] > bytes[0]])) != NULL;
    for (int i = 0; i < 3 && is_right; i++)
        is_right = !bytes[i] || !coala_buffer_take(device, bytes[i], false, &check.buffers[i]);
    for (int i = 0; i < 2 * COALA_FFT_SIZES && is_right; i++)
        is_right = list_factors(&check, i % 2, i / 2);
    is_right = is_right && (kind == COALA_COMPLEX_TO_REAL || transforms(&check, SIGNAL)) &&
               (kind == COALA_REAL_TO_COMPLEX || transforms(&check, SPECTRUM));
    for (int i = 0; i < 2 * COALA_FFT_SIZES; i++)
        free(check.factors[i % 2][i / 2]);
    for (int i = 0; i < 3; i++)
        if (check.buffers[i])
            coala_buffer_return(device, check.buffers[i], 0);
    if (check.numbers)
        coala_scratch_release(check.numbers);
    return is_right;
}
