#include "base/message.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "base/error.h"

typedef union Ancillary {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * MESSAGE_MAX_FDS)];
} Ancillary;

void fds_truncate(Fds *fds, size_t count) {
    while (fds->count > count)
        close_fd(&fds->items[--fds->count]);
}

void message_free(Message *message) {
    for (size_t i = 0; i < message->fds.count; i++)
        close_fd(&message->fds.items[i]);
    free(message->storage);
    *message = (Message){0};
}

int message_send(int socket, uint32_t type, const Buffer *body, const Fds *fds) {
    struct iovec parts[] = {{&type, sizeof type}, {body ? body->data : NULL, body ? body->length : 0}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    Ancillary ancillary = {0};
    if (parts[1].iov_len > MESSAGE_MAX_BODY) {
        errno = EMSGSIZE;
        return fail("the request is larger than the limit of %d KiB", (int)(MESSAGE_MAX_BODY / KIB));
    }
    if (fds && fds->count) {
        size_t size = fds->count * sizeof(int);
        ancillary.header.cmsg_level = SOL_SOCKET;
        ancillary.header.cmsg_type = SCM_RIGHTS;
        ancillary.header.cmsg_len = CMSG_LEN(size);
        memcpy(ancillary.space + CMSG_LEN(0), fds->items, size);
        packet.msg_control = &ancillary;
        packet.msg_controllen = CMSG_SPACE(size);
    }
    while (sendmsg(socket, &packet, MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            return fail_errno("cannot reach another of Cordon's processes");
    return 0;
}

int message_send_text(int socket, uint32_t type, const char *text) {
    AUTO_BUFFER Buffer body = {0};
    put_string(&body, text);
    return message_send(socket, type, &body, NULL);
}

int message_reply(int socket, int result, const Buffer *body, const Fds *fds) {
    if (result >= 0)
        return message_send(socket, MESSAGE_OK, body, fds);
    AUTO_BUFFER Buffer why = {0};
    put_string(&why, failure());
    put_u32(&why, (uint32_t)failure_cause());
    return message_send(socket, MESSAGE_FAILED, &why, NULL);
}

int get_failure(Reader *body) {
    const char *text = get_string(body);
    return fail_because((int)get_u32(body), "%s", text);
}

static ssize_t next_length(int socket, Deadline deadline) {
    for (;;) {
        ssize_t length = recv(socket, NULL, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);
        if (length > 0)
            return length;
        if (length == 0) {
            errno = EPIPE;
            return fail("the other process ended");
        }
        /* ECONNRESET is reported once, ahead of what the peer sent before it ended. */
        if (errno != EAGAIN && errno != EINTR && errno != ECONNRESET)
            return fail_errno("cannot receive a message");
        if (wait_for(socket, POLLIN, deadline) < 0)
            return -1;
    }
}

int message_receive(int socket, Message *message, Deadline deadline) {
    message_free(message);
    ssize_t length = next_length(socket, deadline);
    if (length < 0)
        return -1;

    size_t room = smaller((size_t)length, MESSAGE_MAX_BODY + sizeof message->type);
    message->storage = allocate(room);
    struct iovec part = {message->storage, room};
    Ancillary ancillary = {0};
    struct msghdr packet = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &ancillary, .msg_controllen = sizeof ancillary};
    do
        length = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    while (length < 0 && errno == ECONNRESET);
    if (length < 0)
        return fail_errno("cannot receive a message");
    if (packet.msg_controllen >= CMSG_LEN(0) && ancillary.header.cmsg_type == SCM_RIGHTS) {
        message->fds.count = (ancillary.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(message->fds.items, ancillary.space + CMSG_LEN(0), message->fds.count * sizeof(int));
    }
    message->body = (Reader){.next = message->storage, .left = (size_t)length};
    message->type = get_u32(&message->body);
    if (message->body.failed || packet.msg_flags & MSG_TRUNC) {
        errno = EBADMSG;
        return fail("a message was cut short");
    }
    if (packet.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return fail_errno("%s cannot take a message's descriptors", program_invocation_short_name);
    }
    return 0;
}

int message_fd(const Message *message, size_t index) {
    return index < message->fds.count ? message->fds.items[index] : -1;
}

int message_take_fd(Message *message, size_t index) {
    return index < message->fds.count ? take_fd(&message->fds.items[index]) : -1;
}

int message_await_reply(int socket, Message *reply, Deadline deadline) {
    while (message_receive(socket, reply, deadline) == 0) {
        if (reply->type == MESSAGE_OK)
            return 0;
        if (reply->type != MESSAGE_NOTICE) {
            errno = EREMOTE;
            return reply->type == MESSAGE_FAILED ? get_failure(&reply->body) : fail("unexpected reply");
        }
        notify("%s", get_string(&reply->body));
    }
    return -1;
}

int message_limit_send_time(int socket, int seconds) {
    struct timeval limit = {.tv_sec = seconds};
    if (setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) < 0)
        return fail_errno("cannot set a socket's time limit");
    return 0;
}

static void (*notice_sink)(const char *text);
static int notice_socket = -1;

void notify(const char *format, ...) {
    int saved = errno;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (notice_sink)
        notice_sink(text);
    else if (notice_socket >= 0)
        message_send_text(notice_socket, MESSAGE_NOTICE, text);
    errno = saved;
}

void notices_go_to(void (*sink)(const char *text)) {
    notice_sink = sink;
}

void notices_go_to_socket(int socket) {
    notice_sink = NULL;
    notice_socket = socket;
}
