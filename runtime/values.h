/* Values: what operands in held memory contain, and where that is. A value is current while it is
 * what the program would find there, and at home while the host's memory has it. One that is
 * current and not at home is stranded: it lies on a device, and has a recipe. Recipes keep their
 * inputs alive, so the host can always compute it again.
 *
 * Call these with the lock, unless a comment says otherwise. It is taken before a device's. */
#ifndef COALA_VALUES_H
#define COALA_VALUES_H

#include "original.h"

enum { COALA_MOST_VALUES = 256 };

/* Memory that is held. It outlasts the holder's use while values are at home in it. */
struct coala_hold {
    struct coala_hold *next;
    struct coala_range range;
    const struct coala_holder *holder; /* null for held.h's own callers */
    uint64_t group;
    int users;
    void (*release)(struct coala_range range); /* set when it ends */
};

struct coala_recipe {
    struct coala_task task;
    struct coala_value *inputs[COALA_MAX_OPERANDS];
    const struct coala_original *original;
    const struct coala_routine *routine;
    const char *reason;
};

struct coala_value {
    struct coala_operand view;
    const struct coala_holder *holder;
    struct coala_hold *hold; /* null if its memory is only lent */
    struct coala_slot *slot; /* null unless it is current, at home, or being computed */
    bool is_current, is_home, is_awaited;
    char *saved; /* null, or a packed copy */
    struct coala_recipe *recipe;
    int users; /* recipes, and whoever works on it */
    uint64_t last_use, search;
    bool is_found; /* by that search */

    /* What the policy goes by: see outlook.h. */
    struct coala_outlook *outlook, *investor;
    int streak, waited;
    bool is_result;
    int64_t debt;
};

/* What can be asked of a value without the lock. */
struct coala_slot {
    struct coala_value *value;
    char *_Atomic start, *_Atomic end; /* of its hold, or else of its view */
    _Atomic uint64_t copy;             /* as buffers know it; 0 once it is not current */
    _Atomic uint32_t devices;
    _Atomic bool is_only_copy;
};

extern struct coala_values {
    struct coala_slot slots[COALA_MOST_VALUES];
    _Atomic int count; /* up to the last slot in use */
    int recipe_count;
    size_t saved_bytes, ended_bytes;
    uint64_t clock;
} coala_values;

/* The body may let any value go. */
#define FOR_EACH_VALUE(each)                                                                       \
    for (struct coala_slot *slot = coala_values.slots;                                             \
         slot < coala_values.slots + coala_values.count; slot++)                                   \
        for (struct coala_value *each = slot->value; each; each = NULL)

/* Fails if this thread is in the middle of such work, or if the lock is busy and it may not wait.
 * Unlocking restores errno. */
bool coala_values_lock(bool may_wait);
void coala_values_unlock(void);

static inline bool coala_is_stranded(const struct coala_value *value) {
    return value->is_current && !value->is_home;
}

/* Whether two operands are the same bytes on a device, and whether they may share any. */
bool coala_is_same_view(const struct coala_operand *a, const struct coala_operand *b);
bool coala_views_meet(const struct coala_operand *a, const struct coala_operand *b);

/* A value that is awaited, with one user. Null if there is no slot, or no memory. */
struct coala_value *coala_value_make(const struct coala_operand *view,
                                     const struct coala_holder *holder, struct coala_hold *hold);

/* A value without a slot that has one user, and is what an operand holds now. Or null. */
struct coala_value *coala_value_snapshot(const struct coala_operand *view);

/* Its copy, as an operand. That is allocated if need be, and `host` is null if it cannot be. */
struct coala_operand coala_value_saved(struct coala_value *value);
void coala_value_unsave(struct coala_value *value);

/* After any change to a value, frees what is not needed, which may be the value. */
void coala_value_tidy(struct coala_value *value);

/* These two tidy it. */
void coala_value_let_go(struct coala_value *value);
void coala_value_outdate(struct coala_value *value);

/* Releases a hold that has ended, unless it has users. */
void coala_hold_tidy(struct coala_hold *hold);

/* The rest takes no lock. */

/* Whether a touch of a range could concern any value. */
bool coala_values_are_near(struct coala_range range);

/* The slot of a value by the number of its copy. Null if that is stale, or is residency.h's own. */
struct coala_slot *coala_slot_of(uint64_t copy);

void coala_values_watch_forks(void);

#endif
