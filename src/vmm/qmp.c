#include "vmm/qmp.h"

#include <sys/socket.h>

#include "base/error.h"

#define LINE_LIMIT (64 * KIB)

int qmp_send(Vm *vm, const char *commands, int fd) {
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec part = {(char *)commands, strlen(commands)};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        packet.msg_control = space;
        packet.msg_controllen = sizeof space;
        *CMSG_FIRSTHDR(&packet) = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(space + CMSG_LEN(0), &fd, sizeof fd);
    }
    if (sendmsg(vm->control, &packet, MSG_NOSIGNAL | MSG_DONTWAIT) != (ssize_t)part.iov_len)
        return fail_errno("cannot send QEMU a command");
    return 0;
}

static json_t *next_object(Vm *vm, Deadline deadline) {
    Buffer *input = &vm->replies;
    const uint8_t *end;
    while (!(end = memchr(buffer_text(input), '\n', input->length))) {
        char chunk[1024];
        ssize_t count = read_some(vm->control, chunk, sizeof chunk, deadline);
        if (count <= 0 || input->length > LINE_LIMIT) {
            fail("QEMU does not answer");
            return NULL;
        }
        buffer_append(input, chunk, (size_t)count);
    }
    size_t length = (size_t)(end + 1 - input->data);
    json_t *object = json_loadb(buffer_text(input), length, 0, NULL);
    memmove(input->data, end + 1, input->length - length);
    buffer_truncate(input, input->length - length);
    if (!object)
        fail("QEMU's answer is not JSON");
    return object;
}

int qmp_await_event(Vm *vm, const char *event, const char *status, Deadline deadline) {
    while (monotonic_ms() <= deadline) {
        AUTO_JSON json_t *object = next_object(vm, deadline);
        if (!object)
            return -1;
        const char *found = json_get_text(json_object_get(object, "data"), "status");
        const char *refusal = json_get_text(json_object_get(object, "error"), "desc");
        if (json_object_get(object, "error"))
            return fail_because(shortage_in_words(refusal), "QEMU refused a command: %s", refusal);
        const char *error = json_get_text(json_object_get(object, "data"), "error");
        if (equal(found, "failed") || *error)
            return fail_because(shortage_in_words(error), "QEMU could not save or load the machine%s%.200s",
                                *error ? ": " : "", error);
        if (equal(json_get_text(object, "event"), event) && (!status || equal(found, status)))
            return 0;
    }
    return fail("QEMU does not answer");
}
