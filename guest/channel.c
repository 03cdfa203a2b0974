#include "guest/channel.h"

#include <errno.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "guest/boot.h"
#include "wire/protocol.h"

#define SERIAL_PORT "dev/vport0p1"

int channel_announce(void) {
    if (!getenv(BOOT_WITH_VSOCK)) {
        AUTO_CLOSE int port = await_device(SERIAL_PORT) < 0 ? -1 : open(SERIAL_PORT, O_RDWR | O_CLOEXEC);
        return port < 0 || write_all(port, BOOT_DONE, strlen(BOOT_DONE)) < 0
                   ? fail_errno("cannot open the channel")
                   : take_fd(&port);
    }
    /* A snapshot ends open connections but keeps listeners. This one is gone before any workload runs. */
    struct sockaddr_vm address = {.svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = VSOCK_PORT};
    AUTO_CLOSE int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 4) < 0)
        return fail_errno("cannot listen on vsock");
    AUTO_CLOSE int first = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (first < 0 || write_all(first, BOOT_DONE, strlen(BOOT_DONE)) < 0)
        return fail_errno("cannot open the channel");
    int channel = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return channel < 0 ? fail_errno("cannot open the channel") : channel;
}
