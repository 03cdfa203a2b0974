/* The driver for QEMU's microvm machine, on KVM or in software emulation. */
#pragma once

#include "vmm/vmm.h"

#define QEMU_PROGRAM "qemu-system-x86_64"

extern const VmmDriver qemu_driver;
