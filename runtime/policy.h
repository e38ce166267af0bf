/* Policies pick a routine for a task. One of them is in force for the whole process, except on the
 * threads of an executor. */
#ifndef COALA_POLICY_H
#define COALA_POLICY_H

#include "original.h"
#include "split.h"

/* Times are nanoseconds, and zero where the policy predicts nothing. */
struct coala_decision {
    const char *where;             /* the site, which the policy is given */
    struct coala_routine *routine; /* which the caller opens, if it is not ready */
    const char *reason;
    int64_t predicted;
    int64_t on_original; /* what it would have taken there */
    int64_t valid_until;
    int abreast;   /* how many such tasks its device can work on at once; 0 counts as 1 */
    bool is_final; /* the policy need not be asked again once the routine is open */
    bool passes;   /* the original has it, and such calls need not even be looked at */

    struct coala_split split; /* whose first share is the routine's */

    /* Its corrections are null unless the task's time could change later decisions. */
    struct coala_estimate estimate;

    /* If a device has an advantage, the policy is asked again with the operands' whereabouts. */
    struct coala_stakes stakes;

    /* What each such task would save on a routine that is better in the long run. That waits either
     * for being opened or planned, or else for an upload of the steady operands. Once they have
     * been reused enough to repay it, the policy is asked again and told so. */
    int64_t saving, opening, upload;
    struct coala_routine *awaited; /* null unless it is for one of the first two */

    /* For how long a pool could spin on what its threads would save. Once such tasks have repaid
     * that, the policy is asked again and told so. */
    int64_t worth_spinning;

    struct coala_counts *row; /* in the trace; the probe's own */
};

struct coala_policy {
    /* Finds a decision for the original, and changes what it wants to. It may use floating point,
     * and never picks a routine that declines the task. Only a user's may wait or take a lock. */
    void (*choose)(const struct coala_policy *policy, const struct coala_original *original,
                   const struct coala_task *task, int64_t now, struct coala_decision *decision);
    /* Null, or what gives the volume below which it always keeps the original. */
    uint64_t (*floor)(void);
    /* Null, or what says whether memory from the pool could be of use. */
    bool (*may_use_device)(const struct coala_policy *policy);
    bool is_hands_off;  /* every call is to reach its original just as it was made */
    bool counts_queues; /* so tasks have to be booked on their devices */
    const struct coala_library *library; /* of "prefer:" */
    struct coala_device *device;         /* of a thread that is confined */
    const struct coala_policy *thawed;   /* of "frozen:" */
    struct coala_adviser *adviser;       /* of a user's */
    const char *reason;
};

extern const struct coala_policy coala_fastest, coala_throughput, coala_energy;

/* These lack their particulars. */
extern const struct coala_policy coala_prefer, coala_frozen, coala_advised;

const struct coala_policy *coala_policy(void);

/* Null unless a user's code makes the choices. */
static inline struct coala_adviser *coala_adviser_of(const struct coala_policy *policy) {
    return (policy->thawed ? policy->thawed : policy)->adviser;
}

/* Puts a policy in force by its name; null means $COALA_POLICY, or else "fastest". A name that is
 * not known keeps every call where it is, and becomes the reason. */
void coala_policy_set(const char *name);

/* Looks the name up again, since a library or a policy has been added. */
void coala_policy_renew(void);

/* Puts in force a policy that has no name. It has to last for ever. */
void coala_policy_use(const struct coala_policy *policy);

/* The same for the calling thread alone, until it gives null. The floor is no higher than `floor`
 * while any thread has a policy of its own. */
void coala_policy_use_on_thread(const struct coala_policy *policy, uint64_t floor);

/* A reason, and after it why the task's operands cannot stay on a device, if that is so. */
const char *coala_with_obstacle(const char *reason, const struct coala_task *task);

/* A call whose volume is below this needs no look at all. It is 0 while calls are recorded. */
extern _Atomic uint64_t coala_floor;

/* Remembered decisions are those of this epoch. */
extern _Atomic uint64_t coala_epoch;

/* Starts a new epoch and sets the floor. Called after whatever could change a decision. */
void coala_forget_decisions(void);

#endif
