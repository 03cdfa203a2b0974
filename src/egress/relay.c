/* The quick path, for bytes that nobody reads: one fixed buffer each way. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "egress/connection.h"

typedef struct Lane {
    Side *from, *to;
    const uint8_t *next;
    size_t left;
    bool done;
    uint8_t *room;
} Lane;

static bool must_wait(void) {
    return errno == EAGAIN || errno == EINTR;
}

static void advance(Lane *lane) {
    if (!lane->left && !lane->from->ended) {
        ssize_t count = read(lane->from->fd, lane->room, BACKLOG_LIMIT);
        lane->from->ended = count == 0 || (count < 0 && !must_wait());
        lane->next = lane->room;
        lane->left = count > 0 ? (size_t)count : 0;
        lane->from->received += lane->left;
    }
    ssize_t count = lane->left ? write(lane->to->fd, lane->next, lane->left) : 0;
    if (count > 0) {
        lane->next += count;
        lane->left -= (size_t)count;
        lane->to->sent += (size_t)count;
    }
    lane->to->deaf = count < 0 && !must_wait();
    if ((lane->done = lane->to->deaf || (lane->from->ended && !lane->left)))
        shutdown(lane->to->fd, SHUT_WR);
}

void relay(Connection *connection) {
    /* Not on the stack, where every page would be touched at once. */
    AUTO_FREE uint8_t *rooms = reallocate(NULL, 2, BACKLOG_LIMIT);
    Side *guest = &connection->guest, *server = &connection->server;
    /* What came before the decision goes first, and so does the answer to a CONNECT. */
    buffer_move(&guest->output, guest->output.length, &guest->wire);
    Lane lanes[] = {{guest, server, guest->input.data, guest->input.length, false, rooms},
                    {server, guest, guest->wire.data, guest->wire.length, false, rooms + BACKLOG_LIMIT}};
    struct pollfd watched[] = {{.revents = lanes[0].left || guest->ended ? POLLIN : 0},
                               {.revents = lanes[1].left ? POLLOUT : 0},
                               {.fd = connection->proxy->stop, .events = POLLIN}};
    while (!watched[2].revents) {
        for (size_t i = 0; i < COUNT_OF(lanes); i++) {
            Lane *lane = &lanes[i];
            if (watched[i].revents)
                advance(lane);
            watched[i] = (struct pollfd){lane->done   ? -1
                                         : lane->left ? lane->to->fd
                                                      : lane->from->fd,
                                         lane->left ? POLLOUT : POLLIN, 0};
        }
        if (guest->deaf || (lanes[0].done && lanes[1].done) ||
            poll(watched, COUNT_OF(watched), lanes[0].done || lanes[1].done ? SILENCE_LIMIT_MS : -1) == 0)
            break;
    }
    buffer_truncate(&guest->wire, 0);
}
