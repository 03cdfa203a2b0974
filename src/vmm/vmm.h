/* One interface to every virtual machine monitor. A driver gets descriptors, never paths, so a VMM needs no
 * view of the state folder. */
#pragma once

#include "base/process.h"

typedef enum Backend { BACKEND_QEMU } Backend;

/* The virtual hardware: a snapshot restores only into the same. */
typedef struct Machine {
    Backend backend;
    bool kvm;
    uint32_t cpus;
    uint64_t memory, disk;
} Machine;

void put_machine(Buffer *buffer, const Machine *machine);
void get_machine(Reader *reader, Machine *machine);

/* The first two are open for reading only. */
typedef struct VmDrives {
    int root, workspace, scratch;
} VmDrives;

typedef struct VmBoot {
    int kernel, initramfs;
    const char *arguments; /* added to the kernel's command line */
} VmBoot;

typedef struct VmSnapshot {
    int memory, devices;
} VmSnapshot;

typedef struct VmmDriver VmmDriver;

typedef struct Vm {
    const VmmDriver *driver; /* NULL until started */
    Child child;
    int channel; /* to cordon-guest */
    int control;
    int log; /* what the VMM says, and during a boot the guest's console */
    Buffer replies;
} Vm;

struct VmmDriver {
    const char *name;
    /* Appends what tells this build of the VMM from any other. Fails if it is not installed. */
    int (*identify)(Buffer *identity);
    /* Boots a machine that can then be saved to the empty files of `snapshot`. */
    int (*boot)(Vm *vm, const Machine *machine, const VmDrives *drives, const VmBoot *boot,
                const VmSnapshot *snapshot);
    int (*save)(Vm *vm, const VmSnapshot *snapshot);
    /* Returns once the machine runs. It never writes to the snapshot, which is open for reading only. */
    int (*restore)(Vm *vm, const Machine *machine, const VmDrives *drives, const VmSnapshot *snapshot);
};

const VmmDriver *vmm_driver(Backend backend);

#define AUTO_VM CLEANUP(vm_destroy)
/* Ends the VMM at once, and waits. */
void vm_destroy(Vm *vm);
/* If the VMM has ended or soon does, records how as the failure and returns true. */
bool vm_explain_end(Vm *vm);

/* For drivers. Appends the file's inode, size and times. */
int identify_file(const char *path, Buffer *identity);
