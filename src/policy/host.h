/* Host names in one normal form, and what kind of address an address is. Nothing here looks anything up. */
#pragma once

#include <netinet/in.h>

#include "base/memory.h"

#define HOST_MAX_LENGTH 253
/* Names that Cordon makes up itself end in this. */
#define ALIAS_SUFFIX ".cordon.internal"

typedef struct Host {
    char name[HOST_MAX_LENGTH + 1];
} Host;

typedef enum HostKind { HOST_MALFORMED, HOST_ADDRESS, HOST_NAME } HostKind;

/* For a name as it travels: lower case, without a trailing dot. HOST_ADDRESS is whatever a resolver or a URL
 * parser might read as an IP address. If it is malformed, `host` is still safe to show. */
HostKind host_normalise(const char *text, size_t length, Host *host);
/* The same for "HOST[:PORT]". `*port` is 0 if there is none. */
HostKind host_parse_authority(const char *text, size_t length, Host *host, uint16_t *port);
/* For "HOST[:PORT]" as a user writes it, in any script. Fails for all but a name. */
int host_from_user(const char *text, size_t length, Host *host, uint16_t *port);
/* Whether `name` is below `suffix`, and not `suffix` itself. */
bool host_is_under(const char *name, const char *suffix);
bool host_is_metadata(const char *name);
/* From 1 to 65535, in plain digits. */
bool parse_port(const char *text, size_t length, uint16_t *port);

typedef enum AddressKind { ADDRESS_PUBLIC, ADDRESS_PRIVATE, ADDRESS_METADATA } AddressKind;

/* IPv4 addresses are mapped into IPv6. */
bool address_parse(const char *text, struct in6_addr *address);
/* Private is all that is not on the public internet: loopback, link-local, multicast and reserved too. An
 * IPv4 address inside an IPv6 one counts as itself. */
AddressKind address_classify(const struct in6_addr *address);
/* Whether it is in "ADDRESS/BITS". */
bool address_in_range(const struct in6_addr *address, const char *range);
