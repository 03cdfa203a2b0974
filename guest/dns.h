/* The DNS stub. It asks nobody: every name gets a made-up address, by which the forwarder knows the name
 * again. */
#pragma once

#include "base/buffer.h"

#define DNS_MAX_QUERY 512

/* Leaves `answer` empty if the query deserves none. */
void dns_answer(const uint8_t *query, size_t length, Buffer *answer);
/* The name behind an address in host order, or NULL. The oldest of 8,192 names is forgotten. */
const char *dns_name_of(uint32_t address);
