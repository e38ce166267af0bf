#include "offload.h"

#include "clients.h"
#include "keeper.h"
#include "memory.h"
#include "pinning.h"
#include "policy.h"
#include "profile.h"
#include "refusal.h"
#include "residency.h"
#include "values.h"
#include "whole.h"

enum {
    /* Tiles in less than this would be slower than the host. */
    SMALLEST_ROOM = 16 << 20,
    /* CLBlast writes a complex number even for a norm. */
    SMALLEST_BUFFER = 16,
};

const char coala_unmet_terms[] = "an operand is not where it was thought to be";

/* What an operand has for the length of the task. */
struct binding {
    uint64_t copy;
    struct coala_buffer *buffer;
    struct coala_block *block;
    void *pinned_pages;
};

/* Two operands may be the same memory, but cannot share a buffer that one of them changes. */
static bool is_contended(const struct coala_task *task, const struct binding *bindings,
                         int operand) {
    for (int i = 0; i < operand; i++)
        if (bindings[i].copy == bindings[operand].copy &&
            (task->operands[i].written || task->operands[operand].written))
            return true;
    return false;
}

/* Checks the inputs, and takes the buffers of those that are on the device already. */
static void find_copies(struct coala_offload *offload, struct binding *bindings) {
    struct coala_device *device = offload->routine->device;
    const struct coala_task *task = &offload->task;
    unsigned large = offload->is_rehearsal ? 0 : coala_large_operands(task);
    for (int i = 0; i < task->operation->operand_count; i++)
        if (large >> i & 1 && task->operands[i].read) {
            /* A watch outlasts a loan, so lent memory is still worth one. */
            uint64_t own = offload->terms.copies[i], watched = 0;
            if (!(offload->terms.held >> i & 1) && !coala_residency_is_on(own, device))
                watched = coala_residency_check(task, i, offload->site, device, offload->stakes);
            bindings[i].copy = watched ? watched : own;
            bindings[i].copy = is_contended(task, bindings, i) ? 0 : bindings[i].copy;
            bindings[i].buffer = coala_buffer_find(device, bindings[i].copy);
            offload->pipeline.resident |= (unsigned)(bindings[i].buffer != NULL) << i;
        }
}

/* Only the buffers of the operands in `current` hold what their copy's number says. */
static void return_buffers(struct coala_offload *offload, struct binding *bindings,
                           unsigned current) {
    for (int i = 0; i < offload->task.operation->operand_count; i++) {
        if (bindings[i].buffer)
            coala_buffer_return(offload->routine->device, bindings[i].buffer,
                                current >> i & 1 ? bindings[i].copy : 0);
        bindings[i].buffer = NULL;
    }
}

static bool goes_up_first(const struct coala_offload *offload, int operand) {
    return !offload->task.operation->is_divisible ||
           coala_axis_of(&offload->task, operand, offload->plan.cut) == COALA_NO_AXIS;
}

/* Another operand whose upload serves this one too, as in a square. Or -1. */
static int twin_of(const struct coala_offload *offload, const struct binding *bindings,
                   int operand) {
    const uint64_t *copies = offload->terms.copies;
    if (!bindings[operand].copy || !copies[operand] || offload->pipeline.resident >> operand & 1)
        return -1;
    for (int i = 0; i < offload->task.operation->operand_count; i++)
        if (copies[i] == copies[operand] && goes_up_first(offload, i))
            return i == operand ? -1 : i;
    return -1;
}

/* Plans the task for some room, and takes its buffers. Gives what the plan needs in all. */
static const char *take_buffers(struct coala_offload *offload, struct binding *bindings,
                                size_t room, size_t *needed) {
    struct coala_device *device = offload->routine->device;
    struct coala_pipeline *pipeline = &offload->pipeline;
    struct coala_plan *plan = &offload->plan;
    const struct coala_task *task = &offload->task;
    struct coala_room space = {room, device->largest_buffer};
    coala_plan(plan, task, 0, space);
    *needed = 0;
    if (plan->is_tiled && (offload->terms.stranded || offload->terms.is_deferred))
        return coala_unmet_terms;
    if (plan->is_tiled && !task->operation->is_divisible)
        return coala_refusals[COALA_TOO_LARGE];
    if (!plan->is_tiled)
        find_copies(offload, bindings);
    if (pipeline->resident)
        coala_plan(plan, task, pipeline->resident, space);

    for (int i = 0; i < task->operation->operand_count; i++)
        *needed += plan->bytes[i];
    bool is_tight = plan->is_tiled || 2 * *needed + SMALLEST_ROOM / 2 > room;
    for (int i = 0; i < task->operation->operand_count; i++) {
        if (twin_of(offload, bindings, i) >= 0)
            continue;
        struct binding *binding = &bindings[i];
        size_t bytes = plan->bytes[i] > SMALLEST_BUFFER ? plan->bytes[i] : SMALLEST_BUFFER;
        const char *problem = offload->terms.stranded & ~pipeline->resident ? coala_unmet_terms
                              : binding->buffer
                                  ? NULL
                                  : coala_buffer_take(device, bytes, is_tight, &binding->buffer);
        if (problem) {
            return_buffers(offload, bindings, pipeline->resident);
            memset(bindings, 0, COALA_MAX_OPERANDS * sizeof *bindings);
            pipeline->resident = 0;
            return problem;
        }
        pipeline->memories[i] = binding->buffer->memory;
    }
    for (int i = 0, twin; i < task->operation->operand_count; i++)
        if ((twin = twin_of(offload, bindings, i)) >= 0) {
            pipeline->memories[i] = pipeline->memories[twin];
            pipeline->resident |= 1u << i;
        }
    return NULL;
}

static const char *bind(struct coala_offload *offload, struct binding *bindings) {
    size_t room = coala_buffer_limit(offload->routine->device->memory_bytes), needed;
    const char *problem;
    while ((problem = take_buffers(offload, bindings, room, &needed)) == coala_no_room &&
           needed / 2 >= SMALLEST_ROOM)
        room = needed / 2;
    return problem;
}

static void *pin_for_task(struct coala_device *device, const struct coala_operand *operand) {
    const struct coala_bus *bus = coala_bus_of(device);
    struct coala_range pages = coala_pages_around(coala_operand_range(operand)), mappings;
    float seconds[2];
    /* A driver pins for writing, which would give a file's pages private copies or new dates. */
    if (!bus || !coala_bus_seconds(bus, operand, false, seconds) ||
        coala_own_mappings(pages, &mappings))
        return NULL;
    return device->kind->pin(device, pages.start, coala_range_bytes(pages)) ? NULL : pages.start;
}

static void pin(struct coala_offload *offload, struct binding *bindings) {
    struct coala_device *device = offload->routine->device;
    const struct coala_task *task = &offload->task;
    unsigned large = coala_large_operands(task);
    if (!large || !device->can_pin || coala_other_client())
        return;
    for (int i = 0; i < task->operation->operand_count; i++) {
        const struct coala_operand *operand = &task->operands[i];
        struct binding *binding = &bindings[i];
        if (!(large >> i & 1) ||
            (operand->read ? offload->pipeline.resident >> i & 1 : offload->terms.is_deferred))
            continue;
        /* Pinning counts as a write, and what is kept is sent only once. */
        bool may_pin = operand->written || !binding->copy || coala_slot_of(binding->copy);
        binding->block = coala_pinning_hold(coala_operand_range(operand), device, may_pin);
        if (!binding->block && may_pin)
            binding->pinned_pages = pin_for_task(device, operand);
        offload->pipeline.pinned |= (unsigned)(binding->block || binding->pinned_pages) << i;
    }
}

static void unpin(struct coala_device *device, struct binding *bindings) {
    for (int i = 0; i < COALA_MAX_OPERANDS; i++)
        if (bindings[i].block)
            coala_pinning_release(bindings[i].block);
        else if (bindings[i].pinned_pages)
            device->kind->unpin(device, bindings[i].pinned_pages);
}

static struct coala_task tile_of(const struct coala_offload *offload, int64_t tile) {
    struct coala_task task = offload->task;
    coala_narrow_to_tile(&task, &offload->plan, tile);
    return task;
}

static void run_tiles(struct coala_offload *offload) {
    if (!offload->task.operation->is_divisible) {
        offload->problem = coala_run_whole(&offload->pipeline, &offload->task);
        return;
    }
    int64_t count = offload->is_rehearsal ? 1 : coala_tile_count(&offload->plan, &offload->task);
    while (offload->tiles_done < count) {
        struct coala_task tile = tile_of(offload, offload->tiles_done);
        if ((offload->problem = coala_pipeline_run(&offload->pipeline, &tile)))
            return;
        offload->tiles_done++;
    }
}

static void forget_results(const struct coala_task *task) {
    for (int i = 0; i < task->operation->operand_count; i++)
        if (task->operands[i].returned) {
            struct coala_operand result = coala_result_of(task, i);
            coala_residency_forget(coala_operand_range(&result));
        }
}

/* Whether an output's buffer now holds just what the operand does. */
static bool can_keep(const struct coala_offload *offload, int output) {
    const struct coala_task *task = &offload->task;
    struct coala_operand result = coala_result_of(task, output);
    return !offload->problem && !offload->plan.is_tiled &&
           coala_large_operands(task) >> output & 1 && result.returned && !result.triangle &&
           result.host == task->operands[output].host;
}

static uint64_t number_result(const struct coala_offload *offload, int output) {
    uint64_t watched = offload->terms.held >> output & 1
                           ? 0
                           : coala_residency_adopt(&offload->task, output, offload->site);
    return watched || output != offload->terms.output ? watched : offload->terms.result;
}

/* The operands whose buffers can be trusted now. A refusal has changed no input. */
static unsigned intact(const struct coala_offload *offload) {
    return !offload->problem                    ? ~0u
           : coala_is_refusal(offload->problem) ? offload->terms.stranded
                                                : 0;
}

static void run_bound(struct coala_offload *offload, struct binding *bindings) {
    const struct coala_task *task = &offload->task;
    forget_results(task);
    pin(offload, bindings);
    run_tiles(offload);
    unpin(offload->routine->device, bindings);
    /* Again, in case another thread has read them meanwhile. */
    forget_results(task);
    for (int i = 0; i < task->operation->operand_count; i++)
        if (task->operands[i].written)
            bindings[i].copy = can_keep(offload, i) ? number_result(offload, i) : 0;
}

static void run_on_device(struct coala_offload *offload) {
    struct binding bindings[COALA_MAX_OPERANDS] = {0};
    offload->task.whereabouts.deferred =
        offload->terms.is_deferred ? 1u << offload->terms.output : 0;
    if (coala_large_operands(&offload->task))
        coala_find_client();
    coala_buffers_trim_if_overdue(offload->routine->device);
    if ((offload->problem = bind(offload, bindings)))
        return;
    offload->pipeline.routine = offload->routine;
    offload->pipeline.plan = &offload->plan;
    offload->pipeline.keeps_output = offload->terms.is_deferred;
    offload->pipeline.is_dry = offload->is_rehearsal;
    if (offload->is_rehearsal)
        run_tiles(offload);
    else
        run_bound(offload, bindings);
    for (int i = 0; i < COALA_MAX_OPERANDS; i++)
        if (bindings[i].copy)
            coala_keeper_rouse();
    return_buffers(offload, bindings, intact(offload));
    if (!offload->problem && coala_routine_lacks_stacks(offload->routine, &offload->task)) {
        offload->routine->stacks = COALA_READY;
        coala_forget_decisions();
    }
}

/* The imaginary parts of a Hermitian matrix's diagonal need not be set. Several libraries multiply
 * them by zero all the same. */
static bool has_unset_diagonal(const struct coala_task *task) {
    const struct coala_operation *operation = task->operation;
    if (operation->level >= COALA_LAPACK || strncmp(operation->name + 1, "he", 2) != 0)
        return false;
    for (const struct coala_operand *each = task->operands;
         each < task->operands + operation->operand_count; each++)
        if (each->triangle && each->read && each->host) {
            struct coala_operand parts = {.host = each->host + operation->real_bytes,
                                          .rows = 1,
                                          .columns = each->columns,
                                          .leading = 2 * (each->leading + 1),
                                          .element_bytes = operation->real_bytes};
            return !coala_operand_is_finite(&parts, operation->real_bytes);
        }
    return false;
}

void coala_offload_run(struct coala_offload *offload) {
    struct coala_device *device = offload->routine->device;
    const struct coala_library *library = offload->routine->library;
    if (has_unset_diagonal(&offload->task)) {
        offload->problem = coala_refusals[COALA_NOT_FINITE];
        return;
    }
    /* Exit must not wait for a user's routine, since Python ends the threads that are in one. */
    if (library->users) {
        offload->problem = library->run(offload->routine, &offload->task, NULL);
        return;
    }
    if ((offload->problem = coala_device_take(device, true)))
        return;
    if (device->kind) {
        coala_note_use(device, true);
        run_on_device(offload);
        coala_note_use(device, false);
        /* A task that downloads nothing does not show that the device works. */
        if (offload->problem ? offload->problem != coala_unmet_terms
                             : !offload->terms.is_deferred && !offload->is_rehearsal)
            coala_device_note(device, offload->problem);
    } else if (!library->fft || !(offload->problem = coala_memory_limit_now())) {
        offload->problem = library->run(offload->routine, &offload->task, NULL);
    }
    coala_device_give_back(device);
}

void coala_offload_finish(const struct coala_offload *offload, const struct coala_callee *callee) {
    const struct coala_pipeline *pipeline = &offload->pipeline;
    if (!offload->tiles_done && !pipeline->cut_done && !pipeline->elements_done) {
        coala_task_call(&offload->task, callee);
        return;
    }
    struct coala_task tile = tile_of(offload, offload->tiles_done);
    coala_pipeline_finish(pipeline, &tile, callee);
    for (int64_t i = offload->tiles_done + 1; i < coala_tile_count(&offload->plan, &offload->task);
         i++) {
        tile = tile_of(offload, i);
        coala_task_call(&tile, callee);
    }
}
