/* The way of a call: probe, policy, routine, trace. */
#include "probe.h"

#include <errno.h>
#include <fenv.h>
#include <stdlib.h>

#include "decision.h"
#include "hook.h"
#include "offload.h"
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
    const char *where;
    struct coala_decision *decision;
    unsigned operands_on_host;
    struct coala_offload offload;
    int64_t start;
    int error;
    fenv_t environment;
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

static bool is_offloaded(const struct call *call) {
    return call->decision->routine->library != NULL;
}

/* A driver's own arithmetic must raise no flag and set off no trap. */
static bool hides_flags(const struct call *call) {
    return call->decision->routine->device->kind != NULL;
}

/* False if the caller is to call the original itself. */
static bool capture(struct call *call) {
    const struct coala_original *original = call->original;
    const char *excuse = original->blas->excuse;
    if (!excuse)
        excuse = coala_task_read(&call->task, &original->callee, call->arguments);
    bool is_recorded = coala_trace_is_on();
    /* BLAS promises that a NaN in the inputs does not matter then, but OpenBLAS's kernels for small
     * matrices multiply it by the zero. */
    call->drops_inputs = excuse == coala_zero_factor && !coala_policy()->is_hands_off;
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
    call->operands_on_host = 0;
    call->offload = (struct coala_offload){.routine = call->decision->routine, .task = &call->task};
    return true;
}

__attribute__((noinline)) static struct coala_task *probe(const struct coala_original *original,
                                                          const union coala_word *arguments) {
    int error = errno;
    struct call *call = thread_call();
    bool is_captured = false;
    if (call && !call->is_live) {
        call->is_live = true;
        call->original = original;
        call->arguments = arguments;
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
    return original->blas ? probe(original, arguments) : NULL;
}

COALA_EXPORT void coala_to_device(struct coala_task *task, int operand) {
    ((struct call *)task)->operands_on_host |= 1u << operand;
}

COALA_EXPORT void coala_run(struct coala_task *task) {
    struct call *call = (struct call *)task;
    struct coala_offload *offload = &call->offload;
    if (hides_flags(call))
        feholdexcept(&call->environment);
    if (is_offloaded(call) && coala_offload_begin(offload) &&
        coala_offload_upload(offload, call->operands_on_host) && coala_offload_compute(offload))
        return;
    const struct coala_callee *callee = &call->original->callee;
    if (call->drops_inputs) {
        struct coala_task rest = *task;
        rest.shape.sizes[task->operation->cancelled_size] = 0;
        coala_task_call(&rest, callee);
    } else {
        callee->entry->invoke(callee->function, call->arguments);
    }
}

struct output {
    const struct call *call;
    int operand;
};

/* Has the original compute a run of elements that a failed download left as they were. */
static void finish_on_host(void *context, int64_t first, int64_t end) {
    const struct output *output = context;
    int64_t height = output->call->task.operands[output->operand].rows;
    while (first < end) {
        int64_t row = first % height, left = end - first;
        int64_t rows = height - row < left ? height - row : left;
        int64_t columns = rows == height ? left / height : 1;
        struct coala_task block = output->call->task;
        coala_task_narrow(&block, output->operand, row, rows, first / height, columns);
        coala_task_call(&block, &output->call->original->callee);
        first += rows * columns;
    }
}

COALA_EXPORT void coala_to_host(struct coala_task *task, int operand) {
    struct call *call = (struct call *)task;
    if (is_offloaded(call) && !call->offload.problem)
        coala_offload_download(&call->offload, operand, finish_on_host,
                               &(struct output){call, operand});
}

static void record(struct call *call, int64_t nanoseconds) {
    struct coala_decision *decision = call->decision;
    const struct coala_offload *offload = &call->offload;
    struct coala_counts *row;
    if (offload->problem) {
        const char *reason =
            coala_text("%s failed: %s", decision->routine->title, offload->problem);
        row = coala_trace_row(call->where, coala_original_routine(call->original), reason,
                              &call->task.shape);
    } else if (!(row = decision->row)) {
        row = decision->row =
            coala_trace_row(call->where, decision->routine, decision->reason, &call->task.shape);
    }
    coala_trace_add(row, &(struct coala_counts){.calls = 1,
                                                .nanoseconds = nanoseconds,
                                                .transfer = offload->transfer_nanoseconds,
                                                .predicted = decision->predicted,
                                                .bytes_to_device = offload->bytes_to_device,
                                                .bytes_to_host = offload->bytes_to_host});
}

COALA_EXPORT void coala_release(struct coala_task *task) {
    struct call *call = (struct call *)task;
    if (is_offloaded(call))
        coala_offload_end(&call->offload);
    if (hides_flags(call))
        fesetenv(&call->environment);
    bool is_recorded = coala_trace_is_on();
    const struct coala_decision *decision = call->decision;
    if (is_recorded || decision->corrections) {
        int64_t now = coala_now();
        bool is_guess = !is_offloaded(call) && !call->original->blas->is_tuned;
        if (decision->corrections && !call->offload.problem &&
            coala_observe(decision->corrections, &task->shape, decision->uncorrected,
                          now - call->start, now, is_guess))
            coala_forget_decisions();
        if (is_recorded)
            record(call, now - call->start);
    }
    call->is_live = false;
    errno = call->error;
}

void coala_call(const struct coala_original *original, const union coala_word *arguments) {
    struct coala_task *task = probe(original, arguments);
    if (!task) {
        original->callee.entry->invoke(original->callee.function, arguments);
        return;
    }
    int operands = task->operation->operand_count;
    for (int i = 0; i < operands; i++)
        coala_to_device(task, i);
    coala_run(task);
    for (int i = 0; i < operands; i++)
        coala_to_host(task, i);
    coala_release(task);
}
