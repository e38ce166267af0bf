#include "routine.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "example.h"
#include "fft/plans.h"
#include "offload.h"
#include "opening.h"
#include "policy.h"
#include "probe.h"
#include "process.h"
#include "refusal.h"
#include "text.h"
#include "timeline.h"

static struct coala_routine *_Atomic routines[COALA_OPERATIONS];
static const char lacking[] = "it does not have this operation";

struct coala_routine *coala_routine_of(const struct coala_library *library,
                                       struct coala_device *device,
                                       const struct coala_operation *operation) {
    device = library->users ? library->users->device : device;
    struct coala_routine *_Atomic *list = &routines[coala_operation_index(operation)];
    struct coala_routine *first = *list, *fresh = NULL;
    do {
        for (struct coala_routine *routine = first; routine; routine = routine->next)
            if (routine->library == library && routine->device == device) {
                free(fresh);
                return routine;
            }
        if (!fresh && !(fresh = malloc(sizeof *fresh)))
            return NULL;
        const char *title = coala_text("%s on %s", library->name, device->name);
        *fresh = (struct coala_routine){
            .next = first,
            .operation = operation,
            .library = library,
            .device = device,
            .library_name = library->name,
            .title = title,
            .unpaid = coala_text("%s is faster, but not worth waiting for it to open", title)};
    } while (!atomic_compare_exchange_strong(list, &first, fresh));
    return fresh;
}

const struct coala_library *coala_library_named(const char *name) {
    const struct coala_library *library;
    for (int i = 0; (library = coala_library_at(i)) && strcmp(library->name, name) != 0; i++)
        continue;
    return library;
}

const char *coala_routine_declines(const struct coala_routine *routine,
                                   const struct coala_task *task) {
    const struct coala_device *device = routine->device;
    const char *problem;
    if (!coala_library_has(routine->library, routine->operation))
        return lacking;
    if ((problem = routine->problem) || (problem = device->problem) ||
        (problem = coala_process_ending()))
        return problem;
    if (routine->library->fft && coala_fft_state(routine, &task->shape) == COALA_FAILED)
        return coala_refusals[COALA_NO_PLAN];
    return routine->library->declines ? routine->library->declines(task) : NULL;
}

static const char *open_unlocked(struct coala_routine *routine) {
    const struct coala_library *library = routine->library;
    struct coala_device *device = routine->device;
    const char *problem = NULL;
    int count;
    if (!coala_library_has(library, routine->operation))
        return lacking;
    /* The cheapest first: a missing library must not cost the opening of a device. */
    if (device->kind && !device->is_open)
        problem = coala_device_count(device->kind, &count);
    if (problem || (problem = coala_load(library->file)) || (problem = coala_device_open(device)) ||
        (problem = coala_device_enter(device)))
        return problem;
    problem = library->open(routine);
    coala_device_leave(device);
    return problem;
}

/* Leaves it to the caller to say that the routine is ready. */
static const char *prepare(struct coala_routine *routine) {
    /* It waits for Python's lock, whose holder may be waiting for ours. */
    if (routine->library->users)
        return routine->library->open(routine);
    const char *problem = coala_process_enter();
    if (problem)
        return problem;
    fenv_t environment;
    feholdexcept(&environment);
    if (routine->state != COALA_READY && !(problem = coala_opening_begin())) {
        problem = routine->problem;
        if (!problem && routine->state != COALA_READY)
            problem = open_unlocked(routine);
        coala_opening_end();
    }
    fesetenv(&environment);
    coala_process_leave();
    return problem;
}

static void settle(struct coala_routine *routine, const char *problem) {
    routine->problem = problem;
    routine->state = problem ? COALA_FAILED : COALA_READY;
    coala_forget_decisions();
}

const char *coala_routine_open(struct coala_routine *routine) {
    int64_t start = coala_now();
    const char *problem = prepare(routine);
    settle(routine, problem);
    int64_t end = coala_now();
    coala_timeline_add(routine->device, COALA_OPENINGS, start, end, end - start);
    return problem;
}

struct request {
    struct coala_routine *routine;
    struct coala_task task;
};

/* A divisible task runs on whatever is on the device. Any other needs inputs that make sense, and
 * is made small enough to be quick. */
static void rehearse(struct coala_routine *routine, struct coala_shape shape) {
    enum { LARGEST_SIDE = 1024 };
    const struct coala_operation *operation = routine->operation;
    for (int i = 0; !operation->is_divisible && i < operation->size_count; i++)
        shape.sizes[i] = shape.sizes[i] < LARGEST_SIDE ? shape.sizes[i] : LARGEST_SIDE;
    struct coala_offload offload = {.routine = routine, .is_rehearsal = true};
    struct coala_scratch scratch = {0};
    coala_task_make(&offload.task, operation, &shape, NULL);
    fenv_t environment;
    feholdexcept(&environment);
    if (!operation->is_divisible && coala_example_take(&offload.task, &scratch))
        coala_example_fill(&offload.task, false);
    if (!scratch.has_failed)
        coala_offload_run(&offload);
    coala_scratch_free(&scratch);
}

static void *open_and_rehearse(void *argument) {
    struct request request = *(struct request *)argument;
    free(argument);
    coala_stand_aside();
    const char *problem = prepare(request.routine);
    if (!problem && request.routine->library->fft)
        coala_fft_prepare(request.routine, &request.task);
    else if (!problem && request.routine->device->kind)
        rehearse(request.routine, request.task.shape);
    settle(request.routine, problem);
    return NULL;
}

void coala_routine_open_in_background(struct coala_routine *routine,
                                      const struct coala_task *task) {
    enum coala_state closed = COALA_CLOSED;
    bool is_for_stacks = routine->state == COALA_READY && coala_routine_lacks_stacks(routine, task);
    if (!atomic_compare_exchange_strong(is_for_stacks ? &routine->stacks : &routine->state, &closed,
                                        COALA_OPENING))
        return;
    struct request *request = malloc(sizeof *request);
    if (request)
        *request = (struct request){routine, *task};
    if (!request || !coala_spawn("coala-open", open_and_rehearse, request)) {
        free(request);
        if (!is_for_stacks)
            settle(routine, "no thread could be started to open it");
    }
}

const char *coala_count_devices(const struct coala_device_kind *kind, int *count) {
    *count = 0;
    const char *problem = coala_opening_begin();
    if (!problem) {
        problem = coala_device_count(kind, count);
        coala_opening_end();
    }
    return problem;
}

int coala_count_places(const struct coala_library *library) {
    struct coala_file *file = library->file;
    if (library->users)
        return 1;
    if (!file->places && !coala_process_enter()) {
        int count = 1;
        if ((library->kind && coala_count_devices(library->kind, &count)) || coala_load(file))
            count = 0;
        coala_process_leave();
        file->places = count + 1;
    }
    return file->places - 1;
}

void coala_forget_slowness(const struct coala_device *device) {
    for (int i = 0; i < COALA_OPERATIONS; i++)
        for (struct coala_routine *routine = routines[i]; routine; routine = routine->next)
            if (routine->device == device)
                coala_drop_slow_corrections(&routine->corrections);
}

void coala_routines_after_fork(void) {
    for (int i = 0; i < COALA_OPERATIONS; i++)
        for (struct coala_routine *routine = routines[i]; routine; routine = routine->next) {
            routine->missed = 0;
            /* Nobody in this process would finish the job. */
            if (routine->state == COALA_OPENING ||
                (routine->library && routine->library->file->is_disowned))
                settle(routine, coala_forked_in_opening);
        }
}
