/* The way of a call: probe, policy, routine, trace. */
#include "probe.h"

#include <errno.h>
#include <fenv.h>
#include <stdlib.h>

#include "call.h"
#include "decision.h"
#include "deferral.h"
#include "holder.h"
#include "hook.h"
#include "keep.h"
#include "lapack.h"
#include "pass.h"
#include "process.h"
#include "python.h"
#include "stack.h"
#include "trace.h"

/* Waiting for Python's lock to learn a line number can take 5 ms, which only such a task hides. */
static const size_t LONG_BYTES = 4 << 20;

/* The calls that go straight through while an outer one is put aside. */
struct passage {
    const struct coala_operation *operation; /* which LAPACKE or numpy is about to call again */
    bool is_for_all;
    uintptr_t frame; /* a call from above this is no inner one: the program's xerbla has jumped */
};

/* A thread has one call at a time. One made inside another, such as CBLAS calling Fortran, goes
 * straight to its original. But while the program's LAPACK is at work, the outer call is put aside,
 * since the BLAS that it calls can run elsewhere. */
struct thread {
    struct coala_call call; /* first, likewise */
    bool is_live;
    struct passage passage;
    int64_t recorded, opening; /* nanoseconds, in all */
    struct coala_decision outer_decision;
    struct coala_decisions decisions;
};

static _Thread_local struct thread *own_thread;
static _Thread_local bool stands_aside;
static pthread_key_t thread_key;
static bool has_key;

static void free_thread(void *thread) {
    own_thread = NULL;
    free(thread);
}

static void create_key(void) {
    has_key = pthread_key_create(&thread_key, free_thread) == 0;
}

static struct thread *this_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (own_thread || stands_aside)
        return own_thread;
    coala_process_start();
    pthread_once(&once, create_key);
    if (has_key && (own_thread = calloc(1, sizeof *own_thread)))
        pthread_setspecific(thread_key, own_thread);
    return own_thread;
}

void coala_stand_aside(void) {
    stands_aside = true;
}

static const char *read_task(struct coala_call *call) {
    const struct coala_loop *loop = call->loop;
    if (loop && loop->task) {
        call->task = *loop->task;
        return loop->excuse;
    }
    const char *excuse =
        coala_task_read(&call->task, &call->original->callee, call->arguments, &call->value);
    if (!excuse && loop)
        coala_task_stack(&call->task, loop->batch, loop->strides);
    return excuse;
}

/* False if the caller is to call the original itself. */
static bool capture(struct thread *thread) {
    struct coala_call *call = &thread->call;
    const struct coala_original *original = call->original;
    const char *excuse = original->blas->excuse ? original->blas->excuse : read_task(call);
    if (!excuse && !coala_has_stack(COALA_USUAL_STACK))
        excuse = coala_short_stack;
    bool is_recorded = coala_trace_is_on();
    call->is_excused = excuse != NULL;
    /* BLAS promises that a NaN in the inputs does not matter then, but OpenBLAS's kernels for small
     * matrices multiply it by the zero. */
    call->drops_inputs = excuse == coala_zero_factor && call->task.operation->cancelled_size >= 0 &&
                         !coala_policy()->is_hands_off;
    if (excuse && !is_recorded && !call->drops_inputs)
        return false;

    call->where = original->where;
    if (original->is_hook && (is_recorded || coala_adviser_of(coala_policy()))) {
        const char *line = coala_python_line(!excuse && coala_task_bytes(&call->task) > LONG_BYTES);
        call->where = line ? line : call->where;
    }
    /* These may not return to us: the program's own xerbla can jump or throw. */
    if (original->blas->excuse || excuse == coala_invalid_arguments ||
        excuse == coala_workspace_query) {
        if (!original->calls_hook)
            coala_trace_add(coala_trace_row(call->where, original->routine, excuse, NULL),
                            &(struct coala_counts){.calls = 1});
        return false;
    }
    uint64_t epoch = coala_epoch;
    int64_t asked = call->start = coala_now();
    const struct coala_decision *decision = call->decision =
        coala_decide(&thread->decisions, original, call->where, &call->task, excuse, &call->start);
    thread->opening += call->start - asked;
    if (decision->passes && !is_recorded && !call->loop && call->where == original->where)
        coala_issue_pass(original, call->arguments, epoch);
    call->booking = (struct coala_booking){0};
    if (coala_policy()->counts_queues && decision->predicted)
        call->booking =
            coala_book(decision->routine->device, decision->predicted, decision->abreast);
    call->offload_count = 0;
    call->recorded_before = thread->recorded;
    return true;
}

static bool passes(struct passage *passage, const struct coala_original *original) {
    if (!passage->is_for_all && !passage->operation)
        return false;
    if ((uintptr_t)__builtin_frame_address(0) > passage->frame)
        *passage = (struct passage){0};
    return passage->is_for_all || passage->operation == original->routine->operation;
}

__attribute__((noinline)) static struct coala_task *probe(const struct coala_original *original,
                                                          const union coala_word *arguments,
                                                          const struct coala_loop *loop) {
    int error = errno;
    struct thread *thread = this_thread();
    bool is_captured = false;
    if (thread && !thread->is_live && !passes(&thread->passage, original)) {
        struct coala_call *call = &thread->call;
        thread->is_live = true;
        call->original = original;
        call->arguments = arguments;
        call->loop = loop;
        call->value = (union coala_scalar){.reals = {0, 0}};
        call->error = error;
        thread->is_live = is_captured = capture(thread);
    }
    errno = error;
    return is_captured ? &thread->call.task : NULL;
}

__attribute__((cold, noinline)) static const struct coala_original *
meet_site(struct coala_site *site) {
    static const struct coala_original unknown;
    int error = errno;
    const struct coala_entry *entry = coala_entry_named(site->symbol);
    bool calls_hook = false;
    void *function = entry ? coala_final_target(site, &calls_hook) : NULL;
    struct coala_original *met = function ? coala_original_of(entry, function, site->where) : NULL;
    if (met) {
        met->calls_hook = calls_hook;
        met->holder = coala_claimant(site);
    }
    const struct coala_original *original = met ? met : &unknown;
    __atomic_store_n(&site->state, (void *)original, __ATOMIC_RELEASE);
    errno = error;
    return original;
}

/* The arguments of a function that is no BLAS are not even read. */
static bool needs_no_look(const struct coala_original *original,
                          const union coala_word *arguments) {
    const struct coala_entry *entry = original->callee.entry;
    if (!original->callee.integer_bits)
        return false;
    if (coala_has_passes())
        return entry->fingerprint && coala_has_pass(original, entry->fingerprint(arguments));
    return entry->is_below_floor(arguments);
}

COALA_EXPORT struct coala_task *coala_probe(struct coala_site *site,
                                            const union coala_word *arguments) {
    const struct coala_original *original = __atomic_load_n(&site->state, __ATOMIC_ACQUIRE);
    if (!original)
        original = meet_site(site);
    if (needs_no_look(original, arguments))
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

static void invoke_original(struct coala_call *call) {
    const struct coala_callee *callee = &call->original->callee;
    if (call->loop) {
        call->loop->original(call->loop->argument);
    } else if (call->drops_inputs) {
        struct coala_task rest = call->task;
        rest.shape.sizes[rest.operation->cancelled_size] = 0;
        coala_task_call(&rest, callee);
    } else {
        callee->entry->invoke(callee->function, call->arguments, &call->value);
    }
}

static void run_original(struct thread *thread) {
    const struct coala_operation *operation = thread->call.task.operation;
    if (operation->level != COALA_LAPACK) {
        invoke_original(&thread->call);
        return;
    }
    struct coala_call outer = thread->call;
    struct coala_decision decision = *outer.decision;
    struct passage before = thread->passage;
    bool wraps = outer.loop || outer.original->callee.entry->convention != COALA_FORTRAN;
    thread->passage = (struct passage){wraps ? operation : NULL, coala_kept(operation) != NULL,
                                       (uintptr_t)&outer};
    int64_t opening = thread->opening;
    thread->is_live = false;
    invoke_original(&outer);
    thread->is_live = true;
    outer.start += thread->opening - opening; /* which is no task's time */
    thread->passage = before;
    thread->outer_decision = decision;
    thread->call = outer;
    thread->call.decision = &thread->outer_decision;
}

static struct coala_offload offload_of(const struct coala_call *call) {
    return (struct coala_offload){.routine = call->decision->routine,
                                  .task = call->task,
                                  .site = call->original,
                                  .stakes = call->decision->stakes};
}

static void end_terms(struct coala_call *call, bool has_run) {
    if (call->terms.are_set)
        coala_deferral_end(&call->task, call->original, call->result, &call->terms, has_run);
    call->terms.are_set = false;
}

static void offload_whole(struct coala_call *call, struct coala_offload *offload) {
    const struct coala_callee *callee = &call->original->callee;
    struct coala_answers answers;
    bool has_workspace = !call->loop && call->task.operation->workspace_count;
    if (has_workspace)
        offload->problem = coala_check_workspace(&call->task, callee, call->arguments, &answers);
    if (!offload->problem)
        coala_offload_run(offload);
    if (offload->problem)
        end_terms(call, false);
    if (offload->problem == coala_unmet_terms) {
        *offload = offload_of(call);
        coala_offload_run(offload);
    }
    if (has_workspace && !offload->problem)
        coala_tell_workspace(callee, call->arguments, &answers);
    if (offload->problem && call->task.operation->is_divisible)
        coala_offload_finish(offload, callee);
}

/* False if the task is still to be done. */
static bool run_elsewhere(struct coala_call *call) {
    const struct coala_decision *decision = call->decision;
    bool uses_device = decision->split.count || decision->routine->device->kind;
    struct coala_offload *offload = call->offloads;
    *offload = offload_of(call);
    if (call->terms.are_set && !decision->split.count)
        offload->terms = call->terms;
    /* Our own arithmetic, and a driver's, must raise no flag and set off no trap. */
    bool hides_flags = uses_device || call->task.operation->level >= COALA_LAPACK;
    fenv_t environment;
    if (hides_flags)
        feholdexcept(&environment);
    call->offload_count = decision->split.count ? decision->split.count : 1;
    if (decision->split.count) {
        struct coala_offload whole = *offload;
        coala_split_run(&decision->split, &whole, &call->original->callee, call->offloads,
                        call->share_times);
    } else {
        offload_whole(call, offload);
    }
    if (hides_flags)
        fesetenv(&environment);
    return !offload->problem || call->task.operation->is_divisible;
}

/* For a call that only its original will see. */
static void settle(const struct coala_original *original, const union coala_word *arguments,
                   const struct coala_loop *loop) {
    if (!coala_values.count || original->is_hook)
        return;
    if (loop && loop->task)
        coala_settle_task(loop->task);
    else
        coala_settle_call(original, arguments);
}

static void begin_terms(struct coala_call *call) {
    call->terms = (struct coala_terms){0};
    if (call->is_excused) {
        settle(call->original, call->arguments, call->loop);
    } else if (coala_deferral_matters(&call->task, call->original, call->decision)) {
        /* A download counts with the task that left it undone. */
        int64_t before = coala_now();
        call->result =
            coala_deferral_begin(&call->task, call->original, call->decision, &call->terms);
        call->start += coala_now() - before;
    }
}

COALA_EXPORT void coala_run(struct coala_task *task) {
    struct thread *thread = (struct thread *)task;
    struct coala_call *call = &thread->call;
    const struct coala_blas *blas = call->original->blas;
    bool goes_elsewhere = call->decision->routine->library || call->decision->split.count;
    if (goes_elsewhere)
        call->task.threads = blas->obeys_limit ? blas->count_threads() : 0;
    if (goes_elsewhere && call->loop && call->loop->prepare)
        goes_elsewhere = call->loop->prepare(call->loop->argument);
    begin_terms(call);
    if (!goes_elsewhere || !run_elsewhere(call))
        run_original(thread);
    end_terms(call, true);
}

void coala_call_unseen(const struct coala_task *task, const struct coala_callee *callee) {
    struct thread *thread = this_thread();
    bool was_live = !thread || thread->is_live;
    if (!was_live)
        thread->is_live = true;
    coala_task_call(task, callee);
    if (!was_live)
        thread->is_live = false;
}

COALA_EXPORT void coala_result(struct coala_task *task, void *value, size_t bytes) {
    memcpy(value, &((struct coala_call *)task)->value, bytes);
}

COALA_EXPORT void coala_release(struct coala_task *task) {
    struct thread *thread = (struct thread *)task;
    struct coala_call *call = &thread->call;
    if (call->booking.work)
        coala_unbook(call->booking);
    coala_account_for(call, &thread->recorded);
    thread->is_live = false;
    errno = call->error;
}

union coala_scalar coala_call(const struct coala_original *original,
                              const union coala_word *arguments) {
    const struct coala_callee *callee = &original->callee;
    struct coala_task *task =
        needs_no_look(original, arguments) ? NULL : probe(original, arguments, NULL);
    union coala_scalar value = {.reals = {0, 0}};
    if (task) {
        coala_run(task);
        coala_result(task, &value, sizeof value);
        coala_release(task);
    } else {
        settle(original, arguments, NULL);
        callee->entry->invoke(callee->function, arguments, &value);
    }
    return value;
}

void coala_call_loop(const struct coala_original *original, const struct coala_loop *loop) {
    struct coala_task *task = probe(original, loop->arguments, loop);
    if (task) {
        coala_run(task);
        coala_release(task);
    } else {
        settle(original, loop->arguments, loop);
        loop->original(loop->argument);
    }
}
