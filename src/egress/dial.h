/* Making the connection to a host that the rules allow: to the very address that was checked, or through a
 * company's proxy. */
#pragma once

#include "base/io.h"
#include "egress/rules.h"

#define ADDRESSES_MAX 16

typedef struct Addresses {
    struct in6_addr items[ADDRESSES_MAX];
    size_t count;
} Addresses;

/* Leaves only those that may be reached, and refuses if that is none. Unless the user `named` the host, this
 * machine's `own` addresses count as private too. */
int addresses_filter(Addresses *addresses, const Addresses *own, const char *host, uint16_t port, bool named,
                     Refusal *refusal);
/* `upstream` as in egress/config.h. Returns a non-blocking socket. See Dialed for `through_proxy`. */
int dial_host(const Rules *rules, const json_t *upstream, const char *host, uint16_t port, bool plain_http,
              char **through_proxy, Refusal *refusal);
