/* Texts and hashes. Throughout the runtime, a function that can fail returns null for success and
 * otherwise a "problem": a text that lives for ever and is fit to be a reason in the report. */
#ifndef COALA_TEXT_H
#define COALA_TEXT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Formats a text that is never freed. Equal texts have equal addresses. Takes no lock. */
const char *coala_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* 64-bit FNV-1a. It names profiles, so it never changes. */
uint64_t coala_hash(const void *bytes, size_t count);

/* A quicker hash, of whole 64-bit words, whose upper bits are the good ones. */
static inline uint64_t coala_mix(const void *words, size_t bytes) {
    uint64_t hash = 0, word;
    for (size_t i = 0; i < bytes; i += sizeof word) {
        memcpy(&word, (const char *)words + i, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }
    return hash;
}

#endif
