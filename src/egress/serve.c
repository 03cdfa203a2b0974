/* A connection from start to end: its first bytes say what it speaks, and the rules how much of that is read.
 *
 * One that is refused is still answered in its own protocol, so that the program in the guest can show why.
 */
#include <errno.h>
#include <sys/socket.h>

#include "egress/connection.h"

#define HTTP2_PREFACE "PRI * HTTP/2.0"
/* For a refused client of a protocol in which the server speaks first. */
#define REFUSED_PATIENCE_MS 2000
#define LINGER_MS 2000

static bool is_refused(const Connection *connection) {
    return connection->refusal.reason != REASON_NONE;
}

/* Unless it is refused already, for a better reason. */
static void give_up(Connection *connection, const char *what) {
    if (!is_refused(connection) && errno == ETIMEDOUT)
        refuse(&connection->refusal, REASON_TOO_SLOW, "%s did not come in time", what);
}

static void suggest_tcp(Connection *connection) {
    Reason reason = connection->refusal.reason;
    if (connection->port != 80 && connection->port != 443 &&
        (reason == REASON_NOT_ALLOWED || reason == REASON_TOO_SLOW))
        suggest(&connection->refusal, "--allow tcp://%s", connection->place);
}

static int await_input(Connection *connection, size_t length, Deadline deadline) {
    while (connection->guest.input.length < length)
        if (connection->guest.ended ? (errno = EPIPE) : connection_turn(connection, deadline))
            return -1;
    return 0;
}

static bool serve_http(Connection *connection, bool may_be_proxy) {
    const Buffer *input = &connection->guest.input;
    Deadline deadline = connection_patience(connection);
    size_t length = 0;
    while (length < strlen(HTTP2_PREFACE) && await_input(connection, length + 1, deadline) == 0 &&
           input->data[length] == (uint8_t)HTTP2_PREFACE[length])
        length++;
    if (length < strlen(HTTP2_PREFACE))
        return http1_serve(connection, may_be_proxy);
    http2_serve(connection);
    return false;
}

static int check_hello(Connection *connection, Hello *hello, Deadline deadline) {
    Side *guest = &connection->guest;
    while (hello_read(&connection->proxy->tls, hello, &guest->input) == HELLO_INCOMPLETE) {
        if (await_input(connection, guest->input.length + 1, deadline) < 0) {
            give_up(connection, "its whole ClientHello");
            break;
        }
    }
    bool agrees = hello->state == HELLO_NAMED && equal(hello->host.name, connection->host.name);
    if (is_refused(connection))
        return hello->state >= HELLO_NAMELESS ? 0 : -1;
    if (hello->state < HELLO_NAMELESS)
        return refuse(&connection->refusal, REASON_MALFORMED,
                      "its ClientHello is malformed, or larger than %d KiB", (int)(HELLO_MAX_SIZE / KIB));
    if (hello->state == HELLO_NAMELESS)
        return refuse(&connection->refusal, REASON_NO_SNI, "its TLS handshake names no server");
    return agrees ? 0
                  : refuse(&connection->refusal, REASON_NAME_MISMATCH,
                           "its TLS handshake names another server, %s", hello->host.name);
}

static void serve_tls(Connection *connection, Deadline deadline) {
    /* A fatal alert: access_denied. */
    static const uint8_t denial[] = {0x15, 3, 3, 0, 2, 2, 49};
    AUTO_HELLO Hello hello = {0};
    connection->protocol = PROTOCOL_TLS;
    if (check_hello(connection, &hello, deadline) < 0) {
        buffer_append(&connection->guest.output, denial, sizeof denial);
        return;
    }
    hello_free(&hello);
    if (!is_refused(connection) && connection->permission.handling == HANDLING_PASS &&
        connection_dial(connection) == 0) {
        relay(connection);
        return;
    }
    SSL *tls = tls_for_guest(&connection->proxy->tls,
                             hello.state == HELLO_NAMED ? hello.host.name : connection->host.name);
    if (!tls)
        return;
    /* A client that does not trust the certificate leaves at once, and the refusal must be in the log by
     * then. */
    if (is_refused(connection) && !connection->proxy->secrets.count)
        connection_log(connection);
    connection->protocol = PROTOCOL_HTTPS;
    connection->secure = true;
    side_start_tls(&connection->guest, tls);
    while (!SSL_is_init_finished(tls) && !connection->guest.ended) {
        if (connection_turn(connection, deadline) < 0) {
            give_up(connection, "the rest of its TLS handshake");
            return;
        }
    }
    if (SSL_is_init_finished(tls))
        serve_http(connection, false);
    else if (!is_refused(connection))
        refuse(&connection->refusal, REASON_MALFORMED,
               "the client broke off TLS; it may not trust the sandbox's certificate authority");
}

static bool serve_once(Connection *connection, bool may_be_proxy) {
    bool is_web = connection->port == 80 || connection->port == 443;
    Deadline deadline = connection_patience(connection);
    if (!is_refused(connection) && connection->permission.handling == HANDLING_TCP) {
        connection->protocol = PROTOCOL_TCP;
        if (connection_dial(connection) == 0)
            relay(connection);
        return false;
    }
    /* Under emulation, a TLS client can take seconds between connecting and speaking. */
    Deadline first = is_refused(connection) && !is_web ? deadline_in(REFUSED_PATIENCE_MS) : deadline;
    if (await_input(connection, 1, first < deadline ? first : deadline) < 0) {
        give_up(connection, "its first byte");
        suggest_tcp(connection);
        return false;
    }
    if (connection->guest.input.data[0] == TLS_HANDSHAKE_RECORD) {
        serve_tls(connection, deadline);
        return false;
    }
    return serve_http(connection, may_be_proxy && is_refused(connection));
}

/* Closing with unread input would reset the guest's socket, and the answer might be lost. */
static void hang_up(Connection *connection) {
    Side *guest = &connection->guest;
    side_close(&connection->server);
    side_write(guest);
    /* Without this, the guest can tell that a response was cut short. */
    if (guest->tls && !guest->broken && !connection->cut_short && SSL_is_init_finished(guest->tls))
        SSL_shutdown(guest->tls);
    for (side_write(guest);
         guest->wire.length && connection_turn_unless_silent(connection, SILENCE_LIMIT_MS) == 0;)
        buffer_truncate(&guest->input, 0);
    shutdown(guest->fd, SHUT_WR);
    connection_log(connection);
    for (Deadline deadline = deadline_in(LINGER_MS);
         !guest->ended && connection_turn(connection, deadline) == 0;)
        buffer_truncate(&guest->input, 0);
}

void proxy_serve(Proxy *proxy, int fd, const char *host, uint16_t port) {
    Connection connection = {.proxy = proxy, .guest = {.fd = fd}, .server = {.fd = -1}};
    Host safe;
    set_nonblocking(fd);
    bool malformed = host_normalise(host, strlen(host), &safe) == HOST_MALFORMED;
    connection_aim(&connection, safe.name, port);
    if (malformed)
        refuse(&connection.refusal, REASON_MALFORMED, "that is not a host name");
    if (serve_once(&connection, true))
        serve_once(&connection, false);
    if (is_refused(&connection))
        connection_log(&connection);
    hang_up(&connection);
    side_close(&connection.guest);
    mask_free(&connection.mask);
    free(connection.through_proxy);
}
