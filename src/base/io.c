#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"

static int cancel_socket = -1;

int64_t monotonic_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t monotonic_ms(void) {
    return monotonic_us() / 1000;
}

uint64_t realtime_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

Deadline deadline_in(int64_t milliseconds) {
    return monotonic_ms() + milliseconds;
}

void waits_cancel_on_hangup(int socket) {
    cancel_socket = socket;
}

int wait_for(int fd, short events, Deadline deadline) {
    for (;;) {
        struct pollfd watched[] = {{.fd = fd, .events = events}, {.fd = cancel_socket, .events = POLLRDHUP}};
        int64_t left = deadline == NO_DEADLINE ? INT_MAX : deadline - monotonic_ms();
        int ready = poll(watched, COUNT_OF(watched), left < 0 ? 0 : (int)smaller((uint64_t)left, INT_MAX));
        if (ready < 0 && errno != EINTR)
            return fail_errno("cannot wait");
        if (ready > 0 && watched[0].revents)
            return 0;
        if (ready > 0) {
            errno = ECANCELED;
            return fail("cancelled");
        }
        if (ready == 0 && left <= 0) {
            errno = ETIMEDOUT;
            return fail("no answer in time");
        }
    }
}

int write_all(int fd, const void *bytes, size_t length) {
    return write_patiently(fd, bytes, length, 0);
}

int write_patiently(int fd, const void *bytes, size_t length, int64_t patience_ms) {
    const uint8_t *next = bytes;
    while (length > 0) {
        ssize_t written = write(fd, next, length);
        if (written >= 0) {
            next += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            if (wait_for(fd, POLLOUT, patience_ms ? deadline_in(patience_ms) : NO_DEADLINE) < 0)
                return -1;
        } else if (errno != EINTR) {
            return fail_because(errno, "%s", strerror(errno));
        }
    }
    return 0;
}

ssize_t read_some(int fd, void *bytes, size_t length, Deadline deadline) {
    bool wait = deadline != NO_DEADLINE;
    for (;;) {
        if (wait && wait_for(fd, POLLIN, deadline) < 0)
            return -1;
        ssize_t count = read(fd, bytes, length);
        if (count >= 0)
            return count;
        if (errno != EINTR && errno != EAGAIN)
            return fail_because(errno, "%s", strerror(errno));
        wait = true;
    }
}

int read_exactly(int fd, void *bytes, size_t length, Deadline deadline) {
    for (size_t done = 0; done < length;) {
        ssize_t count = read_some(fd, (uint8_t *)bytes + done, length - done, deadline);
        if (count < 0)
            return -1;
        if (count == 0) {
            errno = EPIPE;
            return fail("the data ended early");
        }
        done += (size_t)count;
    }
    return 0;
}

int read_to_end(int fd, Buffer *into, size_t limit) {
    for (size_t total = 0;;) {
        uint8_t chunk[16 * KIB];
        ssize_t count = read_some(fd, chunk, sizeof chunk, NO_DEADLINE);
        if (count <= 0)
            return (int)count;
        total += (size_t)count;
        if (total > limit) {
            errno = EFBIG;
            return fail("it is larger than the limit of %zu bytes", limit);
        }
        buffer_append(into, chunk, (size_t)count);
    }
}

int set_nonblocking(int fd) {
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
        return fail_errno("cannot make a descriptor non-blocking");
    return 0;
}

int socket_pair(int type, int *first, int *second) {
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot make a socket pair");
    *first = ends[0];
    *second = ends[1];
    return 0;
}

int make_pipe(int *read_end, int *write_end) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    *read_end = ends[0];
    *write_end = ends[1];
    return 0;
}

int random_bytes(void *bytes, size_t length) {
    return getrandom(bytes, length, 0) == (ssize_t)length ? 0 : fail_errno("cannot get random bytes");
}
