/* The guest's network: a loopback interface that takes every IPv4 address, the DNS stub, and the forwarder,
 * which carries each TCP connection to the host with the name that was looked up. Nothing is decided here. */
#pragma once

#include "wire/mux.h"

/* Before the snapshot. */
int network_prepare(void);
/* `*mux` is read only when a connection comes. */
int network_watch(struct event_base *loop, Mux **mux);
/* Ties `stream` to a server on the guest's loopback, or ends it if there is none. */
int network_dial(Mux *mux, uint32_t stream, uint16_t port);
