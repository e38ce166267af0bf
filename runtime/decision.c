#include "decision.h"

#include <fenv.h>
#include <string.h>

#include "fft/plans.h"
#include "keep.h"
#include "occupancy.h"
#include "process.h"
#include "spinning.h"
#include "standing.h"
#include "text.h"

/* Policies compute in floating point, which must raise no flag and set off no trap. On x86-64 the
 * standard calls also save the x87 unit, which they do not use, and take ten times as long. */
#ifdef __x86_64__
typedef unsigned float_state;

static void hide_flags(float_state *state) {
    enum { MASK_ALL_TRAPS = 0x1f80 };
    *state = __builtin_ia32_stmxcsr();
    if ((*state & MASK_ALL_TRAPS) != MASK_ALL_TRAPS)
        __builtin_ia32_ldmxcsr(*state | MASK_ALL_TRAPS);
}

static void restore_flags(const float_state *state) {
    if (__builtin_ia32_stmxcsr() != *state)
        __builtin_ia32_ldmxcsr(*state);
}
#else
typedef fenv_t float_state;
#define hide_flags feholdexcept
#define restore_flags fesetenv
#endif

static void ask_policy(struct coala_memory *memory, const struct coala_task *task, int64_t *now) {
    const struct coala_original *original = memory->question.original;
    struct coala_decision *decision = &memory->decision;
    float_state state;
    hide_flags(&state);
    decision->is_final = false;
    /* Each round either ends with a ready routine, rules one out, or makes the one plan. */
    for (bool has_planned = false;;) {
        memory->epoch = coala_epoch;
        if (!decision->is_final || coala_routine_declines(decision->routine, task)) {
            *decision = (struct coala_decision){.where = memory->question.where,
                                                .routine = original->routine,
                                                .reason = memory->question.excuse,
                                                .valid_until = INT64_MAX};
            const struct coala_policy *policy = coala_policy();
            if (!decision->reason && !(decision->reason = coala_kept(task->operation)))
                policy->choose(policy, original, task, *now, decision);
        }
        if (decision->routine->state != COALA_READY) {
            coala_routine_open(decision->routine);
        } else if (!has_planned && coala_fft_lacks_plan(decision->routine, &task->shape)) {
            coala_fft_prepare(decision->routine, task);
            has_planned = true;
        } else {
            break;
        }
        *now = coala_now();
    }
    restore_flags(&state);
}

static struct coala_decision *recall(struct coala_decisions *decisions,
                                     const struct coala_original *original, const char *where,
                                     const struct coala_task *task, const char *excuse,
                                     int64_t *now) {
    struct coala_question question = {original, where, excuse, task->shape, task->whereabouts};
    struct coala_memory *memory =
        &decisions->memories[coala_mix(&question, sizeof question) >> (64 - COALA_REMEMBERED_BITS)];
    struct coala_decision *decision = &memory->decision;
    if (memory->epoch != coala_epoch || *now >= decision->valid_until ||
        memcmp(&memory->question, &question, sizeof question) != 0) {
        memory->question = question;
        ask_policy(memory, task, now);
    }
    return decision;
}

/* A few tasks are too few for a correction, so a slower one counts as it was. */
static int64_t rent_of(const struct coala_decision *decision) {
    int64_t latest = decision->estimate.corrections ? coala_latest(&decision->estimate) : 0;
    return decision->saving + (latest > decision->predicted ? latest - decision->predicted : 0);
}

static uint8_t occasion_of(struct coala_decisions *decisions, int64_t now) {
    bool has_paused = now - decisions->last_task > COALA_IDLE_AFTER && coala_has_used_device;
    decisions->last_task = now;
    if (!coala_policy()->counts_queues)
        return COALA_AFTER_PAUSE * has_paused;
    coala_note_caller(now);
    return COALA_AFTER_PAUSE * has_paused |
           COALA_AMONG_OTHERS * (coala_other_callers() || coala_others_bookings() > 0);
}

struct coala_decision *coala_decide(struct coala_decisions *decisions,
                                    const struct coala_original *original, const char *where,
                                    struct coala_task *task, const char *excuse, int64_t *now) {
    uint8_t occasion = task->whereabouts.occasion = occasion_of(decisions, *now);
    struct coala_decision *decision = recall(decisions, original, where, task, excuse, now);
    int streak = 0;
    if (decision->stakes.advantage > 0 && coala_large_operands(task)) {
        streak = coala_look(task, original);
        task->whereabouts.occasion = occasion | COALA_HAS_LOOKED;
        decision = recall(decisions, original, where, task, excuse, now);
    }
    /* Renting until the rent has matched the price, and then buying, costs at most twice what
     * knowing the future would. That holds for an upload, for opening a device, and for a plan. */
    if (decision->upload && streak + 2 > decision->upload / rent_of(decision)) {
        task->whereabouts.is_repaid = true;
        decision = recall(decisions, original, where, task, excuse, now);
    }
    if (decision->worth_spinning) {
        if (coala_spinning_is_repaid(decision->worth_spinning, *now)) {
            task->whereabouts.occasion |= COALA_MAY_SPIN;
            decision = recall(decisions, original, where, task, excuse, now);
        }
        coala_spinning_begins_at(*now + decision->predicted);
    }
    struct coala_routine *awaited = decision->awaited;
    if (awaited && awaited->library->fft && awaited->state == COALA_READY)
        coala_fft_await_plan(awaited, task, decision->saving, decision->opening);
    else if (awaited && (awaited->missed += decision->saving) >= decision->opening)
        coala_routine_open_in_background(awaited, task);
    return decision;
}
