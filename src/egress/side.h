/* One end of a proxied connection: a non-blocking socket with buffers, and TLS in between if it was started.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"

typedef struct Side {
    int fd; /* -1 while closed */
    SSL *tls;
    Buffer input, output; /* in the clear */
    Buffer wire;          /* what the socket has not taken yet */
    bool ended;           /* no more input will come */
    bool broken;          /* and that was no orderly end */
    bool deaf;            /* output is thrown away */
    uint64_t received, sent;
} Side;

void side_close(Side *side);
/* Takes `tls`. What is in `input` now is the start of the handshake. */
void side_start_tls(Side *side, SSL *tls);
/* Neither waits. The second returns whether anything went out. */
void side_read(Side *side);
bool side_write(Side *side);
size_t side_backlog(const Side *side);
