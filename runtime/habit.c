#include "habit.h"

#include "keeper.h"
#include "text.h"

enum {
    HABIT_BITS = 10,
    /* Bytes a nanosecond. */
    UPLOADING = 32,
    REWRITING = 2,
    WATCHING = 1024,
    LEAST_PATIENCE_AFTER_WRITE = 4,
    MOST_PATIENCE = 1024,
};

static struct coala_habit habits[1 << HABIT_BITS];

struct coala_habit *coala_habit_of(const struct coala_task *task, int operand, const void *site) {
    uint64_t traits[3 + COALA_MAX_OPTIONS] = {
        (uintptr_t)site, (uint64_t)operand,
        (uint64_t)__builtin_clzll(coala_operand_bytes(&task->operands[operand]))};
    for (int i = 0; i < COALA_MAX_OPTIONS; i++)
        traits[3 + i] = task->shape.options[i];
    uint64_t key = coala_mix(traits, sizeof traits);
    struct coala_habit *habit = &habits[key >> (64 - HABIT_BITS)];
    if (habit->key != key)
        *habit = (struct coala_habit){.key = key, .patience = 1};
    return habit;
}

bool coala_habit_approves(const struct coala_habit *habit, int streak) {
    return habit->balance >= 0 || streak >= habit->patience;
}

int64_t coala_habit_gain(size_t bytes, int64_t advantage) {
    int64_t upload = (int64_t)(bytes / UPLOADING);
    return advantage < 0 ? 0 : advantage < upload ? advantage : upload;
}

void coala_habit_settle(struct coala_habit *habit, size_t bytes, int64_t gain, bool was_written) {
    int64_t rewriting = (int64_t)(bytes / REWRITING), until_noticed = 2 * COALA_SHORTEST_NAP;
    rewriting =
        (rewriting < until_noticed ? rewriting : until_noticed) + (int64_t)(bytes / WATCHING);
    int64_t cost = (int64_t)(bytes / WATCHING) + (was_written ? rewriting : 0);
    /* Bounded, so that the distant past is soon outweighed. */
    int64_t balance = habit->balance + gain - cost;
    habit->balance = balance > rewriting ? rewriting : balance < -rewriting ? -rewriting : balance;
    if (gain < (was_written ? cost : 0) && habit->patience < MOST_PATIENCE)
        habit->patience = habit->patience == 1 ? LEAST_PATIENCE_AFTER_WRITE : 2 * habit->patience;
}

void coala_habit_regret(struct coala_habit *habit) {
    if (habit->patience == 1 && habit->balance < 0)
        habit->balance = 0;
}
