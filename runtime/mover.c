#include "mover.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "crew.h"
#include "machine.h"

enum {
    MOST_THREADS = 12,
    SLOTS = 32,
    SLOT_BYTES = 1 << 20,
    /* Below this, queueing a copy costs as much as the copy. */
    SMALLEST_PANEL = 256 << 10,
    /* The caller copies this many in the time that it takes a helper to wake. */
    PANELS_ALONE = 3,
};

/* An upload takes a slot through TO_COPY, COPYING, COPIED and ON_BUS; a download takes it through
 * ON_BUS first. Helpers touch a slot only from TO_COPY to COPIED. */
enum stage { VACANT, TO_COPY, COPYING, COPIED, ON_BUS };

/* A run of bytes of one operand, as it lies in its buffer. */
struct panel {
    const struct coala_operand *operand;
    size_t offset, bytes;
    enum coala_direction direction;
};

struct slot {
    struct panel panel;
    char *pinned;
    void *event;
};

struct coala_mover {
    struct coala_crew crew;
    struct slot slots[SLOTS];
    _Alignas(64) _Atomic uint8_t stages[SLOTS];
};

struct transfer {
    struct coala_device *device;
    const struct coala_operand *const *operands; /* those that are not yet all in slots */
    int operand_count;
    struct panel next;
    int busy_slots;
    /* The slots that are on the bus, in the order in which they will leave it. */
    uint8_t queue[SLOTS];
    unsigned queue_first, queue_end;
    const char *problem;
    coala_panel_handler *missing;
    void *context;
};

/* Past the caches: the bus reads what lies in a core's cache more slowly than memory. */
static void copy_for_bus(char *to, const char *from, size_t bytes) {
#ifdef __x86_64__
    if (bytes >= 1024) {
        size_t head = -(uintptr_t)to % 64;
        memcpy(to, from, head);
        for (to += head, from += head, bytes -= head; bytes >= 64;
             to += 64, from += 64, bytes -= 64) {
            __builtin_prefetch(from + 1024);
            for (int i = 0; i < 4; i++)
                _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i *)from + i));
        }
    }
#endif
    memcpy(to, from, bytes);
}

static void copy_panel(const struct panel *panel, char *pinned) {
    const struct coala_operand *operand = panel->operand;
    size_t stride = (size_t)operand->leading * operand->element_bytes;
    size_t run = operand->leading == operand->rows ? coala_operand_bytes(operand)
                                                   : (size_t)operand->rows * operand->element_bytes;
    size_t column = panel->offset / run, within = panel->offset % run;
    for (size_t left = panel->bytes; left > 0; column++, within = 0) {
        char *host = operand->host + column * stride + within;
        size_t bytes = run - within < left ? run - within : left;
        if (panel->direction == COALA_TO_DEVICE)
            copy_for_bus(pinned, host, bytes);
        else
            memcpy(host, pinned, bytes);
        pinned += bytes;
        left -= bytes;
    }
#ifdef __x86_64__
    _mm_sfence();
#endif
}

static bool copy_any_panel(void *argument) {
    struct coala_mover *mover = argument;
    for (int i = 0; i < SLOTS; i++) {
        uint8_t expected = TO_COPY;
        if (mover->stages[i] == TO_COPY &&
            atomic_compare_exchange_strong(&mover->stages[i], &expected, COPYING)) {
            copy_panel(&mover->slots[i].panel, mover->slots[i].pinned);
            mover->stages[i] = COPIED;
            return true;
        }
    }
    return false;
}

const char *coala_mover_open(struct coala_device *device) {
    void *ring;
    const char *problem = device->kind->allocate_pinned(device, SLOTS * SLOT_BYTES, &ring);
    if (problem)
        return problem;
    struct coala_mover *mover = aligned_alloc(_Alignof(struct coala_mover), sizeof *mover);
    if (!mover)
        return "out of memory";
    memset(mover, 0, sizeof *mover);
    for (int i = 0; i < SLOTS; i++)
        mover->slots[i].pinned = (char *)ring + i * SLOT_BYTES;
    int threads = coala_thread_limit() < MOST_THREADS ? coala_thread_limit() : MOST_THREADS;
    coala_crew_init(&mover->crew, threads - 1, copy_any_panel, mover);
    device->mover = mover;
    return NULL;
}

static void vacate(struct transfer *transfer, int index) {
    transfer->device->mover->stages[index] = VACANT;
    transfer->busy_slots--;
}

static void report_missing(const struct transfer *transfer, const struct panel *panel) {
    size_t size = panel->operand->element_bytes;
    if (transfer->missing)
        transfer->missing(transfer->context, (int64_t)(panel->offset / size),
                          (int64_t)((panel->offset + panel->bytes) / size));
}

static void give_up(struct transfer *transfer, int index, const char *problem) {
    transfer->problem = transfer->problem ? transfer->problem : problem;
    report_missing(transfer, &transfer->device->mover->slots[index].panel);
    vacate(transfer, index);
}

static void put_on_bus(struct transfer *transfer, int index) {
    struct coala_device *device = transfer->device;
    struct slot *slot = &device->mover->slots[index];
    const struct panel *panel = &slot->panel;
    const char *problem =
        device->kind->copy(device, panel->direction, panel->operand->buffer->memory, panel->offset,
                           slot->pinned, panel->bytes, &slot->event);
    if (problem) {
        give_up(transfer, index, problem);
        return;
    }
    device->mover->stages[index] = ON_BUS;
    transfer->queue[transfer->queue_end++ % SLOTS] = (uint8_t)index;
}

/* Takes the oldest slot off the bus. False if there is none, or it would have had to wait. */
static bool take_off_bus(struct transfer *transfer, bool may_wait) {
    struct coala_device *device = transfer->device;
    int index = transfer->queue[transfer->queue_first % SLOTS];
    struct slot *slot = &device->mover->slots[index];
    if (transfer->queue_first == transfer->queue_end ||
        !(may_wait || device->kind->is_over(device, slot->event)))
        return false;
    transfer->queue_first++;
    const char *problem = device->kind->wait(device, &slot->event);
    if (problem)
        give_up(transfer, index, problem);
    else if (slot->panel.direction == COALA_TO_HOST)
        device->mover->stages[index] = TO_COPY;
    else
        vacate(transfer, index);
    return true;
}

static bool has_more(const struct transfer *transfer) {
    return transfer->operand_count > 0 && !transfer->problem;
}

static void begin_panel(struct transfer *transfer, int index) {
    struct panel *next = &transfer->next, *panel = &transfer->device->mover->slots[index].panel;
    next->operand = *transfer->operands;
    *panel = *next;
    size_t rest = coala_operand_bytes(next->operand) - next->offset;
    next->offset += next->bytes;
    if (rest <= next->bytes) {
        panel->bytes = rest;
        next->offset = 0;
        transfer->operands++;
        transfer->operand_count--;
    }
    transfer->busy_slots++;
    if (panel->direction == COALA_TO_HOST)
        put_on_bus(transfer, index);
    else
        transfer->device->mover->stages[index] = TO_COPY;
}

/* Moves every slot on as far as it goes without waiting, and returns how many are left to copy. */
static int tend_slots(struct transfer *transfer) {
    struct coala_mover *mover = transfer->device->mover;
    while (take_off_bus(transfer, false))
        continue;
    int to_copy = 0;
    for (int i = 0; i < SLOTS; i++) {
        if (mover->stages[i] == COPIED) {
            if (transfer->next.direction == COALA_TO_DEVICE)
                put_on_bus(transfer, i);
            else
                vacate(transfer, i);
        }
        if (mover->stages[i] == VACANT && has_more(transfer))
            begin_panel(transfer, i);
        enum stage stage = mover->stages[i];
        to_copy += stage == TO_COPY || stage == COPYING;
    }
    return to_copy;
}

static void move(struct transfer *transfer) {
    struct coala_mover *mover = transfer->device->mover;
    size_t bytes = 0;
    for (int i = 0; i < transfer->operand_count; i++)
        bytes += coala_operand_bytes(transfer->operands[i]);
    /* Large panels, as long as there are enough of them to fill the ring. */
    transfer->next.bytes = SMALLEST_PANEL;
    while (transfer->next.bytes < SLOT_BYTES && transfer->next.bytes * 2 * SLOTS <= bytes)
        transfer->next.bytes *= 2;
    bool wants_help = bytes > PANELS_ALONE * SMALLEST_PANEL;

    while (has_more(transfer) || transfer->busy_slots > 0) {
        int to_copy = tend_slots(transfer);
        coala_crew_call(&mover->crew, wants_help ? to_copy - 1 : 0);
        if (!copy_any_panel(mover) && !take_off_bus(transfer, to_copy == 0))
            coala_pause();
    }
}

const char *coala_upload(struct coala_device *device, const struct coala_operand *const *operands,
                         int count) {
    struct transfer upload = {.device = device,
                              .operands = operands,
                              .operand_count = count,
                              .next.direction = COALA_TO_DEVICE};
    move(&upload);
    return upload.problem;
}

const char *coala_download(struct coala_device *device, const struct coala_operand *operand,
                           coala_panel_handler *missing, void *context) {
    struct transfer download = {.device = device,
                                .operands = &operand,
                                .operand_count = 1,
                                .next.direction = COALA_TO_HOST,
                                .missing = missing,
                                .context = context};
    move(&download);
    if (download.operand_count > 0) {
        download.next.bytes = coala_operand_bytes(operand) - download.next.offset;
        report_missing(&download, &download.next);
    }
    return download.problem;
}
