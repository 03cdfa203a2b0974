/* Whole reads and writes on descriptors, and waits that always end. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* A moment on the monotonic clock, in milliseconds. */
typedef int64_t Deadline;
#define NO_DEADLINE INT64_MAX

int64_t monotonic_us(void);
int64_t monotonic_ms(void);
/* Since 1970. */
uint64_t realtime_ms(void);
Deadline deadline_in(int64_t milliseconds);

/* From now on every wait in this process fails with ECANCELED once the peer of `socket` is gone. -1 ends
 * that. */
void waits_cancel_on_hangup(int socket);
/* Waits for poll() `events`, a hang-up or an error on `fd`. Fails with ETIMEDOUT. */
int wait_for(int fd, short events, Deadline deadline);

/* Works on non-blocking descriptors too. */
int write_all(int fd, const void *bytes, size_t length);
/* The same on a non-blocking descriptor, but it fails if nothing is taken for `patience_ms`; 0 is for ever.
 */
int write_patiently(int fd, const void *bytes, size_t length, int64_t patience_ms);
/* The bytes read, 0 at the end, or -1. */
ssize_t read_some(int fd, void *bytes, size_t length, Deadline deadline);
/* An early end fails with EPIPE. */
int read_exactly(int fd, void *bytes, size_t length, Deadline deadline);
/* Appends everything up to the end. More than `limit` bytes fails with EFBIG. */
int read_to_end(int fd, Buffer *into, size_t limit);

int set_nonblocking(int fd);
/* Both ends are close-on-exec. */
int socket_pair(int type, int *first, int *second);
int make_pipe(int *read_end, int *write_end);
int random_bytes(void *bytes, size_t length);
