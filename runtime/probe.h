/* The probe, for the doors that are inside the runtime. Compiled sites use coala.h. */
#ifndef COALA_PROBE_H
#define COALA_PROBE_H

#include "original.h"

/* Takes a call through all the steps that a compiled site spells out. */
void coala_call(const struct coala_original *original, const union coala_word *arguments);

/* Many products of one shape. The arguments of its call are those of the first. */
struct coala_stack {
    int64_t batch, strides[COALA_MAX_OPERANDS]; /* as coala_task_stack takes them */
    /* What computes them all in the program's own way. */
    void (*original)(void *argument);
    void *argument;
};

void coala_call_stack(const struct coala_original *original, const union coala_word *arguments,
                      const struct coala_stack *stack);

#endif
