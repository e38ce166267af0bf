#include "plans.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../memory.h"
#include "../network.h"
#include "../offload.h"
#include "../policy.h"
#include "../process.h"
#include "../text.h"

enum { MOST_PLANS = 64, MOST_BYTES = 256 << 20, AWAITED_BITS = 8 };

/* A mark is the hash of a routine and a shape, with these flags. */
enum { IS_THERE = 1, HAS_FAILED = 2 };

struct coala_fft_plans {
    _Atomic uint64_t marks[MOST_PLANS];
    struct coala_fft_plan *plans[MOST_PLANS];
    size_t bytes;
    uint64_t clock;
};

/* For all devices' caches, a few instructions at a time. No library is called under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    _Atomic uint64_t mark;
    _Atomic int64_t missed;
} awaited[1 << AWAITED_BITS];
static _Atomic bool is_preparing; /* in the background, where one thread at a time does */

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    is_preparing = false;
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static struct coala_fft_key key_of(const struct coala_routine *routine,
                                   const struct coala_shape *shape) {
    struct coala_fft_key key = {.routine = routine};
    memcpy(key.shape.sizes, shape->sizes, sizeof shape->sizes);
    if (!routine->device->kind) {
        key.shape.options[COALA_FFT_DIRECTION] = shape->options[COALA_FFT_DIRECTION];
        key.shape.reads_output = shape->reads_output;
    }
    return key;
}

static uint64_t mark_of(const struct coala_fft_key *key) {
    return (coala_mix(key, offsetof(struct coala_fft_key, steps)) & ~(uint64_t)HAS_FAILED) |
           IS_THERE;
}

enum coala_state coala_fft_state(const struct coala_routine *routine,
                                 const struct coala_shape *shape) {
    const struct coala_fft_plans *cache = routine->device->plans;
    struct coala_fft_key key = key_of(routine, shape);
    uint64_t mark = mark_of(&key);
    enum coala_state state = COALA_CLOSED;
    for (int i = 0; cache && i < MOST_PLANS && state != COALA_READY; i++) {
        uint64_t each = cache->marks[i];
        state = each == mark ? COALA_READY : each == (mark | HAS_FAILED) ? COALA_FAILED : state;
    }
    return state;
}

static struct coala_fft_plan *find(const struct coala_fft_key *key) {
    struct coala_fft_plan *plan = NULL;
    uint64_t mark = mark_of(key) | HAS_FAILED;
    pthread_mutex_lock(&lock);
    struct coala_fft_plans *cache = key->routine->device->plans;
    for (int i = 0; cache && i < MOST_PLANS && !plan; i++)
        if ((cache->marks[i] | HAS_FAILED) == mark &&
            !memcmp(&cache->plans[i]->key, key, sizeof *key)) {
            plan = cache->plans[i];
            plan->users++;
            plan->last_use = ++cache->clock;
        }
    pthread_mutex_unlock(&lock);
    return plan;
}

void coala_fft_give_back(struct coala_fft_plan *plan) {
    pthread_mutex_lock(&lock);
    bool is_last = --plan->users == 0;
    pthread_mutex_unlock(&lock);
    if (is_last && !plan->has_failed)
        plan->key.routine->library->fft->destroy(plan);
    if (is_last)
        free(plan);
}

/* Either puts a plan into the cache and returns null, or takes the oldest out and returns that. A
 * plan that is over the bound by itself is kept alone. */
static struct coala_fft_plan *put_or_evict(struct coala_fft_plans *cache,
                                           struct coala_fft_plan *plan) {
    int vacant = -1, oldest = -1;
    for (int i = 0; i < MOST_PLANS; i++)
        if (!cache->plans[i])
            vacant = i;
        else if (oldest < 0 || cache->plans[i]->last_use < cache->plans[oldest]->last_use)
            oldest = i;
    if (vacant >= 0 && (oldest < 0 || cache->bytes + plan->bytes <= MOST_BYTES)) {
        plan->users++;
        plan->last_use = ++cache->clock;
        cache->bytes += plan->bytes;
        cache->plans[vacant] = plan;
        cache->marks[vacant] = mark_of(&plan->key) | HAS_FAILED * plan->has_failed;
        return NULL;
    }
    struct coala_fft_plan *evicted = cache->plans[oldest];
    cache->marks[oldest] = 0;
    cache->plans[oldest] = NULL;
    cache->bytes -= evicted->bytes;
    return evicted;
}

static void keep(struct coala_fft_plan *plan) {
    struct coala_device *device = plan->key.routine->device;
    for (struct coala_fft_plan *evicted = plan; evicted;) {
        pthread_mutex_lock(&lock);
        if (!device->plans)
            device->plans = calloc(1, sizeof *device->plans);
        evicted = device->plans ? put_or_evict(device->plans, plan) : NULL;
        pthread_mutex_unlock(&lock);
        if (evicted)
            coala_fft_give_back(evicted);
    }
    coala_forget_decisions();
}

/* A factor for each point of each length, and for a large prime those of a longer transform too. */
static size_t table_bytes(const struct coala_task *task) {
    size_t factors = 0;
    for (int i = COALA_FFT_N; i <= COALA_FFT_L; i++) {
        int64_t length = task->shape.sizes[i];
        factors += (size_t)length * (coala_awkward((double)length) > 7 ? 5 : 1);
    }
    return factors * 2 * task->operation->real_bytes;
}

struct coala_fft_plan *coala_fft_take(const struct coala_routine *routine,
                                      const struct coala_task *task) {
    struct coala_fft_key key = key_of(routine, &task->shape);
    for (int i = 0; i < 2 && !routine->device->kind; i++) {
        coala_transform_steps(task, i, false, key.steps[i]);
        key.misalignments[i] = (int64_t)((uintptr_t)task->operands[i].host % 16);
    }
    struct coala_fft_plan *plan = find(&key);
    if (!plan && (plan = malloc(sizeof *plan))) {
        *plan = (struct coala_fft_plan){.key = key, .users = 1};
        plan->has_failed = !routine->library->fft->plan(routine, task, plan);
        plan->bytes = plan->has_failed ? 0 : plan->bytes + table_bytes(task);
        keep(plan);
    }
    if (!plan || !plan->has_failed)
        return plan;
    coala_fft_give_back(plan);
    return NULL;
}

void coala_fft_prepare(struct coala_routine *routine, const struct coala_task *task) {
    fenv_t environment;
    feholdexcept(&environment);
    if (routine->device->kind) {
        struct coala_offload offload = {.routine = routine, .is_rehearsal = true};
        coala_task_make(&offload.task, task->operation, &task->shape, NULL);
        offload.task.scalars[0] = task->scalars[0];
        coala_offload_run(&offload);
    } else if (!coala_memory_limit_now() && !coala_device_take(routine->device, true)) {
        struct coala_fft_plan *plan = coala_fft_take(routine, task);
        if (plan)
            coala_fft_give_back(plan);
        coala_device_give_back(routine->device);
    }
    fesetenv(&environment);
}

/* The one that is being prepared in the background. */
static struct coala_task pending;

static void *prepare_pending(void *routine) {
    coala_fft_prepare(routine, &pending);
    is_preparing = false;
    return NULL;
}

void coala_fft_await_plan(struct coala_routine *routine, const struct coala_task *task,
                          int64_t saving, int64_t cost) {
    struct coala_fft_key key = key_of(routine, &task->shape);
    uint64_t mark = mark_of(&key);
    __auto_type account = &awaited[mark >> (64 - AWAITED_BITS)];
    if (atomic_exchange(&account->mark, mark) != mark)
        account->missed = 0;
    if ((account->missed += saving) < cost || atomic_exchange(&is_preparing, true))
        return;
    account->missed = 0;
    pending = *task;
    if (!coala_spawn("coala-plan", prepare_pending, routine))
        is_preparing = false;
}
