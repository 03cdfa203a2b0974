/* What the proxy tells the supervisor, for the log. */
#pragma once

#include "base/json.h"
#include "egress/refusal.h"

/* How far the proxy could see into a connection. */
typedef enum Protocol {
    PROTOCOL_UNKNOWN,
    PROTOCOL_TCP,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
    PROTOCOL_HTTPS,
    PROTOCOL_COUNT
} Protocol;

typedef enum NetworkEventKind {
    NETWORK_CONNECTION, /* each has one, at its end or when it is refused */
    NETWORK_OPENED,     /* before the first byte goes to a server, so that not even a crash hides the host */
    NETWORK_REQUEST,    /* one that carries a secret, or is refused on a connection that was allowed */
    NETWORK_KINDS,
} NetworkEventKind;

/* The strings are borrowed, and "" where there is none. */
typedef struct NetworkEvent {
    NetworkEventKind kind;
    const char *host;
    uint16_t port;
    Protocol protocol;
    Reason reason;
    const char *rule, *message, *flag;
    const char *method, *path, *secrets;
    uint64_t sent, received; /* bytes from and to the guest */
} NetworkEvent;

void put_network_event(Buffer *buffer, const NetworkEvent *event);
void get_network_event(Reader *reader, NetworkEvent *event);
const char *network_event_type(const NetworkEvent *event);
json_t *network_event_to_json(const NetworkEvent *event);
