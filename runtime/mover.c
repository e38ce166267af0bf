#include "mover.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "crew.h"
#include "machine.h"

#ifndef TUNE_SEATS
#define TUNE_SEATS 12
#endif
#ifndef TUNE_SLOT
#define TUNE_SLOT (1 << 20)
#endif
#ifndef TUNE_SMALL
#define TUNE_SMALL (256 << 10)
#endif
enum {
    MOST_SEATS = TUNE_SEATS,
    SLOT_BYTES = TUNE_SLOT,
    /* Below this, waking a thread and queueing a copy cost more than they save. */
    SMALLEST_PANEL = TUNE_SMALL,
};

struct slot {
    char *pinned;
    void *event;
    int64_t panel; /* the one in flight, or -1 */
};

struct coala_mover {
    struct coala_crew crew;
    int seats;
    struct slot slots[MOST_SEATS][2];
};

struct transfer {
    struct coala_device *device;
    enum coala_direction direction;
    const struct coala_operand *const *operands;
    size_t panel_bytes;
    int64_t panel_count;
    _Atomic int64_t next_panel;
    bool *is_written; /* for each panel of a download */
    const char *_Atomic problem;
};

/* A run of bytes of one operand, as it lies in its buffer. */
struct panel {
    const struct coala_operand *operand;
    size_t offset, bytes;
};

const char *coala_mover_open(struct coala_device *device) {
    struct coala_mover *mover = calloc(1, sizeof *mover);
    if (!mover)
        return "out of memory";
    mover->seats = coala_thread_limit() < MOST_SEATS ? coala_thread_limit() : MOST_SEATS;
    void *ring;
    size_t ring_bytes = (size_t)mover->seats * 2 * SLOT_BYTES;
    const char *problem = device->kind->allocate_pinned(device, ring_bytes, &ring);
    if (problem) {
        free(mover);
        return problem;
    }
    for (int i = 0; i < mover->seats * 2; i++)
        mover->slots[i / 2][i % 2] =
            (struct slot){.pinned = (char *)ring + (size_t)i * SLOT_BYTES, .panel = -1};
    coala_crew_init(&mover->crew);
    device->mover = mover;
    return NULL;
}

static int64_t panels_in(const struct coala_operand *operand, size_t panel_bytes) {
    return (int64_t)((coala_operand_bytes(operand) + panel_bytes - 1) / panel_bytes);
}

static struct panel panel_at(const struct transfer *transfer, int64_t index) {
    const struct coala_operand *const *operand = transfer->operands;
    for (; index >= panels_in(*operand, transfer->panel_bytes); operand++)
        index -= panels_in(*operand, transfer->panel_bytes);
    size_t offset = (size_t)index * transfer->panel_bytes;
    size_t rest = coala_operand_bytes(*operand) - offset;
    return (struct panel){*operand, offset,
                          rest < transfer->panel_bytes ? rest : transfer->panel_bytes};
}

/* Copies a panel between the host's columns and a slot. */
static void stage(struct panel panel, char *pinned, enum coala_direction direction) {
    const struct coala_operand *operand = panel.operand;
    size_t stride = (size_t)operand->leading * operand->element_bytes;
    size_t run = operand->leading == operand->rows ? coala_operand_bytes(operand)
                                                   : (size_t)operand->rows * operand->element_bytes;
    size_t column = panel.offset / run, within = panel.offset % run;
    for (size_t left = panel.bytes; left > 0; column++, within = 0) {
        char *host = operand->host + column * stride + within;
        size_t bytes = run - within < left ? run - within : left;
        if (direction == COALA_TO_DEVICE)
            memcpy(pinned, host, bytes);
        else
            memcpy(host, pinned, bytes);
        pinned += bytes;
        left -= bytes;
    }
}

static bool succeeded(struct transfer *transfer, const char *problem) {
    const char *none = NULL;
    if (problem)
        atomic_compare_exchange_strong(&transfer->problem, &none, problem);
    return !problem;
}

/* Puts the next panel in flight. False if there is none, or the transfer has failed. */
static bool begin_panel(struct transfer *transfer, struct slot *slot) {
    int64_t index = transfer->next_panel++;
    if (index >= transfer->panel_count || transfer->problem)
        return false;
    struct panel panel = panel_at(transfer, index);
    if (transfer->direction == COALA_TO_DEVICE)
        stage(panel, slot->pinned, COALA_TO_DEVICE);
    struct coala_device *device = transfer->device;
    if (!succeeded(transfer,
                   device->kind->copy(device, transfer->direction, panel.operand->buffer->memory,
                                      panel.offset, slot->pinned, panel.bytes, &slot->event)))
        return false;
    slot->panel = index;
    return true;
}

static void end_panel(struct transfer *transfer, struct slot *slot) {
    if (slot->panel < 0)
        return;
    if (succeeded(transfer, transfer->device->kind->wait(transfer->device, &slot->event)) &&
        transfer->direction == COALA_TO_HOST) {
        stage(panel_at(transfer, slot->panel), slot->pinned, COALA_TO_HOST);
        transfer->is_written[slot->panel] = true;
    }
    slot->panel = -1;
}

static void move_panels(void *argument, int seat) {
    struct transfer *transfer = argument;
    struct slot *slots = transfer->device->mover->slots[seat];
    if (!succeeded(transfer, coala_device_enter(transfer->device)))
        return;
    int turn = 0;
    while (begin_panel(transfer, &slots[turn])) {
        turn = !turn;
        end_panel(transfer, &slots[turn]);
    }
    end_panel(transfer, &slots[!turn]);
    coala_device_leave(transfer->device);
}

/* Cuts the operands into panels: large ones if there are still enough to keep every seat busy. */
static void plan(struct transfer *transfer, int operand_count) {
    size_t bytes = 0;
    for (int i = 0; i < operand_count; i++)
        bytes += coala_operand_bytes(transfer->operands[i]);
    transfer->panel_bytes = SMALLEST_PANEL;
    while (transfer->panel_bytes < SLOT_BYTES &&
           transfer->panel_bytes * 4 * (size_t)transfer->device->mover->seats < bytes)
        transfer->panel_bytes *= 2;
    for (int i = 0; i < operand_count; i++)
        transfer->panel_count += panels_in(transfer->operands[i], transfer->panel_bytes);
}

static const char *move(struct transfer *transfer) {
    struct coala_mover *mover = transfer->device->mover;
    int64_t useful = (transfer->panel_count + 1) / 2;
    coala_crew_run(&mover->crew, useful < mover->seats ? (int)useful : mover->seats, move_panels,
                   transfer);
    return transfer->problem;
}

const char *coala_upload(struct coala_device *device, const struct coala_operand *const *operands,
                         int count) {
    struct transfer upload = {.device = device, .direction = COALA_TO_DEVICE, .operands = operands};
    plan(&upload, count);
    return count > 0 ? move(&upload) : NULL;
}

const char *coala_download(struct coala_device *device, const struct coala_operand *operand,
                           coala_panel_handler *missing, void *context) {
    struct transfer download = {.device = device, .direction = COALA_TO_HOST, .operands = &operand};
    plan(&download, 1);
    bool *is_written = download.is_written = calloc((size_t)download.panel_count, sizeof(bool));
    const char *problem = is_written ? move(&download) : "out of memory";

    int64_t elements = operand->rows * operand->columns;
    int64_t per_panel = (int64_t)(download.panel_bytes / operand->element_bytes);
    for (int64_t first = 0, end = 0; problem && first < download.panel_count; first = ++end) {
        while (end < download.panel_count && !(is_written && is_written[end]))
            end++;
        if (end > first)
            missing(context, first * per_panel,
                    end < download.panel_count ? end * per_panel : elements);
    }
    free(is_written);
    return problem;
}
