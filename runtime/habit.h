/* Whether watching has paid, for operands of one site, role and size. A watch gains an upload each
 * time that its copy is used, and costs page faults if the program then writes the memory.
 *
 * One thread at a time calls these. */
#ifndef COALA_HABIT_H
#define COALA_HABIT_H

#include "task.h"

struct coala_habit {
    uint64_t key;
    int64_t balance;    /* nanoseconds */
    int patience;       /* for how many tasks an operand must seem the same, if that is negative */
    uint64_t last_copy; /* for residency.c */
};

/* It lives for ever, but may come to stand for other operands. */
struct coala_habit *coala_habit_of(const struct coala_task *task, int operand, const void *site);

/* Whether to watch an operand that has seemed the same for so many tasks. */
bool coala_habit_approves(const struct coala_habit *habit, int streak);

/* The nanoseconds that one use of a copy gains, by a fast bus and at most `advantage`. */
int64_t coala_habit_gain(size_t bytes, int64_t advantage);

/* Takes note of a watch that has ended. Its gain is negative if an upload for its sake was not
 * repaid. */
void coala_habit_settle(struct coala_habit *habit, size_t bytes, int64_t gain, bool was_written);

/* Takes note of an operand that was not watched, and would have been used again. */
void coala_habit_regret(struct coala_habit *habit);

#endif
