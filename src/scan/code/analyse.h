/* The data-flow engine's one entry. engine.h says how it works. */
#pragma once

#include "scan/code/program.h"
#include "scan/rules.h"

/* The least stack that a thread needs for it. */
#define ANALYSIS_STACK (128 * MIB)

/* Reports the faults in `file`, and those in other files that its data reaches. `contracts` gets, under the
 * name of each function and variable, a text that changes whenever its users' findings could. Returns 1 if
 * its data goes to more files than could be followed. */
int code_analyse(const Program *program, const ScanRules *rules, const CodeFile *file, json_t *findings,
                 json_t *contracts);
