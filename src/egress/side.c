#include "egress/side.h"

#include <errno.h>
#include <openssl/err.h>
#include <unistd.h>

#define CHUNK (32 * KIB)

void side_close(Side *side) {
    SSL_free(side->tls);
    close_fd(&side->fd);
    buffer_free(&side->input);
    buffer_free(&side->output);
    buffer_free(&side->wire);
    *side = (Side){.fd = -1};
}

static void collect_records(Side *side) {
    BIO *records = SSL_get_wbio(side->tls);
    size_t length = BIO_ctrl_pending(records);
    if (length)
        BIO_read(records, buffer_extend(&side->wire, length), (int)length);
}

/* Reading also drives the handshake. */
static void decrypt(Side *side, const void *bytes, size_t length) {
    uint8_t plain[16 * KIB];
    int count;
    ERR_clear_error();
    if (length && BIO_write(SSL_get_rbio(side->tls), bytes, (int)length) <= 0)
        abort();
    while ((count = SSL_read(side->tls, plain, sizeof plain)) > 0)
        buffer_append(&side->input, plain, (size_t)count);
    int problem = SSL_get_error(side->tls, count);
    side->ended |= problem != SSL_ERROR_WANT_READ;
    side->broken |= problem != SSL_ERROR_WANT_READ && problem != SSL_ERROR_ZERO_RETURN;
    collect_records(side);
}

void side_start_tls(Side *side, SSL *tls) {
    AUTO_BUFFER Buffer early = side->input;
    BIO *in = BIO_new(BIO_s_mem()), *out = BIO_new(BIO_s_mem());
    if (!tls || !in || !out)
        abort();
    side->input = (Buffer){0};
    side->tls = tls;
    SSL_set_bio(tls, in, out);
    decrypt(side, early.data, early.length);
}

void side_read(Side *side) {
    uint8_t chunk[CHUNK];
    ssize_t count = read(side->fd, chunk, sizeof chunk);
    if (count <= 0) {
        side->ended = count == 0 || (errno != EAGAIN && errno != EINTR);
        side->broken |= side->ended && count < 0;
        return;
    }
    side->received += (size_t)count;
    if (side->tls)
        decrypt(side, chunk, (size_t)count);
    else
        buffer_append(&side->input, chunk, (size_t)count);
}

bool side_write(Side *side) {
    if (!side->tls) {
        buffer_move(&side->output, side->output.length, &side->wire);
    } else if (side->output.length && (side->broken || SSL_is_init_finished(side->tls))) {
        side->deaf |= side->broken || SSL_write(side->tls, side->output.data, (int)side->output.length) <= 0;
        buffer_truncate(&side->output, 0);
    }
    if (side->tls)
        collect_records(side);
    if (side->fd < 0 || !side->wire.length)
        return false;
    ssize_t count = side->deaf ? -1 : write(side->fd, side->wire.data, side->wire.length);
    if (count < 0 && !side->deaf && (errno == EAGAIN || errno == EINTR))
        return false;
    side->deaf |= count < 0;
    side->sent += count < 0 ? 0 : (size_t)count;
    buffer_move(&side->wire, count < 0 ? side->wire.length : (size_t)count, NULL);
    return true;
}

size_t side_backlog(const Side *side) {
    return side->output.length + side->wire.length;
}
