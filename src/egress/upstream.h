/* A company's HTTP proxy. */
#pragma once

#include "base/io.h"
#include "base/json.h"

typedef struct Upstream {
    char *host; /* NULL for a direct connection */
    uint16_t port;
    char *authorization; /* or NULL */
} Upstream;

#define AUTO_UPSTREAM CLEANUP(upstream_free)
void upstream_free(Upstream *upstream);
/* `config` is the "upstream" of egress/config.h. A failure never quotes the proxy's URL. */
int upstream_choose(const json_t *config, const char *host, uint16_t port, bool plain_http,
                    Upstream *upstream);
/* Sends CONNECT, and reads no further than its answer. */
int upstream_open_tunnel(const Upstream *upstream, int fd, const char *host, uint16_t port,
                         Deadline deadline);
