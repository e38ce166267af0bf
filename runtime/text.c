#include "text.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 512, LONGEST = 2048 };

struct text {
    struct text *next;
    char letters[];
};

static struct text *_Atomic buckets[BUCKETS];

uint64_t coala_hash(const void *bytes, size_t count) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}

const char *coala_text(const char *format, ...) {
    char letters[LONGEST];
    va_list values;
    va_start(values, format);
    vsnprintf(letters, sizeof letters, format, values);
    va_end(values);

    size_t length = strlen(letters);
    struct text *_Atomic *bucket = &buckets[coala_hash(letters, length) % BUCKETS];
    struct text *first = *bucket, *fresh = NULL;
    do {
        for (struct text *text = first; text; text = text->next)
            if (strcmp(text->letters, letters) == 0) {
                free(fresh);
                return text->letters;
            }
        if (!fresh && !(fresh = malloc(sizeof *fresh + length + 1)))
            return "out of memory";
        memcpy(fresh->letters, letters, length + 1);
        fresh->next = first;
    } while (!atomic_compare_exchange_strong(bucket, &first, fresh));
    return fresh->letters;
}
