/* Running the workload's commands, with their streams on the channel. */
#pragma once

#include <sys/types.h>

#include "wire/mux.h"
#include "wire/protocol.h"

/* A command that cannot start is no failure: it is reported as having exited. */
int commands_start(struct event_base *loop, Mux *mux, uint32_t id, const Command *command);
/* These two ignore a command that has ended. */
void commands_signal(uint32_t id, int number);
void commands_resize(uint32_t id, uint16_t rows, uint16_t columns);
/* Reports the end of `pid`, if that was a command. */
void commands_reap(pid_t pid, int status);
bool commands_running(void);
