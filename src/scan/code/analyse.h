/* The data-flow engine's one entry. engine.h says how it works. */
#pragma once

#include "scan/code/program.h"
#include "scan/rules.h"

/* The least stack that a thread needs for it. */
#define ANALYSIS_STACK (128 * MIB)

/* Each has, under the name of every function and variable, a text that changes whenever its users' findings
 * could. */
typedef struct Contracts {
    json_t *exact;
    json_t *outline; /* made before any other file is read: cheaper, but it may change where the exact one
                        does not */
} Contracts;

/* Reports the faults in `file`, and those in other files that its data reaches. Returns 1 if its data goes
 * further than could be followed. Either contract may be NULL. With no `findings`, it makes only the outline.
 */
int code_analyse(const Program *program, const ScanRules *rules, const CodeFile *file, json_t *findings,
                 Contracts contracts);
