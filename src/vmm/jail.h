/* Confining a VMM, so that a guest that breaks into it gains next to nothing: no root, no network, no other
 * process, and no file but the VMM's own program and libraries. The two steps are a Spawn's prepare and seal.
 */
#pragma once

#include "base/confine.h"
#include "vmm/vmm.h"

typedef struct Jail {
    const char *program;
    Machine machine;
    /* Adds the rules that this VMM needs beyond the common ones. */
    int (*extend_filter)(scmp_filter_ctx filter);
} Jail;

int jail_prepare(void *context);
int jail_seal(void *jail);
