/* Texts and hashes. Throughout the runtime, a function that can fail returns null for success and
 * otherwise a "problem": a text that lives for ever and is fit to be a reason in the report. */
#ifndef COALA_TEXT_H
#define COALA_TEXT_H

#include <stddef.h>
#include <stdint.h>

/* Formats a text that is never freed. Equal texts have equal addresses. Takes no lock. */
const char *coala_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* 64-bit FNV-1a. It names profiles, so it never changes. */
uint64_t coala_hash(const void *bytes, size_t count);

#endif
