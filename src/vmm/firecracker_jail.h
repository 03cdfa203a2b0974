/* Starting Firecracker confined. It opens everything by name, and a snapshot records those names, so each VM
 * has a folder with the same few names in it: its root under the jailer, and its working folder otherwise. */
#pragma once

#include "vmm/jail.h"

#define FIRECRACKER_API_SOCKET "api"
/* The only files that it can write, besides the scratch drive. They start empty. */
#define FIRECRACKER_SAVED_MEMORY "saved-memory"
#define FIRECRACKER_SAVED_DEVICES "saved-devices"
#define FIRECRACKER_SCRATCH "scratch"

/* Makes `vm->jail`. */
int firecracker_jail_make(Vm *vm, int folder);
/* Gives `file` a name there, without copying it. */
int firecracker_jail_link(const Vm *vm, int file, const char *name);
int firecracker_jail_start(Vm *vm, const Machine *machine, int folder);
/* Once all is open that will be: unlinks every file but `kept` and the two above, so the data ends with the
 * VM. */
int firecracker_jail_close(const Vm *vm, const char *kept);
/* For its Jail. A build for glibc has no filter of its own, so this one applies in every case. */
int firecracker_extend_filter(scmp_filter_ctx filter);
void firecracker_jail_clean_up(Vm *vm);
