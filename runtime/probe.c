/* The way of a call: probe, policy, routine, trace. */
#include "probe.h"

#include <errno.h>
#include <fenv.h>
#include <stdlib.h>

#include "decision.h"
#include "hook.h"
#include "process.h"
#include "python.h"
#include "text.h"
#include "trace.h"

/* Waiting for Python's lock to learn a line number can take 5 ms, which only such a task hides. */
static const size_t LONG_BYTES = 4 << 20;

/* A task with all that happens to it. A thread has one, since a call made inside another, such as
 * CBLAS calling Fortran, goes straight to its original. */
struct call {
    struct coala_task task; /* first, so that each is the other */
    bool is_live, drops_inputs;
    const struct coala_original *original;
    const union coala_word *arguments;
    const struct coala_stack *stack; /* or null */
    const char *where;
    struct coala_decision *decision;
    int offload_count;
    struct coala_offload offloads[COALA_MAX_SHARES];
    int64_t share_times[COALA_MAX_SHARES];
    int64_t start;
    int error;
    struct coala_decisions decisions;
};

static _Thread_local struct call *own_call;
static pthread_key_t call_key;
static bool has_key;

static void free_call(void *call) {
    own_call = NULL;
    free(call);
}

static void create_key(void) {
    has_key = pthread_key_create(&call_key, free_call) == 0;
}

static struct call *thread_call(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (own_call)
        return own_call;
    coala_process_start();
    pthread_once(&once, create_key);
    if (has_key && (own_call = calloc(1, sizeof *own_call)))
        pthread_setspecific(call_key, own_call);
    return own_call;
}

/* False if the caller is to call the original itself. */
static bool capture(struct call *call) {
    const struct coala_original *original = call->original;
    const char *excuse = original->blas->excuse;
    if (!excuse)
        excuse = coala_task_read(&call->task, &original->callee, call->arguments);
    if (!excuse && call->stack)
        coala_task_stack(&call->task, call->stack->batch, call->stack->strides);
    bool is_recorded = coala_trace_is_on();
    /* BLAS promises that a NaN in the inputs does not matter then, but OpenBLAS's kernels for small
     * matrices multiply it by the zero. */
    call->drops_inputs = excuse == coala_zero_factor && call->task.operation->cancelled_size >= 0 &&
                         !coala_policy()->is_hands_off;
    if (excuse && !is_recorded && !call->drops_inputs)
        return false;

    call->where = original->where;
    if (is_recorded && original->is_hook) {
        const char *line = coala_python_line(!excuse && coala_task_bytes(&call->task) > LONG_BYTES);
        call->where = line ? line : call->where;
    }
    /* These may not return to us: the program's own xerbla can jump or throw. */
    if (original->blas->excuse || excuse == coala_invalid_arguments) {
        if (!original->calls_hook)
            coala_trace_add(
                coala_trace_row(call->where, coala_original_routine(original), excuse, NULL),
                &(struct coala_counts){.calls = 1});
        return false;
    }
    call->start = coala_now();
    call->decision =
        coala_decide(&call->decisions, original, call->where, &call->task, excuse, &call->start);
    call->offload_count = 0;
    return true;
}

__attribute__((noinline)) static struct coala_task *probe(const struct coala_original *original,
                                                          const union coala_word *arguments,
                                                          const struct coala_stack *stack) {
    int error = errno;
    struct call *call = thread_call();
    bool is_captured = false;
    if (call && !call->is_live) {
        call->is_live = true;
        call->original = original;
        call->arguments = arguments;
        call->stack = stack;
        call->error = error;
        call->is_live = is_captured = capture(call);
    }
    errno = error;
    return is_captured ? &call->task : NULL;
}

__attribute__((cold, noinline)) static const struct coala_original *
meet_site(struct coala_site *site) {
    static const struct coala_original unknown;
    int error = errno;
    const struct coala_entry *entry = coala_entry_named(site->symbol);
    bool calls_hook = false;
    void *function = entry ? coala_final_target(site, &calls_hook) : NULL;
    struct coala_original *met = function ? coala_original_of(entry, function, site->where) : NULL;
    if (met)
        met->calls_hook = calls_hook;
    const struct coala_original *original = met ? met : &unknown;
    __atomic_store_n(&site->state, (void *)original, __ATOMIC_RELEASE);
    errno = error;
    return original;
}

COALA_EXPORT struct coala_task *coala_probe(struct coala_site *site,
                                            const union coala_word *arguments) {
    const struct coala_original *original = __atomic_load_n(&site->state, __ATOMIC_ACQUIRE);
    if (!original)
        original = meet_site(site);
    /* The arguments of a function that is no BLAS are not even read. */
    if (original->callee.integer_bits && original->callee.entry->is_below_floor(arguments))
        return NULL;
    return original->blas ? probe(original, arguments, NULL) : NULL;
}

/* Transfers overlap with the arithmetic, so coala_run binds this operation and its counterpart. */
COALA_EXPORT void coala_to_device(struct coala_task *task, int operand) {
    (void)task, (void)operand;
}

COALA_EXPORT void coala_to_host(struct coala_task *task, int operand) {
    (void)task, (void)operand;
}

static void run_original(const struct call *call) {
    const struct coala_callee *callee = &call->original->callee;
    if (call->stack) {
        call->stack->original(call->stack->argument);
    } else if (call->drops_inputs) {
        struct coala_task rest = call->task;
        rest.shape.sizes[rest.operation->cancelled_size] = 0;
        coala_task_call(&rest, callee);
    } else {
        callee->entry->invoke(callee->function, call->arguments);
    }
}

static void run_elsewhere(struct call *call) {
    const struct coala_decision *decision = call->decision;
    const struct coala_callee *callee = &call->original->callee;
    struct coala_offload whole = {.routine = decision->routine,
                                  .task = call->task,
                                  .site = call->original,
                                  .stakes = decision->stakes};
    /* A driver's own arithmetic must raise no flag and set off no trap. */
    bool hides_flags = decision->split.count || decision->routine->device->kind;
    fenv_t environment;
    if (hides_flags)
        feholdexcept(&environment);
    if ((call->offload_count = decision->split.count)) {
        coala_split_run(&decision->split, &whole, callee, call->offloads, call->share_times);
    } else {
        struct coala_offload *offload = &call->offloads[call->offload_count++];
        *offload = whole;
        coala_offload_run(offload);
        if (offload->problem)
            coala_offload_finish(offload, callee);
    }
    if (hides_flags)
        fesetenv(&environment);
}

COALA_EXPORT void coala_run(struct coala_task *task) {
    struct call *call = (struct call *)task;
    if (call->decision->routine->library || call->decision->split.count)
        run_elsewhere(call);
    else
        run_original(call);
}

/* Whether the task went as the decision had it. */
static bool is_as_foreseen(const struct call *call) {
    for (int i = 0; i < call->offload_count; i++)
        if (call->offloads[i].problem)
            return false;
    return call->offload_count != 1 ||
           call->offloads->pipeline.resident ==
               coala_resident_operands(&call->task, call->decision->routine->device->bit);
}

static struct coala_counts *row_of(const struct call *call, int share) {
    struct coala_decision *decision = call->decision;
    const struct coala_offload *offload = &call->offloads[share];
    const struct coala_shape *shape = &call->task.shape;
    if (call->offload_count && offload->problem)
        return coala_trace_row(
            call->where, coala_original_routine(call->original),
            coala_text("%s failed: %s", offload->routine->title, offload->problem), shape);
    if (share > 0)
        return coala_trace_row(call->where, offload->routine, "a share of a call that was split",
                               shape);
    if (!decision->row)
        decision->row = coala_trace_row(call->where, decision->routine, decision->reason, shape);
    return decision->row;
}

/* A call that was split is counted with its first share. */
static void record(const struct call *call, int64_t nanoseconds) {
    struct coala_counts counts = {
        .calls = 1, .nanoseconds = nanoseconds, .predicted = call->decision->predicted};
    if (!call->offload_count)
        coala_trace_add(row_of(call, 0), &counts);
    for (int i = 0; i < call->offload_count; i++) {
        const struct coala_pipeline *pipeline = &call->offloads[i].pipeline;
        if (i > 0)
            counts = (struct coala_counts){.nanoseconds = call->share_times[i]};
        counts.transfer = pipeline->transfer_nanoseconds;
        counts.bytes_to_device = pipeline->bytes[COALA_TO_DEVICE];
        counts.bytes_to_host = pipeline->bytes[COALA_TO_HOST];
        coala_trace_add(row_of(call, i), &counts);
    }
}

COALA_EXPORT void coala_release(struct coala_task *task) {
    struct call *call = (struct call *)task;
    const struct coala_estimate *estimate = &call->decision->estimate;
    bool is_recorded = coala_trace_is_on();
    if (is_recorded || estimate->corrections) {
        int64_t now = coala_now();
        bool is_guess = call->stack || (!call->offload_count && !call->original->blas->is_tuned);
        if (estimate->corrections && is_as_foreseen(call) &&
            coala_observe(estimate, now - call->start, now, is_guess))
            coala_forget_decisions();
        if (is_recorded)
            record(call, now - call->start);
    }
    call->is_live = false;
    errno = call->error;
}

static bool try_call(const struct coala_original *original, const union coala_word *arguments,
                     const struct coala_stack *stack) {
    struct coala_task *task = probe(original, arguments, stack);
    if (task) {
        coala_run(task);
        coala_release(task);
    }
    return task != NULL;
}

void coala_call(const struct coala_original *original, const union coala_word *arguments) {
    if (!try_call(original, arguments, NULL))
        original->callee.entry->invoke(original->callee.function, arguments);
}

void coala_call_stack(const struct coala_original *original, const union coala_word *arguments,
                      const struct coala_stack *stack) {
    if (!try_call(original, arguments, stack))
        stack->original(stack->argument);
}
