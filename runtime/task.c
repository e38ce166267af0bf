#include "task.h"

#include <string.h>

enum { CBLAS_ROW_MAJOR = 101, CBLAS_COLUMN_MAJOR = 102 };

/* The position of the letter C, and what it means for a row-major matrix. */
enum { CONJUGATE = 2, CONJUGATE_ONLY };

/* Far above any memory, and low enough that no count of bytes overflows. */
static const int64_t MOST_ELEMENTS = INT64_C(1) << 40;

const char coala_invalid_arguments[] = "the arguments are invalid";
const char coala_zero_factor[] = "there is nothing to multiply, as the factor is zero";

static int64_t read_integer(union coala_word word, bool by_reference, int bits) {
    if (bits == 64)
        return by_reference ? *(const int64_t *)word.pointer : word.integer;
    return by_reference ? *(const int32_t *)word.pointer : (int32_t)word.integer;
}

/* Returns the option's position among its letters, or -1. */
static int read_option(union coala_word word, bool by_reference,
                       const struct coala_option_rule *rule) {
    for (int i = 0; rule->letters[i]; i++)
        if (by_reference ? (*(const char *)word.pointer & ~0x20) == rule->letters[i]
                         : (int32_t)word.integer == rule->first_enum + i)
            return i;
    return -1;
}

/* By its bits, because comparing a signalling NaN would raise a flag. */
static bool is_zero(const union coala_scalar *scalar, const struct coala_operation *operation) {
    uint64_t words[2];
    memcpy(words, scalar, sizeof words);
    uint64_t signs = operation->real_bytes == 4 ? 0x8000000080000000 : 0x8000000000000000;
    return ((words[0] | words[1]) & ~signs) == 0;
}

int coala_dimension_of(const struct coala_task *task, int operand, enum coala_axis axis) {
    const struct coala_operand_rule *rule = &task->operation->operands[operand];
    bool is_transposed = rule->transposed_by >= 0 && task->shape.options[rule->transposed_by] != 0;
    return rule->extents[is_transposed][axis];
}

enum coala_axis coala_axis_of(const struct coala_task *task, int operand, int dimension) {
    if (dimension == COALA_BATCH)
        return task->shape.stacked >> operand & 1 ? COALA_MATRICES : COALA_NO_AXIS;
    if (dimension == coala_dimension_of(task, operand, COALA_ROWS))
        return COALA_ROWS;
    bool is_columns = dimension == coala_dimension_of(task, operand, COALA_COLUMNS);
    return is_columns ? COALA_COLUMNS : COALA_NO_AXIS;
}

int coala_output_of(const struct coala_task *task) {
    int operand = 0;
    while (!task->operation->operands[operand].written)
        operand++;
    return operand;
}

struct coala_range coala_operand_range(const struct coala_operand *operand) {
    size_t elements = (size_t)((operand->matrices - 1) * operand->stride +
                               (operand->columns - 1) * operand->leading + operand->rows);
    return (struct coala_range){operand->host, operand->host + elements * operand->element_bytes};
}

/* Derives the operands' extents and uses from the shape. */
static void describe_operands(struct coala_task *task) {
    const struct coala_shape *shape = &task->shape;
    for (int i = 0; i < task->operation->operand_count; i++) {
        struct coala_operand *operand = &task->operands[i];
        int rows = coala_dimension_of(task, i, COALA_ROWS);
        operand->rows = rows < 0 ? 1 : shape->sizes[rows];
        operand->columns = shape->sizes[coala_dimension_of(task, i, COALA_COLUMNS)];
        operand->matrices = shape->stacked >> i & 1 ? shape->sizes[COALA_BATCH] : 1;
        operand->element_bytes = task->operation->element_bytes;
        operand->written = task->operation->operands[i].written;
        operand->read = !operand->written || shape->reads_output;
    }
}

static bool is_complex(const struct coala_operation *operation) {
    return operation->element_bytes > operation->real_bytes;
}

static bool read_arguments(struct coala_task *task, const struct coala_callee *callee,
                           const union coala_word *arguments) {
    const struct coala_entry *entry = callee->entry;
    const struct coala_parameter *parameters = entry->column_major;
    for (int i = 0; i < entry->parameter_count; i++) {
        union coala_word word = arguments[i];
        int index = parameters[i].index;
        bool by_reference = parameters[i].by_reference;
        switch (parameters[i].role) {
        case COALA_LAYOUT:
            if ((int32_t)word.integer == CBLAS_ROW_MAJOR)
                parameters = entry->row_major;
            else if ((int32_t)word.integer != CBLAS_COLUMN_MAJOR)
                return false;
            break;
        case COALA_OPTION: {
            const struct coala_option_rule *rule = &task->operation->options[index];
            int option = read_option(word, by_reference, rule);
            if (option < 0)
                return false;
            if (parameters == entry->row_major && rule->flips_in_row_major)
                option =
                    option == CONJUGATE && is_complex(task->operation) ? CONJUGATE_ONLY : !option;
            task->shape.options[index] = (uint16_t)option;
            break;
        }
        case COALA_SIZE:
            task->shape.sizes[index] = read_integer(word, by_reference, callee->integer_bits);
            if (task->shape.sizes[index] < 0)
                return false;
            break;
        case COALA_SCALAR:
            if (by_reference && !word.pointer)
                return false;
            memcpy(&task->scalars[index], by_reference ? word.pointer : &word,
                   task->operation->element_bytes);
            break;
        case COALA_OPERAND:
            task->operands[index].host = word.pointer;
            break;
        case COALA_LEADING:
            task->operands[index].leading = read_integer(word, by_reference, callee->integer_bits);
            break;
        }
    }
    return true;
}

size_t coala_task_bytes(const struct coala_task *task) {
    size_t bytes = 0;
    for (int i = 0; i < task->operation->operand_count; i++)
        bytes += coala_operand_bytes(&task->operands[i]);
    return bytes;
}

unsigned coala_large_operands(const struct coala_task *task) {
    unsigned large = 0;
    for (int i = 0; i < task->operation->operand_count; i++)
        large |= (unsigned)(coala_operand_bytes(&task->operands[i]) >= COALA_LARGE_OPERAND) << i;
    return large;
}

unsigned coala_resident_operands(const struct coala_task *task, uint32_t devices) {
    unsigned resident = 0;
    for (int i = 0; i < task->operation->operand_count; i++)
        resident |= (unsigned)((task->whereabouts.devices[i] & devices) != 0) << i;
    return resident;
}

static bool is_empty(const struct coala_task *task) {
    const struct coala_operation *operation = task->operation;
    for (int i = 0; i < operation->size_count; i++)
        if (task->shape.sizes[i] == 0)
            return true;
    return false;
}

const char *coala_task_read(struct coala_task *task, const struct coala_callee *callee,
                            const union coala_word *arguments) {
    const struct coala_operation *operation = callee->entry->operation;
    *task = (struct coala_task){.operation = operation, .shape.sizes[COALA_BATCH] = 1};
    if (!read_arguments(task, callee, arguments))
        return coala_invalid_arguments;
    for (int i = 0; i < operation->operand_count; i++) {
        const struct coala_operand_rule *rule = &operation->operands[i];
        if (rule->scaled_by >= 0 && is_zero(&task->scalars[rule->scaled_by], operation))
            /* Some of cuBLAS's kernels read the output when the zero is negative. */
            task->scalars[rule->scaled_by] = (union coala_scalar){.reals = {0, 0}};
        else
            task->shape.reads_output |= rule->written;
    }
    describe_operands(task);

    const struct coala_operand *first = task->operands, *end = first + operation->operand_count;
    const char *excuse = NULL;
    for (const struct coala_operand *operand = first; operand < end; operand++)
        if (operand->leading < 0 && coala_dimension_of(task, operand - first, COALA_ROWS) < 0)
            excuse = "an increment is negative";
        else if (operand->leading < 1 || operand->leading < operand->rows)
            return coala_invalid_arguments;
    for (int i = 0; i < operation->option_count; i++)
        if (task->shape.options[i] == CONJUGATE_ONLY) {
            task->shape.options[i] = CONJUGATE;
            excuse = "the other libraries cannot conjugate a row-major matrix";
        }
    if (excuse)
        return excuse;
    if (is_empty(task))
        return "there is nothing to multiply";
    if (operation->factor >= 0 && is_zero(&task->scalars[operation->factor], operation))
        return coala_zero_factor;
    for (const struct coala_operand *operand = first; operand < end; operand++) {
        if (operand->leading > INT32_MAX || operand->columns > INT32_MAX ||
            operand->rows * operand->columns > MOST_ELEMENTS)
            return "an extent is too large for the other libraries";
        for (const struct coala_operand *other = first; other < operand; other++)
            if (other->host == operand->host && (other->written || operand->written))
                return "the output is also an input, so the result depends on the library";
    }
    return NULL;
}

static union coala_scalar one(const struct coala_operation *operation) {
    return operation->real_bytes == 4 ? (union coala_scalar){.singles = {1}}
                                      : (union coala_scalar){.reals = {1}};
}

void coala_task_make(struct coala_task *task, const struct coala_operation *operation,
                     const struct coala_shape *shape, void *const *hosts) {
    *task = (struct coala_task){.operation = operation, .shape = *shape};
    describe_operands(task);
    bool is_zeroed[COALA_MAX_SCALARS] = {0};
    for (int i = 0; i < operation->operand_count; i++) {
        struct coala_operand *operand = &task->operands[i];
        operand->host = hosts ? hosts[i] : NULL;
        operand->leading = operand->rows;
        operand->stride = shape->stacked >> i & 1 ? operand->rows * operand->columns : 0;
        if (!operand->read)
            is_zeroed[operation->operands[i].scaled_by] = true;
    }
    for (int i = 0; i < COALA_MAX_SCALARS; i++)
        if (!is_zeroed[i])
            task->scalars[i] = one(operation);
}

void coala_task_stack(struct coala_task *task, int64_t batch, const int64_t *strides) {
    task->shape.sizes[COALA_BATCH] = batch;
    for (int i = 0; i < task->operation->operand_count; i++) {
        task->operands[i].stride = strides[i];
        task->shape.stacked |= (strides[i] != 0) << i;
    }
    describe_operands(task);
}

void coala_task_narrow(struct coala_task *task, int dimension, int64_t first, int64_t count) {
    for (int i = 0; i < task->operation->operand_count; i++) {
        struct coala_operand *operand = &task->operands[i];
        enum coala_axis axis = coala_axis_of(task, i, dimension);
        int64_t on_host[] = {1, operand->leading, operand->stride, 0};
        int64_t on_device[] = {1, operand->place.leading, coala_device_stride(operand), 0};
        operand->host += (size_t)(first * on_host[axis]) * operand->element_bytes;
        operand->place.offset += first * on_device[axis];
        if (operand->written && axis == COALA_NO_AXIS && first > 0) {
            task->scalars[task->operation->operands[i].scaled_by] = one(task->operation);
            task->shape.reads_output = true;
        }
    }
    task->shape.sizes[dimension] = count;
    describe_operands(task);
}

static void call_once(const struct coala_task *task, const struct coala_callee *callee) {
    const struct coala_entry *entry = callee->entry;
    /* On a little-endian machine a word is also its own 32-bit integer and its own letter. */
    union coala_word values[COALA_MAX_PARAMETERS] = {0}, arguments[COALA_MAX_PARAMETERS];
    for (int i = 0; i < entry->parameter_count; i++) {
        const struct coala_parameter *parameter = &entry->column_major[i];
        int index = parameter->index;
        void *reference = &values[i];
        switch (parameter->role) {
        case COALA_LAYOUT:
            values[i].integer = CBLAS_COLUMN_MAJOR;
            break;
        case COALA_OPTION: {
            const struct coala_option_rule *rule = &task->operation->options[index];
            int option = task->shape.options[index];
            values[i].integer = entry->fortran ? rule->letters[option] : rule->first_enum + option;
            break;
        }
        case COALA_SIZE:
            values[i].integer = task->shape.sizes[index];
            break;
        case COALA_SCALAR:
            reference = (void *)&task->scalars[index];
            memcpy(&values[i], reference, sizeof values[i]);
            break;
        case COALA_OPERAND:
            reference = task->operands[index].host;
            break;
        case COALA_LEADING:
            values[i].integer = task->operands[index].leading;
            break;
        }
        arguments[i] =
            parameter->by_reference ? (union coala_word){.pointer = reference} : values[i];
    }
    entry->invoke(callee->function, arguments);
}

void coala_task_call(const struct coala_task *task, const struct coala_callee *callee) {
    for (int64_t i = 0; i < task->shape.sizes[COALA_BATCH]; i++) {
        struct coala_task single = *task;
        coala_task_narrow(&single, COALA_BATCH, i, 1);
        call_once(&single, callee);
    }
}
