/* Admission: only a few VMs start at one time, each only while the machine has memory to spare. A guest takes
 * memory as it uses it, so what counts is what is free now, not the sum of the sandboxes' sizes. */
#pragma once

#include "store/state.h"
#include "vmm/vmm.h"

/* Fails if the machine is larger than the host. */
int admission_check_size(const Machine *machine);
/* Waits for a turn, which lasts as long as the returned descriptor. Fails if memory stays short. */
int admission_wait(const State *state);
