/* QEMU's control protocol: JSON, one object to a line. */
#pragma once

#include "base/json.h"
#include "vmm/vmm.h"

/* Sends commands without waiting for their replies; `fd`, unless negative, goes with them. */
int qmp_send(Vm *vm, const char *commands, int fd);
/* Reads up to the event of that name and, unless NULL, status. An error on the way is a failure. */
int qmp_await_event(Vm *vm, const char *event, const char *status, Deadline deadline);
