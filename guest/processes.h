/* The workload's processes, as /proc has them. */
#pragma once

#include "wire/guard.h"

typedef struct Process {
    char *name;
} Process;

#define AUTO_PROCESS CLEANUP(process_free)
void process_free(Process *process);
/* Fills in the event's pid, parent, user and name, which `process` then holds. False if the thread is gone.
 */
bool process_describe(uint32_t thread, Process *process, GuardEvent *event);
void processes_list(void (*take)(const GuardEvent *event));
