/* Typed messages with descriptors, between Cordon's own processes on SOCK_SEQPACKET sockets. */
#pragma once

#include "base/io.h"

#define MESSAGE_MAX_BODY (192 * KIB)
#define MESSAGE_MAX_FDS 8

/* Every request is answered by any number of notices and then one of the other two. */
enum {
    MESSAGE_OK = 1,
    MESSAGE_FAILED,    /* string: why; u32: the cause */
    MESSAGE_NOTICE,    /* string: one line for the user */
    MESSAGE_FIRST_OWN, /* each protocol numbers its own types from here */
};

/* The descriptors that go with a message. The sender keeps its own. */
typedef struct Fds {
    int items[MESSAGE_MAX_FDS];
    size_t count;
} Fds;
#define FDS(...) (&(Fds){.items = {__VA_ARGS__}, .count = COUNT_OF(((int[]){__VA_ARGS__}))})
/* Closes all but the first `count`. */
void fds_truncate(Fds *fds, size_t count);

typedef struct Message {
    uint32_t type;
    Reader body;
    Fds fds; /* closed with the message, unless taken */
    uint8_t *storage;
} Message;

#define AUTO_MESSAGE CLEANUP(message_free)
void message_free(Message *message);

/* `body` and `fds` may be NULL. */
int message_send(int socket, uint32_t type, const Buffer *body, const Fds *fds);
int message_send_text(int socket, uint32_t type, const char *text);
/* Answers a request: with MESSAGE_OK, or, if `result` is negative, with the recorded failure. */
int message_reply(int socket, int result, const Buffer *body, const Fds *fds);
/* Records the failure that MESSAGE_FAILED tells of. */
int get_failure(Reader *body);
/* Frees what `message` held before. A closed socket fails with EPIPE. */
int message_receive(int socket, Message *message, Deadline deadline);
/* -1 if the message has no such descriptor. */
int message_fd(const Message *message, size_t index);
int message_take_fd(Message *message, size_t index);

/* Receives until MESSAGE_OK, and turns MESSAGE_FAILED into a failure with errno EREMOTE. Notices go to
 * notify(). */
int message_await_reply(int socket, Message *reply, Deadline deadline);

/* Limits how long a send may wait for a peer that has stopped reading. */
int message_limit_send_time(int socket, int seconds);

/* Tells the user something that is no failure. Where it goes is the program's choice. */
void notify(const char *format, ...) __attribute__((format(printf, 1, 2)));
void notices_go_to(void (*sink)(const char *text));
/* -1 drops them. */
void notices_go_to_socket(int socket);
