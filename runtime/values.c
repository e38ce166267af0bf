#include "values.h"

#include <errno.h>
#include <stdlib.h>

#include "duplicate.h"
#include "memory.h"
#include "outlook.h"
#include "scratch.h"

/* Sets our copies' numbers apart from residency.c's. */
static const uint64_t OWN_COPY = UINT64_C(1) << 63;

struct coala_values coala_values;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct {
    bool is_inside;
    bool is_forking; /* it has the mutex, while the program's own handlers may run */
    int error, cancel_state;
} own;

bool coala_values_lock(bool may_wait) {
    if (own.is_inside)
        return false;
    own.is_inside = true;
    if (!own.is_forking && (may_wait ? pthread_mutex_lock : pthread_mutex_trylock)(&lock) != 0)
        return own.is_inside = false;
    own.error = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &own.cancel_state);
    return true;
}

void coala_values_unlock(void) {
    if (!own.is_forking)
        pthread_mutex_unlock(&lock);
    pthread_setcancelstate(own.cancel_state, NULL);
    errno = own.error;
    own.is_inside = false;
}

/* A child inherits the recipes, and computes for itself what it finds stranded. */
static void before_fork(void) {
    if ((own.is_forking = !own.is_inside))
        pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    if (own.is_forking)
        pthread_mutex_unlock(&lock);
    own.is_forking = false;
}

void coala_values_watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}

static size_t column_of(const struct coala_operand *view) {
    return (size_t)view->rows * view->element_bytes;
}

static size_t pitch_of(const struct coala_operand *view) {
    return view->columns > 1 ? (size_t)view->leading * view->element_bytes : column_of(view);
}

bool coala_is_same_view(const struct coala_operand *a, const struct coala_operand *b) {
    if (a->host != b->host || a->matrices > 1 || b->matrices > 1 ||
        coala_operand_bytes(a) != coala_operand_bytes(b))
        return false;
    return (pitch_of(a) == column_of(a) && pitch_of(b) == column_of(b)) ||
           (pitch_of(a) == pitch_of(b) && column_of(a) == column_of(b));
}

bool coala_views_meet(const struct coala_operand *a, const struct coala_operand *b) {
    if (!coala_overlap(coala_operand_range(a), coala_operand_range(b)))
        return false;
    if (a->matrices > 1 || b->matrices > 1)
        return true;
    if (a->host > b->host)
        return coala_views_meet(b, a);
    /* Tiles of one matrix lie in each other's padding. */
    size_t pitch = pitch_of(a), shift = (size_t)(b->host - a->host) % pitch;
    return pitch != pitch_of(b) || shift < column_of(a) || shift + column_of(b) > pitch;
}

struct coala_value *coala_value_make(const struct coala_operand *view,
                                     const struct coala_holder *holder, struct coala_hold *hold) {
    int place = 0;
    while (place < COALA_MOST_VALUES && coala_values.slots[place].value)
        place++;
    struct coala_value *value = place < COALA_MOST_VALUES ? malloc(sizeof *value) : NULL;
    if (!value)
        return NULL;
    struct coala_slot *slot = &coala_values.slots[place];
    *value = (struct coala_value){.view = *view,
                                  .holder = holder,
                                  .hold = hold,
                                  .slot = slot,
                                  .is_awaited = true,
                                  .users = 1,
                                  .last_use = ++coala_values.clock};
    value->view.triangle = COALA_WHOLE;
    struct coala_range reach = hold ? hold->range : coala_operand_range(view);
    if (hold)
        hold->users++;
    slot->value = value;
    slot->start = reach.start;
    slot->end = reach.end;
    slot->copy = OWN_COPY | (value->last_use * COALA_MOST_VALUES + (uint64_t)place);
    coala_values.count += place == coala_values.count;
    return value;
}

struct coala_operand coala_value_saved(struct coala_value *value) {
    size_t bytes = coala_operand_bytes(&value->view);
    if (!value->saved && (value->saved = coala_scratch_allocate(bytes)))
        coala_values.saved_bytes += bytes;
    struct coala_operand packed = value->view;
    packed.host = value->saved;
    packed.leading = packed.rows;
    return packed;
}

void coala_value_unsave(struct coala_value *value) {
    if (!value->saved)
        return;
    coala_values.saved_bytes -= coala_operand_bytes(&value->view);
    coala_scratch_release(value->saved);
    value->saved = NULL;
}

struct coala_value *coala_value_snapshot(const struct coala_operand *view) {
    struct coala_value *value = malloc(sizeof *value);
    if (!value)
        return NULL;
    *value = (struct coala_value){.view = *view, .users = 1};
    struct coala_operand saved = coala_value_saved(value);
    if (!saved.host) {
        free(value);
        return NULL;
    }
    coala_duplicate(&saved, view);
    return value;
}

void coala_hold_tidy(struct coala_hold *hold) {
    if (!hold->release || hold->users)
        return;
    coala_values.ended_bytes -= coala_range_bytes(hold->range);
    hold->release(hold->range);
    free(hold);
}

static void vacate(struct coala_value *value) {
    struct coala_slot *slot = value->slot;
    slot->value = NULL;
    slot->start = slot->end = NULL;
    slot->devices = 0;
    value->slot = NULL;
    while (coala_values.count && !coala_values.slots[coala_values.count - 1].value)
        coala_values.count--;
    if (value->hold) {
        value->hold->users--;
        coala_hold_tidy(value->hold);
    }
    value->hold = NULL;
}

void coala_value_tidy(struct coala_value *value) {
    bool is_wanted = value->is_current || value->is_awaited;
    struct coala_recipe *recipe = value->recipe;
    if (recipe && (value->is_home || value->saved || (!is_wanted && !value->users))) {
        value->recipe = NULL;
        coala_values.recipe_count--;
        for (int i = 0; i < COALA_MAX_OPERANDS; i++)
            if (recipe->inputs[i])
                coala_value_let_go(recipe->inputs[i]);
        free(recipe);
    }
    if (!is_wanted && (value->saved || !value->users))
        value->is_home = false;
    if (!value->users && (value->is_home || !is_wanted))
        coala_value_unsave(value);
    if (value->slot) {
        value->slot->is_only_copy = is_wanted && value->recipe;
        if (!is_wanted)
            value->slot->copy = 0;
        if (!is_wanted && !value->is_home)
            vacate(value);
    }
    if (!is_wanted && !value->users)
        free(value);
}

void coala_value_let_go(struct coala_value *value) {
    value->users--;
    coala_value_tidy(value);
}

void coala_value_outdate(struct coala_value *value) {
    if (value->is_current)
        coala_outlook_close(value);
    value->is_current = false;
    coala_value_tidy(value);
}

bool coala_values_are_near(struct coala_range range) {
    for (int i = 0; i < coala_values.count; i++) {
        const struct coala_slot *slot = &coala_values.slots[i];
        if (coala_overlap((struct coala_range){slot->start, slot->end}, range))
            return true;
    }
    return false;
}

struct coala_slot *coala_slot_of(uint64_t copy) {
    struct coala_slot *slot = &coala_values.slots[copy % COALA_MOST_VALUES];
    return copy & OWN_COPY && slot->copy == copy ? slot : NULL;
}
