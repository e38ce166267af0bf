/* The site of a lifted loop nest. Its task runs on a borrowed BLAS, or is left to the loops. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "borrowed.h"
#include "held.h"
#include "nest.h"
#include "policy.h"
#include "process.h"
#include "race.h"
#include "stack.h"
#include "text.h"
#include "trace.h"

/* Good loops do so many multiplications in the few milliseconds that loading a library takes. */
static const uint64_t PRICE_OF_LOADING = 1 << 25;
/* From so many, a device may win by keeping an operand. The policy has to see every call for that.
 */
static const uint64_t SMALLEST_FOR_DEVICE = 1 << 22;

/* From so many, a call's fixed cost no longer matters. */
static const uint64_t SMALLEST_IF_FROZEN = 1 << 15;

struct lifted {
    const struct coala_operation *operation;
    const char *where;
    /* For its own operation, and for gemv. */
    struct lender {
        struct coala_borrowed borrowed;
        const char *problem;
    } *_Atomic lenders[2];
    struct coala_races races;
};

static struct lifted *lifted_at(struct coala_site *site) {
    struct lifted *lifted = __atomic_load_n(&site->state, __ATOMIC_ACQUIRE);
    if (lifted)
        return lifted;
    coala_process_start();
    const struct coala_entry *entry = coala_entry_named(site->symbol);
    if (!entry || !(lifted = malloc(sizeof *lifted)))
        return NULL;
    *lifted =
        (struct lifted){.operation = entry->operation, .where = coala_text("%s", site->where)};
    __atomic_store_n(&site->state, lifted, __ATOMIC_RELEASE);
    return lifted;
}

/* Renting until the rent has matched the price costs at most twice what knowing the future would.
 */
static bool is_worth_loading(uint64_t volume) {
    static _Atomic uint64_t paid;
    return paid >= PRICE_OF_LOADING || volume >= PRICE_OF_LOADING ||
           (paid += volume) >= PRICE_OF_LOADING;
}

static const struct lender *lender_of(struct coala_site *site, struct lifted *lifted,
                                      enum coala_family family) {
    static const struct lender no_memory = {.problem = "out of memory"};
    struct lender *_Atomic *place = &lifted->lenders[family == COALA_GEMV], *lender = *place;
    if (lender)
        return lender;
    if (!(lender = malloc(sizeof *lender)))
        return &no_memory;
    const struct coala_operation *operation = lifted->operation;
    const char *name = coala_text("cblas_%c%s", operation->precision,
                                  family == COALA_GEMV ? "gemv" : operation->family_name);
    lender->problem = coala_borrow(&lender->borrowed, coala_entry_named(name), site);
    return *place = lender;
}

static bool has_finite_output(const struct coala_product *product) {
    coala_held_touch(coala_operand_range(&product->output), COALA_READS);
    return coala_operand_is_finite(&product->output, product->output.element_bytes);
}

/* One call of a nest. */
struct attempt {
    struct coala_site *site;
    const void *starts[3];
    const struct coala_nest *nest;
    uint64_t volume;
    struct coala_race *race; /* null unless this turn is timed */
};

/* Why a library is not even to be tried. */
static const char *weigh(struct lifted *lifted, struct attempt *attempt) {
    const struct coala_policy *policy = coala_policy();
    if (policy->is_hands_off)
        return policy->reason;
    if (policy->library || (policy->thawed && policy->thawed->library))
        return NULL;
    if (policy->thawed)
        return attempt->volume >= SMALLEST_IF_FROZEN
                   ? NULL
                   : "it is small, and a frozen run times no loops";
    if (!is_worth_loading(attempt->volume))
        return "the program's loops have not yet done enough to repay loading a library";
    struct coala_race *race =
        coala_race_of(&lifted->races, lifted->operation->family, attempt->nest);
    if (!race || (attempt->volume >= SMALLEST_FOR_DEVICE && policy->may_use_device &&
                  policy->may_use_device(policy)))
        return NULL;
    bool is_timed;
    enum coala_runner runner = coala_race_turn(race, &is_timed);
    attempt->race = is_timed ? race : NULL;
    if (runner == COALA_LIBRARY)
        return NULL;
    if (!is_timed)
        return "no library was found faster than its loops";
    coala_race_start(race, COALA_LOOPS, attempt->volume);
    return "its loops are being timed against a library";
}

/* Why the loops have to do it after all. */
static const char *run(struct lifted *lifted, const struct attempt *attempt) {
    if (!coala_has_stack(COALA_USUAL_STACK))
        return coala_short_stack;
    struct coala_product product;
    const char *excuse =
        coala_nest_arrange(&product, lifted->operation, attempt->starts, attempt->nest);
    if (excuse)
        return excuse;
    const struct lender *lender = lender_of(attempt->site, lifted, product.family);
    if (lender->problem)
        return lender->problem;
    if (product.needs_finite_output && !has_finite_output(&product))
        return "it multiplies by zero an output that is not finite";
    if (attempt->race)
        coala_race_start(attempt->race, COALA_LIBRARY, attempt->volume);
    coala_call_borrowed(&lender->borrowed, product.arguments);
    coala_race_stop();
    return NULL;
}

static void record(const struct lifted *lifted, const char *excuse) {
    static struct coala_blas loops = {.name = "program"};
    const struct coala_routine *routine = coala_blas_routine(&loops, lifted->operation);
    if (routine)
        coala_trace_add(coala_trace_row(lifted->where, routine, excuse, NULL),
                        &(struct coala_counts){.calls = 1});
}

COALA_EXPORT int coala_run_nest(struct coala_site *site, const void *a, const void *b, void *c,
                                const struct coala_nest *nest) {
    int error = errno;
    struct lifted *lifted = lifted_at(site);
    uint64_t volume = coala_times((uint64_t)(nest->m * nest->n), (uint32_t)nest->k);
    struct attempt attempt = {site, {a, b, c}, nest, volume, NULL};
    const char *excuse = lifted ? weigh(lifted, &attempt) : "";
    if (!excuse)
        excuse = run(lifted, &attempt);
    if (excuse && lifted && coala_trace_is_on())
        record(lifted, excuse);
    errno = error;
    return !excuse;
}

COALA_EXPORT void coala_end_nest(void) {
    coala_race_stop();
}
