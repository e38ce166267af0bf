#include "operand.h"

#include <string.h>

/* Of a square that is transposed in the first-level cache. */
enum { TILE = 32, LARGEST_ELEMENT = 16 };

static char *element_at(const struct coala_operand *operand, size_t row, size_t column) {
    return operand->host + (column * (size_t)operand->leading + row) * operand->element_bytes;
}

struct coala_range coala_operand_range(const struct coala_operand *operand) {
    size_t elements = (size_t)((operand->matrices - 1) * operand->stride +
                               (operand->columns - 1) * operand->leading + operand->rows);
    return (struct coala_range){operand->host, operand->host + elements * operand->element_bytes};
}

void coala_operand_flip(struct coala_operand *operand) {
    int64_t rows = operand->rows;
    operand->rows = operand->columns;
    operand->columns = rows;
    operand->is_transposed = !operand->is_transposed;
    if (operand->triangle != COALA_WHOLE)
        operand->triangle = operand->triangle == COALA_UPPER ? COALA_LOWER : COALA_UPPER;
}

/* Bytes of a column, from its top. */
struct span {
    size_t first, end;
};

static struct span within_triangle(const struct coala_operand *operand, size_t column,
                                   struct span span) {
    size_t diagonal = column * operand->element_bytes;
    if (operand->triangle == COALA_LOWER && span.first < diagonal)
        span.first = coala_least(diagonal, span.end);
    if (operand->triangle == COALA_UPPER && span.end > diagonal + operand->element_bytes)
        span.end = diagonal + operand->element_bytes;
    span.end = span.end < span.first ? span.first : span.end;
    return span;
}

static void write_span(const struct coala_operand *operand, size_t column, struct span span,
                       const char *from, char *old) {
    char *top = element_at(operand, 0, column);
    struct span part = within_triangle(operand, column, span);
    if (old)
        memcpy(old + (part.first - span.first), top + part.first, part.end - part.first);
    memcpy(top + part.first, from + (part.first - span.first), part.end - part.first);
    if (operand->clears_rest) {
        memset(top + span.first, 0, part.first - span.first);
        memset(top + part.end, 0, span.end - part.end);
    }
}

void coala_operand_write(const struct coala_operand *operand, size_t offset, const char *from,
                         size_t bytes, char *old) {
    size_t height = (size_t)operand->rows * operand->element_bytes;
    size_t columns = (size_t)operand->columns;
    struct coala_operand matrix = *operand;
    for (size_t done = 0, length; done < bytes; done += length) {
        size_t first = (offset + done) % height, column = (offset + done) / height;
        length = coala_least(height - first, bytes - done);
        matrix.host =
            operand->host + column / columns * (size_t)operand->stride * operand->element_bytes;
        write_span(&matrix, column % columns, (struct span){first, first + length}, from + done,
                   old ? old + offset + done : NULL);
    }
}

/* The size is a constant in each copy of this, so that an element is one load and one store. */
__attribute__((always_inline)) static inline void
transpose_tile(char *tile, const struct coala_operand *from, size_t row, size_t column, size_t rows,
               size_t columns, size_t size) {
    for (size_t i = 0; i < rows; i++) {
        const char *source = element_at(from, column, row + i);
        for (size_t j = 0; j < columns; j++)
            memcpy(tile + (j * TILE + i) * size, source + j * size, size);
    }
}

static void transpose(const struct coala_operand *to, const struct coala_operand *from) {
    char tile[TILE * TILE * LARGEST_ELEMENT];
    size_t size = to->element_bytes;
    for (size_t column = 0; column < (size_t)to->columns; column += TILE)
        for (size_t row = 0; row < (size_t)to->rows; row += TILE) {
            size_t rows = coala_least(TILE, (size_t)to->rows - row);
            size_t columns = coala_least(TILE, (size_t)to->columns - column);
            if (size == 4)
                transpose_tile(tile, from, row, column, rows, columns, 4);
            else if (size == 8)
                transpose_tile(tile, from, row, column, rows, columns, 8);
            else
                transpose_tile(tile, from, row, column, rows, columns, 16);
            for (size_t j = 0; j < columns; j++)
                write_span(to, column + j, (struct span){row * size, (row + rows) * size},
                           tile + j * TILE * size, NULL);
        }
}

void coala_operand_copy(const struct coala_operand *to, const struct coala_operand *from) {
    struct span whole = {0, (size_t)to->rows * to->element_bytes};
    if (to->is_integer)
        for (int64_t i = 0; i < to->rows; i++)
            coala_set_integer(to, i, coala_integer_at(from, i));
    else if (to->is_transposed != from->is_transposed)
        transpose(to, from);
    else
        for (size_t column = 0; whole.end && column < (size_t)to->columns; column++)
            write_span(to, column, whole, element_at(from, 0, column), NULL);
}

int64_t coala_integer_at(const struct coala_operand *operand, int64_t index) {
    const void *place = element_at(operand, (size_t)index, 0);
    return operand->element_bytes == 8 ? *(const int64_t *)place : *(const int32_t *)place;
}

void coala_set_integer(const struct coala_operand *operand, int64_t index, int64_t value) {
    memcpy(element_at(operand, (size_t)index, 0), &value, operand->element_bytes);
}

/* Adding one to an exponent of all ones carries into the sign. */
static bool are_finite(const char *numbers, size_t bytes, size_t real_bytes) {
    uint64_t ones = real_bytes == 4 ? 0x0080000000800000 : 0x0010000000000000;
    uint64_t signs = real_bytes == 4 ? 0x8000000080000000 : 0x8000000000000000;
    uint64_t carries = 0, word;
    size_t whole_words = bytes / sizeof word * sizeof word;
    for (size_t i = 0; i < whole_words; i += sizeof word) {
        memcpy(&word, numbers + i, sizeof word);
        carries |= (word & ~signs) + ones;
    }
    word = 0;
    memcpy(&word, numbers + whole_words, bytes - whole_words);
    return !((carries | ((word & ~signs) + ones)) & signs);
}

bool coala_operand_is_finite(const struct coala_operand *operand, size_t real_bytes) {
    struct span whole = {0, (size_t)operand->rows * operand->element_bytes};
    for (size_t column = 0; whole.end && column < (size_t)operand->columns; column++) {
        struct span part = within_triangle(operand, column, whole);
        if (!are_finite(element_at(operand, 0, column) + part.first, part.end - part.first,
                        real_bytes))
            return false;
    }
    return true;
}
