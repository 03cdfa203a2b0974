/* The filesystem that the workload sees: the image under a writable layer, and the workspace. */
#pragma once

#include "guest/boot.h"

/* Builds it, with an empty workspace, and makes it this process's root. */
int root_enter(const Drives *drives);
/* Puts the host's copy of the workspace under the empty one. */
int root_mount_workspace(const Drives *drives);
