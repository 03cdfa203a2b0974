#include "egress/connection.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "base/error.h"

void connection_aim(Connection *connection, const char *host, uint16_t port) {
    snprintf(connection->host.name, sizeof connection->host.name, "%s", host);
    snprintf(connection->place, sizeof connection->place, "%s:%u", connection->host.name, port);
    connection->port = port;
    connection->last_moved_ms = monotonic_ms();
    connection->refusal.reason = REASON_NONE;
    connection->permission = (Permission){0};
    rules_check_host(&connection->proxy->rules, host, port, &connection->permission, &connection->refusal);
    secrets_mask_for(&connection->proxy->secrets, connection->place, &connection->mask);
    connection->has_secret = connection->mask.patterns.count > 0;
}

Deadline connection_patience(const Connection *connection) {
    return deadline_in(connection->proxy->rules.patience_ms);
}

static struct pollfd interest(const Side *side, const Side *other, bool notice_hangup) {
    bool room = side->input.length < BACKLOG_LIMIT && side_backlog(other) < BACKLOG_LIMIT &&
                side_backlog(side) < 16 * BACKLOG_LIMIT;
    short events = (short)((!side->ended && room ? POLLIN : 0) | (side->wire.length ? POLLOUT : 0));
    return (struct pollfd){.fd = events || (notice_hangup && side->ended) ? side->fd : -1, .events = events};
}

int connection_turn(Connection *connection, Deadline deadline) {
    Side *sides[] = {&connection->guest, &connection->server};
    bool wrote = side_write(sides[0]);
    wrote |= side_write(sides[1]);
    struct pollfd watched[] = {interest(sides[0], sides[1], true),
                               interest(sides[1], sides[0], false),
                               {.fd = connection->proxy->stop, .events = POLLIN}};
    if (wrote)
        connection->last_moved_ms = monotonic_ms();
    int64_t left = deadline == NO_DEADLINE ? INT_MAX : deadline - monotonic_ms();
    errno = sides[0]->deaf ? ECANCELED : ETIMEDOUT;
    if ((left <= 0 && !wrote) || sides[0]->deaf)
        return -1;
    /* What went out may have made room for more, so the caller gets another look. */
    if (poll(watched, COUNT_OF(watched), wrote ? 0 : (int)smaller((uint64_t)left, INT_MAX)) < 0 &&
        errno != EINTR)
        return -1;
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (watched[i].revents)
            connection->last_moved_ms = monotonic_ms();
        if (watched[i].events & POLLIN && watched[i].revents & ~POLLOUT)
            side_read(sides[i]);
        else if (watched[i].revents & (POLLHUP | POLLERR))
            sides[i]->deaf = true;
    }
    errno = ECANCELED;
    return watched[2].revents ? -1 : 0;
}

int connection_turn_unless_silent(Connection *connection, int64_t silence_ms) {
    return connection_turn(connection, connection->last_moved_ms + silence_ms);
}

static int dial(Connection *connection, bool plain_http) {
    Dialed dialed = {.fd = -1};
    side_close(&connection->server);
    if (connection->proxy->dial(connection->proxy, connection->host.name, connection->port, plain_http,
                                &dialed, &connection->refusal) < 0)
        return -1;
    connection->server.fd = dialed.fd;
    connection->reached = true;
    connection->proxy->log(
        &(NetworkEvent){.kind = NETWORK_OPENED, .host = connection->host.name, .port = connection->port});
    free(connection->through_proxy);
    connection->through_proxy = dialed.through_proxy;
    /* Some proxies quote the request on their error pages. */
    if (dialed.through_proxy && strchr(dialed.through_proxy, ' '))
        mask_add(&connection->mask, strchr(dialed.through_proxy, ' ') + 1);
    return 0;
}

int connection_dial(Connection *connection) {
    return dial(connection, false);
}

static int verify_server(Connection *connection, bool http2) {
    Side *server = &connection->server;
    const char *host = connection->host.name, *address = rules_address(&connection->proxy->rules, host);
    /* The certificate of a mirror that goes by its address cannot name the alias. */
    SSL *tls = tls_for_server(&connection->proxy->tls,
                              address && ends_with(host, ALIAS_SUFFIX) ? address : host, http2);
    if (!tls)
        return refuse(&connection->refusal, REASON_UNREACHABLE, "TLS cannot be set up for it");
    side_start_tls(server, tls);
    for (Deadline deadline = connection_patience(connection); !SSL_is_init_finished(tls) && !server->ended;)
        if (connection_turn(connection, deadline) < 0)
            return refuse(&connection->refusal, REASON_UNREACHABLE,
                          "it did not finish the TLS handshake in time");
    if (SSL_get_verify_result(tls) != X509_V_OK) {
        refuse(&connection->refusal, REASON_UNREACHABLE, "its certificate cannot be verified: %s",
               X509_verify_cert_error_string(SSL_get_verify_result(tls)));
        return suggest(&connection->refusal, "--ca-file FILE, if its authority is a private one");
    }
    if (!SSL_is_init_finished(tls) || !SSL_get0_peer_certificate(tls))
        return refuse(&connection->refusal, REASON_UNREACHABLE, "its TLS handshake failed");
    if (http2 != tls_chose_http2(tls))
        return refuse(&connection->refusal, REASON_UNREACHABLE,
                      "it does not speak the version of HTTP that the client does");
    return 0;
}

int connection_dial_http(Connection *connection, bool http2) {
    if (dial(connection, !connection->secure && !http2) == 0 &&
        (!connection->secure || verify_server(connection, http2) == 0))
        return 0;
    side_close(&connection->server);
    return -1;
}

NetworkEvent connection_event(const Connection *connection, const Refusal *refusal, char **message) {
    bool refused = refusal->reason && refusal->reason < REASON_UNREACHABLE;
    *message = refusal->reason ? refusal_describe(refusal, connection->host.name, connection->port) : NULL;
    return (NetworkEvent){.host = connection->host.name,
                          .port = connection->port,
                          .protocol = connection->protocol,
                          .reason = refusal->reason,
                          .rule = refused && refusal->rule ? refusal->rule : connection->permission.rule,
                          .message = *message,
                          .flag = refusal->reason ? refusal->flag : NULL,
                          .sent = connection->guest.received,
                          .received = connection->guest.sent};
}

void connection_log(Connection *connection) {
    AUTO_FREE char *message = NULL;
    NetworkEvent event = connection_event(connection, &connection->refusal, &message);
    if (!connection->logged)
        connection->proxy->log(&event);
    connection->logged = true;
}
