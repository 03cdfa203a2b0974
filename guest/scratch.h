/* The scratch disk: everything that the guest writes, encrypted with a key that exists only in its memory.
 *
 * A template must hold no key, and yet mounting after each restore would be slow. So the filesystem is
 * mounted in the template, on a mapped device that points at a small image in memory and is then suspended.
 * After a restore a helper makes a key, copies that image to the encrypted drive, and points the mapped
 * device there. Until then all I/O waits, so nothing can reach the drive in the clear. */
#pragma once

/* Mounts SCRATCH_FOLDER. */
int scratch_mount(const char *drive);
int scratch_start_helper(void);
/* The last step before the snapshot. */
int scratch_suspend(void);
/* After the kernel has fresh entropy: lets the helper go. */
int scratch_encrypt(void);
/* The helper gives way to everything else, so a busy workload would starve it. This ends that. */
void scratch_hurry(void);
/* Where the helper writes why it failed, or nothing if it did not. */
int scratch_report_fd(void);
