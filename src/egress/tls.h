/* The proxy's three uses of TLS: looking at a ClientHello, answering the guest, and verifying a server. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "egress/authority.h"
#include "policy/host.h"

#define HELLO_MAX_SIZE (32 * KIB)
#define TLS_HANDSHAKE_RECORD 0x16

typedef struct Tls {
    Authority authority;
    SSL_CTX *looking, *answering, *verifying;
    Buffer trusted; /* PEM. Parsing it is slow, so that waits for the first server that is verified. */
    pthread_mutex_t lock;
} Tls;

/* Reads files, so it comes before confinement. `termination` as in egress/config.h. */
int tls_load(Tls *tls, const json_t *termination, const char *certificate, const char *key);

typedef enum HelloState { HELLO_INCOMPLETE, HELLO_MALFORMED, HELLO_NAMELESS, HELLO_NAMED } HelloState;

typedef struct Hello {
    SSL *reader;
    size_t fed;
    HelloState state;
    Host host;
} Hello;

#define AUTO_HELLO CLEANUP(hello_free)
void hello_free(Hello *hello);
/* `input` is all that has come so far. */
HelloState hello_read(const Tls *tls, Hello *hello, const Buffer *input);

/* It chooses HTTP/1.1 whenever the client has that. */
SSL *tls_for_guest(const Tls *tls, const char *host);
/* `host` is a name or an address. */
SSL *tls_for_server(Tls *tls, const char *host, bool http2);
bool tls_chose_http2(const SSL *connection);
