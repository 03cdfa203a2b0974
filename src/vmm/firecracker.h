/* The driver for Firecracker: under its jailer for root, and inside Cordon's own jail for anyone else. */
#pragma once

#include "vmm/vmm.h"

#define FIRECRACKER_PROGRAM "firecracker"
#define FIRECRACKER_TRIED "1.16"
#define JAILER_PROGRAM "jailer"

extern const VmmDriver firecracker_driver;
