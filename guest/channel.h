/* The guest's end of the channel: a virtio-serial port under QEMU, and a vsock connection under Firecracker.
 */
#pragma once

/* Tells the host that the guest is ready to be saved. Returns the channel, which for vsock is only after a
 * restore. */
int channel_announce(void);
