/* Starting Firecracker confined. It opens everything by name, and a snapshot records those names, so each VM
 * has a folder with the same few names in it: its root under the jailer, and its working folder otherwise. */
#pragma once

#include "vmm/vmm.h"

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
void firecracker_jail_clean_up(Vm *vm);
