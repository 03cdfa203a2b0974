/* Running a command in a sandbox on this process's own stdin, stdout, stderr, terminal and signals. */
#pragma once

#include "sandbox/sandbox.h"

/* Returns once the command has ended and its output has been written. */
int attach_and_run(Sandbox *sandbox, Command *command, uint64_t timeout_ms, CommandResult *result);
