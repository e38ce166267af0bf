#include "deferral.h"

#include <stdlib.h>

#include "holder.h"
#include "outlook.h"
#include "recovery.h"
#include "standing.h"

enum { LONGEST_STREAK = 1 << 20 };

static bool is_near_values(const struct coala_task *task) {
    for (int i = 0; coala_values.count && i < task->operation->operand_count; i++)
        if (coala_operand_bytes(&task->operands[i]) &&
            coala_values_are_near(coala_operand_range(&task->operands[i])))
            return true;
    return false;
}

static enum coala_access access_to(const struct coala_task *task, int index) {
    const struct coala_operand *operand = &task->operands[index];
    if (!operand->written)
        return COALA_READS;
    /* LAPACK may give up before it writes. */
    return operand->read || operand->triangle || task->operation->level == COALA_LAPACK
               ? COALA_WRITES
               : COALA_OVERWRITES;
}

/* Inputs first, as one may lie in what is overwritten. */
static void settle(const struct coala_task *task, unsigned operands) {
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < task->operation->operand_count; i++) {
            struct coala_operand view = task->operands[i];
            if (!(operands >> i & 1) || view.written != pass || !coala_operand_bytes(&view))
                continue;
            coala_prepare_view(&view, access_to(task, i));
        }
}

void coala_settle_task(const struct coala_task *task) {
    if (is_near_values(task) && coala_values_lock(true)) {
        settle(task, ~0u);
        coala_values_unlock();
    }
}

void coala_settle_call(const struct coala_original *original, const union coala_word *arguments) {
    const struct coala_entry *entry = original->callee.entry;
    for (int i = 0; coala_values.count && i < entry->parameter_count; i++)
        if (entry->column_major[i].role == COALA_OPERAND)
            coala_touch_operand(coala_holder_of(original), arguments[i].pointer,
                                entry->operation->operands[entry->column_major[i].index].written
                                    ? COALA_WRITES
                                    : COALA_READS);
}

/* So that a task finds slots for its values, and room on its devices. */
static void make_room(const struct coala_task *task, const struct coala_decision *decision,
                      const struct coala_standing *standing) {
    size_t needed = coala_task_bytes(task), bytes;
    for (int i = 0; i < task->operation->operand_count; i++) {
        struct coala_value *value = standing->values[i];
        if (value && task->operands[i].read)
            value->last_use = ++coala_values.clock;
        if (value && value->recipe && task->operands[i].read)
            needed -= coala_operand_bytes(&value->view);
    }
    for (int i = 0; i == 0 || i < decision->split.count; i++) {
        const struct coala_device *device =
            (i ? decision->split.shares[i].routine : decision->routine)->device;
        struct coala_value *oldest;
        while (device->kind && (oldest = coala_oldest_stranded(device, &bytes)) &&
               bytes + needed > coala_buffer_limit(device->memory_bytes))
            coala_bring_home(oldest);
    }
    coala_limit_recipes();
    while (standing->known) {
        int count = 0;
        struct coala_value *oldest = NULL;
        FOR_EACH_VALUE (value)
            if (count++, !value->is_awaited && (!oldest || value->last_use < oldest->last_use))
                oldest = value;
        if (!oldest || count + COALA_MAX_OPERANDS <= COALA_MOST_VALUES)
            break;
        coala_prepare(oldest, COALA_WRITES);
    }
}

/* Gives each known input a value. Those that the device cannot take as they are come home. */
static void take_inputs(struct coala_standing *standing, const struct coala_task *task,
                        const struct coala_original *original, const struct coala_device *device) {
    for (int i = 0; i < task->operation->operand_count; i++) {
        const struct coala_operand *operand = &task->operands[i];
        struct coala_value *value = standing->values[i];
        if (!operand->read || !coala_operand_bytes(operand))
            continue;
        if (!value || (coala_is_stranded(value) &&
                       (!value->recipe || value->recipe->routine->device != device ||
                        coala_is_inspected(task->operation))))
            coala_prepare_view(operand, COALA_READS);
    }
    coala_take_stock(standing, task, original);
    for (int i = 0; i < task->operation->operand_count; i++) {
        struct coala_value **value = &standing->values[i];
        for (int twin = 0; !*value && twin < i; twin++)
            if (standing->values[twin] && task->operands[twin].read &&
                coala_is_same_view(&task->operands[twin], &task->operands[i]))
                *value = standing->values[twin];
        if (*value || !(standing->known >> i & 1) || !task->operands[i].read ||
            !(*value = coala_value_make(&task->operands[i], coala_holder_of(original),
                                        standing->holds[i])))
            continue;
        (*value)->is_awaited = false;
        (*value)->is_current = (*value)->is_home = true;
        coala_value_let_go(*value);
    }
}

/* An upload for the sake of later tasks is a debt, which a chain hands on until it is repaid. */
static void keep_accounts(const struct coala_standing *standing, const struct coala_task *task,
                          const struct coala_original *original, struct coala_stakes stakes,
                          const struct coala_device *device, struct coala_value *result) {
    int length = coala_chain_length(standing, task);
    for (int i = 0; i < task->operation->operand_count; i++) {
        struct coala_value *value = standing->values[i];
        if (!value || !task->operands[i].read)
            continue;
        if (device && value->slot->devices & device->bit) {
            value->debt -= value->debt > 0 ? stakes.advantage : 0;
        } else if (device && stakes.investment && task->whereabouts.steady >> i & 1) {
            value->debt = stakes.investment;
            value->investor = coala_outlook_of(original, NULL);
            value->waited = value->streak;
        }
        if (result && value->is_result && value->debt > 0) {
            result->debt = value->debt, value->debt = 0;
            result->investor = value->investor, result->waited = value->waited;
        }
        value->streak += value->streak < LONGEST_STREAK;
    }
    if (result) {
        result->is_result = true;
        result->streak = length + (length < LONGEST_STREAK);
        result->outlook = result->hold ? coala_outlook_for(standing, task, original) : NULL;
    }
}

static bool write_recipe(struct coala_value *result, const struct coala_standing *standing,
                         const struct coala_task *task, const struct coala_original *original,
                         const struct coala_decision *decision) {
    struct coala_recipe *recipe = malloc(sizeof *recipe);
    if (!recipe)
        return false;
    *recipe = (struct coala_recipe){*task, {0}, original, decision->routine, decision->reason};
    bool is_whole = true;
    for (int i = 0; i < task->operation->operand_count; i++) {
        if (!task->operands[i].read)
            continue;
        if ((recipe->inputs[i] = standing->values[i]))
            recipe->inputs[i]->users++;
        else
            is_whole &= (recipe->inputs[i] = coala_value_snapshot(&task->operands[i])) != NULL;
    }
    if (!is_whole) {
        for (int i = 0; i < COALA_MAX_OPERANDS; i++)
            if (recipe->inputs[i])
                coala_value_let_go(recipe->inputs[i]);
        free(recipe);
        return false;
    }
    result->recipe = recipe;
    coala_values.recipe_count++;
    coala_value_tidy(result);
    return true;
}

/* Stranded values that a result replaces only in part come home. If it is written back, so do those
 * that it reads, and recipes cease to need the memory. An input that it replaces stays current
 * until the task has found its buffer. */
static void clear_way(const struct coala_task *task, int index, const struct coala_value *input,
                      bool is_deferred) {
    const struct coala_operand *output = &task->operands[index];
    bool is_whole = is_deferred || access_to(task, index) == COALA_OVERWRITES;
    FOR_EACH_VALUE (value)
        if (coala_is_stranded(value) && coala_views_meet(&value->view, output)) {
            if (!is_whole || !coala_view_covers(output, &value->view))
                coala_prepare(value, COALA_READS);
            else if (value != input)
                coala_value_outdate(value);
        }
    FOR_EACH_VALUE (value) {
        if (!value->is_home || !coala_views_meet(&value->view, output))
            continue;
        if (value == input && !is_deferred) {
            value->users++;
            coala_preserve(value);
            coala_value_let_go(value);
        } else if (!is_deferred) {
            coala_prepare(value, COALA_OVERWRITES);
        } else if (value != input) {
            coala_value_outdate(value);
        }
    }
}

static bool meets_output(const struct coala_task *task, const struct coala_operand *input) {
    for (int i = 0; i < task->operation->operand_count; i++) {
        const struct coala_operand *output = &task->operands[i];
        if (output != input && output->written && coala_operand_bytes(output) &&
            coala_views_meet(input, output))
            return true;
    }
    return false;
}

static struct coala_value *begin(const struct coala_task *task,
                                 const struct coala_original *original,
                                 const struct coala_decision *decision, struct coala_terms *terms) {
    const struct coala_device *device = decision->routine->device;
    struct coala_standing standing;
    coala_take_stock(&standing, task, original);
    make_room(task, decision, &standing);
    bool is_plain = !standing.known || (!device->kind && !decision->stakes.advantage);
    for (int i = 0; i < task->operation->operand_count; i++)
        is_plain |=
            coala_operand_bytes(&task->operands[i]) && meets_output(task, &task->operands[i]);
    if (is_plain) {
        settle(task, ~0u);
        return NULL;
    }
    /* Values are kept for the host's tasks too, so that the policy learns of chains. */
    if (!device->kind || decision->split.count ||
        coala_task_bytes(task) > coala_buffer_limit(device->memory_bytes))
        device = NULL;
    coala_take_stock(&standing, task, original);
    take_inputs(&standing, task, original, device);

    int output = standing.output;
    struct coala_value *result =
        output < 0 ? NULL
                   : coala_value_make(&task->operands[output], coala_holder_of(original),
                                      standing.holds[output]);
    keep_accounts(&standing, task, original, decision->stakes, device, result);
    *terms = (struct coala_terms){.are_set = true, .held = standing.held, .output = output};
    terms->result = result ? result->slot->copy : 0;
    terms->is_deferred = device && result && coala_should_defer(&standing, task, original) &&
                         write_recipe(result, &standing, task, original, decision);
    for (int i = 0; i < task->operation->operand_count; i++) {
        const struct coala_operand *operand = &task->operands[i];
        if (operand->written && coala_operand_bytes(operand)) {
            clear_way(task, i, operand->read ? standing.values[i] : NULL, terms->is_deferred);
            coala_take_stock(&standing, task, original);
        }
    }
    for (int i = 0; i < task->operation->operand_count; i++)
        if (standing.values[i] && task->operands[i].read) {
            terms->copies[i] = standing.values[i]->slot->copy;
            terms->stranded |= (unsigned)coala_is_stranded(standing.values[i]) << i;
        }
    return result;
}

static bool uses_device(const struct coala_decision *decision) {
    return decision->routine->device->kind || decision->split.count;
}

bool coala_deferral_matters(const struct coala_task *task, const struct coala_original *original,
                            const struct coala_decision *decision) {
    if (coala_values.count && (uses_device(decision) || is_near_values(task)))
        return true;
    return (uses_device(decision) || decision->stakes.advantage) && coala_may_know(task, original);
}

struct coala_value *coala_deferral_begin(const struct coala_task *task,
                                         const struct coala_original *original,
                                         const struct coala_decision *decision,
                                         struct coala_terms *terms) {
    if (!coala_values_lock(uses_device(decision) || is_near_values(task)))
        return NULL;
    struct coala_value *result = begin(task, original, decision, terms);
    coala_values_unlock();
    return result;
}

void coala_deferral_end(const struct coala_task *task, const struct coala_original *original,
                        struct coala_value *result, const struct coala_terms *terms, bool has_run) {
    if (!coala_values_lock(true))
        return;
    for (int i = 0; has_run && i < task->operation->operand_count; i++) {
        const struct coala_operand *output = &task->operands[i];
        FOR_EACH_VALUE (value)
            if (output->written && value->is_current && coala_is_same_view(output, &value->view)) {
                value->is_home &= terms->is_deferred;
                coala_value_outdate(value);
            }
    }
    if (result) {
        result->is_awaited = false;
        result->is_current = has_run;
        result->is_home = has_run && !terms->is_deferred;
        coala_value_let_go(result);
    }
    if (!has_run)
        settle(task, ~0u);
    if (coala_holder_of(original))
        coala_set_alarms(coala_holder_of(original));
    coala_values_unlock();
}
