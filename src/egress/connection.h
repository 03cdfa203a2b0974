/* One connection from the guest, inside the proxy. Each has a thread of its own, and shares only the Proxy.
 */
#pragma once

#include "base/io.h"
#include "egress/event.h"
#include "egress/rules.h"
#include "egress/secrets.h"
#include "egress/side.h"
#include "egress/tls.h"

/* A side is not read while this much waits to be written to the other. */
#define BACKLOG_LIMIT (64 * KIB)
/* How long a connection may be silent once one side has ended its half. */
#define SILENCE_LIMIT_MS 300000

typedef struct Dialed {
    int fd;
    /* NULL unless `fd` leads to a company's proxy, which wants absolute URLs. Its Proxy-Authorization, or "".
     */
    char *through_proxy;
} Dialed;

typedef struct Proxy {
    Rules rules;
    Secrets secrets;
    Tls tls;
    int stop; /* readable once all connections are to end */
    int (*dial)(const struct Proxy *proxy, const char *host, uint16_t port, bool plain_http, Dialed *dialed,
                Refusal *refusal);
    void (*log)(const NetworkEvent *event);
} Proxy;

typedef struct Connection {
    Proxy *proxy;
    Side guest, server;
    Host host;
    uint16_t port;
    char place[HOST_MAX_LENGTH + 8]; /* HOST:PORT */
    Permission permission;
    Refusal refusal; /* once set, the guest is only told why */
    Protocol protocol;
    bool secure;     /* the server is spoken to over TLS */
    bool has_secret; /* the host is one that a secret goes to */
    Mask mask;
    char *through_proxy;
    bool reached, cut_short, logged;
    int64_t last_moved_ms;
} Connection;

/* serve.c: takes `fd`, and returns when the connection is over and logged. */
void proxy_serve(Proxy *proxy, int fd, const char *host, uint16_t port);

/* Sets where it leads, and decides on that. */
void connection_aim(Connection *connection, const char *host, uint16_t port);
/* Writes what it can, waits for something to happen, and reads. Fails at the deadline (ETIMEDOUT), when the
 * guest is gone, and when the proxy stops. */
int connection_turn(Connection *connection, Deadline deadline);
/* The same, with the deadline counted from the last byte that moved. */
int connection_turn_unless_silent(Connection *connection, int64_t silence_ms);
Deadline connection_patience(const Connection *connection);
/* Both set the connection's refusal if they fail. The second also verifies the server, if it is `secure`. */
int connection_dial(Connection *connection);
int connection_dial_http(Connection *connection, bool http2);
/* The event with all that is known about the connection. `*message` must be freed. */
NetworkEvent connection_event(const Connection *connection, const Refusal *refusal, char **message);
/* Only the first call logs. */
void connection_log(Connection *connection);

/* relay.c: moves bytes both ways, unread, until both have ended. */
void relay(Connection *connection);
/* http1.c: returns true if the guest asked, as of a proxy, for a tunnel, at which the connection now aims. */
bool http1_serve(Connection *connection, bool may_be_proxy);
/* http2.c */
void http2_serve(Connection *connection);
/* websocket.c: after the server has agreed. */
void websocket_relay(Connection *connection);
