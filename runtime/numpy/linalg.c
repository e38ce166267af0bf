#include "linalg.h"

#include <errno.h>
#include <fenv.h>

#include "core.h"
#include "hook.h"
#include "lapack.h"
#include "policy.h"
#include "probe.h"

/* On a smaller or thinner matrix numpy's copies cost little, and its call of LAPACK is the task. On
 * the host, ours pay only for sides that outgrow the caches. */
enum { SHORTEST_SIDE = 32, FEWEST_ELEMENTS = 1 << 15, SHORTEST_SIDE_ON_HOST = 256 };

enum { NPY_INT = 5, NPY_DOUBLE = 12, NPY_CDOUBLE = 15 };

/* A gufunc's real or complex loop. */
static struct joined {
    const struct coala_gufunc *gufunc;
    const struct coala_operation *operation;
    coala_numpy_loop *own;
    const struct coala_original *_Atomic original;
    _Atomic bool is_known;
} all_joined[COALA_GUFUNCS][2];

/* One call of a loop, with its arguments. */
struct call {
    struct joined *joined;
    const intptr_t *sizes, *steps;
    void *data;
    struct coala_turn turn;
    bool is_numpys; /* the turn has been done by numpy's own loop */
};

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static int type_of(char letter, const struct coala_operation *operation) {
    bool is_complex = letter == 'c' || (letter == 'o' && coala_is_complex(operation));
    return letter == 'i' ? NPY_INT : is_complex ? NPY_CDOUBLE : NPY_DOUBLE;
}

static void describe_arrays(struct call *call, char **arrays, intptr_t number) {
    const char *text = call->joined->gufunc->arrays;
    int count = 0;
    for (const char *letter = text; *letter; letter++)
        count += !is_digit(*letter);
    const intptr_t *step = call->steps + count;
    for (int i = 0; i < count; i++) {
        struct coala_array *array = &call->turn.arrays[i];
        *array = (struct coala_array){
            .host = arrays[i] + number * call->steps[i], .rows = 1, .columns = 1};
        if (is_digit(*text))
            array->rows = call->sizes[1 + *text++ - '0'], array->row_step = *step++;
        if (is_digit(*text))
            array->columns = call->sizes[1 + *text++ - '0'], array->column_step = *step++;
        array->element_bytes = type_of(*text++, call->joined->operation) == NPY_CDOUBLE ? 16 : 8;
    }
    call->turn.array_count = count;
}

static void leave_to_numpy(struct call *call) {
    enum { MOST_DIMENSIONS = 4 };
    char *arrays[COALA_MOST_ARRAYS];
    intptr_t sizes[1 + MOST_DIMENSIONS] = {1};
    for (int i = 0; i < call->turn.array_count; i++)
        arrays[i] = call->turn.arrays[i].host;
    for (const char *letter = call->joined->gufunc->arrays; *letter; letter++)
        if (is_digit(*letter))
            sizes[1 + *letter - '0'] = call->sizes[1 + *letter - '0'];
    call->joined->own(arrays, sizes, call->steps, call->data);
    call->is_numpys = true;
}

/* It is the same LAPACK on the same numbers as in numpy's own loop, but with quicker copies. */
static void run_on_original(void *argument) {
    struct call *call = argument;
    const struct coala_task *task = &call->turn.task;
    bool is_done = false;
    if (task->operands[0].rows >= SHORTEST_SIDE_ON_HOST &&
        task->operands[0].columns >= SHORTEST_SIDE_ON_HOST && !coala_policy()->is_hands_off) {
        /* numpy's loops drop LAPACK's floating-point flags, except those for determinants. */
        bool drops_flags = task->operation->family != COALA_GETRF;
        fenv_t environment;
        if (drops_flags)
            feholdexcept(&environment);
        /* These may call xerbla on a NaN, and numpy's own loop would do so again. */
        bool is_risky = task->operation->workspace_count && coala_check_finite(task);
        is_done = !is_risky && !coala_lapack_call(task, &call->joined->original->callee);
        if (drops_flags)
            fesetenv(&environment);
    }
    if (!is_done)
        leave_to_numpy(call);
}

static void take_turn(struct call *call, const struct coala_shape *shape) {
    const struct joined *joined = call->joined;
    struct coala_turn *turn = &call->turn;
    struct coala_task *task = &turn->task;
    memset(turn->targets, 0, sizeof turn->targets);
    turn->scratch = (struct coala_scratch){0};
    turn->info = turn->is_unfit = call->is_numpys = 0;
    coala_task_make(task, joined->operation, shape, NULL);
    task->integer_bits = joined->original->callee.integer_bits;
    task->targets = turn->targets;
    task->info = &turn->info;
    turn->is_unfit = !coala_task_describe(task).is_valid;
    if (!turn->is_unfit)
        joined->gufunc->prepare(turn);
    coala_task_describe(task);
    if (!turn->is_unfit)
        coala_call_loop(
            joined->original,
            &(struct coala_loop){.task = task, .original = run_on_original, .argument = call});
    if (!call->is_numpys && (turn->is_unfit || !joined->gufunc->finish(turn)))
        leave_to_numpy(call);
    coala_scratch_free(&turn->scratch);
}

static bool has_original(struct joined *joined) {
    if (!joined->is_known) {
        int error = errno;
        joined->original =
            coala_original_beside(coala_fortran_entry(joined->operation), (void *)joined->own);
        joined->is_known = true;
        errno = error;
    }
    return joined->original != NULL;
}

/* False leaves them all to numpy. */
__attribute__((noinline)) static bool take_turns(struct joined *joined, char **arrays,
                                                 const intptr_t *sizes, const intptr_t *steps,
                                                 void *data) {
    struct coala_shape shape = {.sizes[COALA_BATCH] = 1};
    const char *size = joined->gufunc->sizes;
    for (int i = 0; size[i]; i++) {
        shape.sizes[i] = is_digit(size[i]) ? sizes[1 + size[i] - '0'] : 1;
        if (shape.sizes[i] < 1 || shape.sizes[i] > INT32_MAX)
            return false;
    }
    if (coala_volume(joined->operation, &shape) < coala_floor || !has_original(joined))
        return false;
    for (int i = 0; i < joined->operation->option_count; i++) {
        const char *letters = joined->operation->options[i].letters;
        shape.options[i] = (uint8_t)(strchr(letters, joined->gufunc->letters[i]) - letters);
    }
    struct call call = {.joined = joined, .sizes = sizes, .steps = steps, .data = data};
    for (intptr_t number = 0; number < sizes[0]; number++) {
        describe_arrays(&call, arrays, number);
        take_turn(&call, &shape);
    }
    return true;
}

static void run_loop(struct joined *joined, char **arrays, const intptr_t *sizes,
                     const intptr_t *steps, void *data) {
    intptr_t rows = sizes[1], columns = sizes[1 + joined->gufunc->arrays[1] - '0'];
    bool is_large = rows >= SHORTEST_SIDE && columns >= SHORTEST_SIDE &&
                    (rows >= FEWEST_ELEMENTS || columns >= FEWEST_ELEMENTS ||
                     rows * columns >= FEWEST_ELEMENTS);
    if (!is_large || !coala_numpy_is_active || !take_turns(joined, arrays, sizes, steps, data))
        joined->own(arrays, sizes, steps, data);
}

/* numpy lets us replace a loop, but not the data that it is called with. */
#define EACH_GUFUNC(x)                                                                             \
    x(0) x(1) x(2) x(3) x(4) x(5) x(6) x(7) x(8) x(9) x(10) x(11) x(12) x(13) x(14) x(15) x(16)    \
        x(17) x(18) x(19)
#define LOOP(index, kind)                                                                          \
    static void loop_##index##_##kind(char **arrays, const intptr_t *sizes, const intptr_t *steps, \
                                      void *data) {                                                \
        run_loop(&all_joined[index][kind], arrays, sizes, steps, data);                            \
    }
#define BOTH_LOOPS(index) LOOP(index, 0) LOOP(index, 1)
#define THEIR_NAMES(index) {loop_##index##_0, loop_##index##_1},
EACH_GUFUNC(BOTH_LOOPS)
static coala_numpy_loop *const loops[COALA_GUFUNCS][2] = {EACH_GUFUNC(THEIR_NAMES)};

static bool join(int index, bool is_complex, void *ufunc) {
    struct joined *joined = &all_joined[index][is_complex];
    if (joined->own)
        return true;
    joined->gufunc = &coala_gufuncs[index];
    joined->operation = coala_operations;
    while (joined->operation->family != joined->gufunc->family ||
           joined->operation->precision != (is_complex ? 'z' : 'd'))
        joined->operation++;
    int types[COALA_MOST_ARRAYS], count = 0;
    for (const char *letter = joined->gufunc->arrays; *letter; letter++)
        if (!is_digit(*letter))
            types[count++] = type_of(*letter, joined->operation);
    return coala_replace_loop(ufunc, loops[index][is_complex], types, &joined->own) == 0;
}

/* Null past the last. */
COALA_EXPORT const char *coala_gufunc_name(int index) {
    return index < COALA_GUFUNCS ? coala_gufuncs[index].name : NULL;
}

/* The signature has no spaces. False if it is not the one that we know, or a loop has other types.
 * Then numpy's calls of LAPACK still reach the hooks. */
COALA_EXPORT bool coala_join_gufunc(int index, void *ufunc, const char *signature) {
    return strcmp(coala_gufuncs[index].signature, signature) == 0 && join(index, false, ufunc) &&
           join(index, true, ufunc);
}
