/* The probe, for the doors that are inside the runtime. Compiled sites use coala.h. */
#ifndef COALA_PROBE_H
#define COALA_PROBE_H

#include "original.h"

/* Takes a call through all the steps that a compiled site spells out. */
void coala_call(const struct coala_original *original, const union coala_word *arguments);

#endif
