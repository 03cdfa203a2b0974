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
    /* For a VMM that needs names: its working folder, where it may read and listen, and what it may write
     * there. */
    const char *folder;
    const char *const *writable;
    size_t writable_count;
} Jail;

int jail_prepare(void *context);
int jail_seal(void *jail);
/* The parts of those two that also suit a VMM which jails itself: resource limits, and the system call
 * filter. */
int jail_limit(const Jail *jail);
int jail_seal_calls(void *context);
