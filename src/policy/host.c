#include "policy/host.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <idn2.h>

#include "base/error.h"

#define LABEL_MAX_LENGTH 63
#define DIGITS "0123456789"

/* A last label that is a number, in any base, makes the whole an address: 2130706433, 0x7f.1, 127.1. */
static bool ends_in_number(const char *name) {
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    return !last[strspn(last, DIGITS)] ||
           (starts_with(last, "0x") && !last[2 + strspn(last + 2, DIGITS "abcdef")]);
}

HostKind host_normalise(const char *text, size_t length, Host *host) {
    length -= length > 0 && text[length - 1] == '.';
    bool valid = length > 0 && length <= HOST_MAX_LENGTH, bracketed = valid && text[0] == '[';
    size_t label = 0;
    length = smaller(length, HOST_MAX_LENGTH);
    for (size_t i = 0; i < length; i++) {
        char letter = (char)tolower((uint8_t)text[i]);
        bool known = letter &&
                     strchr(bracketed ? DIGITS "abcdef.:[]" : DIGITS "abcdefghijklmnopqrstuvwxyz.-_", letter);
        valid = valid && known && (letter == '.' ? label > 0 : label < LABEL_MAX_LENGTH);
        label = letter == '.' ? 0 : label + 1;
        host->name[i] = (char)(known ? letter : '_');
    }
    host->name[length] = 0;
    return !valid || !label                          ? HOST_MALFORMED
           : bracketed || ends_in_number(host->name) ? HOST_ADDRESS
                                                     : HOST_NAME;
}

bool parse_port(const char *text, size_t length, uint16_t *port) {
    unsigned value = 0;
    for (size_t i = 0; i < length; i++)
        if (!isdigit((uint8_t)text[i]) || (value = value * 10 + (unsigned)(text[i] - '0')) > UINT16_MAX)
            return false;
    *port = (uint16_t)value;
    return value > 0;
}

/* Takes ":PORT" off the end. */
static bool split_port(const char *text, size_t *length, uint16_t *port) {
    const char *colon = memrchr(text, ':', *length), *end = text + *length;
    *port = 0;
    if (!colon || end[-1] == ']')
        return true;
    *length = (size_t)(colon - text);
    return parse_port(colon + 1, (size_t)(end - colon - 1), port);
}

HostKind host_parse_authority(const char *text, size_t length, Host *host, uint16_t *port) {
    bool valid = split_port(text, &length, port);
    HostKind kind = host_normalise(text, length, host);
    return valid ? kind : HOST_MALFORMED;
}

int host_from_user(const char *text, size_t length, Host *host, uint16_t *port) {
    AUTO_FREE char *whole = string_from(text, length);
    AUTO_FREE char *encoded = NULL;
    struct in6_addr address;
    bool ascii = true, raw = address_parse(whole, &address);
    if (!raw && !split_port(text, &length, port))
        return fail("the port in \"%s\" is not a number from 1 to 65535", whole);
    AUTO_FREE char *name = string_from(text, length);
    for (size_t i = 0; i < length; i++)
        ascii = ascii && isascii(name[i]);
    int problem = ascii ? IDN2_OK : idn2_to_ascii_8z(name, &encoded, IDN2_NONTRANSITIONAL);
    if (problem != IDN2_OK)
        return fail("\"%s\" is not a host name: %s", name, idn2_strerror(problem));
    HostKind kind = host_normalise(ascii ? name : encoded, strlen(ascii ? name : encoded), host);
    if (raw || kind == HOST_ADDRESS)
        return fail("%s is a raw address, which is never allowed: give it a name with --resolve "
                    "NAME=ADDRESS, and allow that",
                    name);
    if (kind == HOST_MALFORMED)
        return fail("\"%s\" is not a host name", name);
    if (equal(host->name, "localhost") || host_is_under(host->name, "localhost"))
        return fail("in a sandbox, localhost is the guest itself: for a server on this machine, give "
                    "--resolve NAME=127.0.0.1, and allow that name");
    return 0;
}

bool host_is_under(const char *name, const char *suffix) {
    return strlen(name) > strlen(suffix) && ends_with(name, suffix) &&
           name[strlen(name) - strlen(suffix) - 1] == '.';
}

bool host_is_metadata(const char *name) {
    static const char *const names[] = {
        "metadata",      "metadata.google.internal",   "metadata.goog",
        "instance-data", "instance-data.ec2.internal", "metadata.tencentyun.com"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (equal(name, names[i]))
            return true;
    return false;
}

bool address_parse(const char *text, struct in6_addr *address) {
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    return inet_pton(AF_INET, text, &address->s6_addr[12]) == 1 || inet_pton(AF_INET6, text, address) == 1;
}

bool address_in_range(const struct in6_addr *address, const char *range) {
    AUTO_FREE char *start = string_from(range, strcspn(range, "/"));
    struct in6_addr first;
    unsigned long bits = strchr(range, '/') ? strtoul(strchr(range, '/') + 1, NULL, 10) : 128;
    bits = smaller(bits + (strchr(start, ':') ? 0 : 96), 128);
    if (!address_parse(start, &first) || memcmp(address, &first, bits / 8) != 0)
        return false;
    return bits % 8 == 0 || (address->s6_addr[bits / 8] ^ first.s6_addr[bits / 8]) >> (8 - bits % 8) == 0;
}

static bool in_any(const struct in6_addr *address, const char *const *ranges) {
    for (; *ranges; ranges++)
        if (address_in_range(address, *ranges))
            return true;
    return false;
}

AddressKind address_classify(const struct in6_addr *address) {
    /* Those of AWS (with ECS and EKS), Google, Azure, Alibaba, Oracle, Tencent, Scaleway, OpenStack and
     * Linode. */
    static const char *const metadata[] = {"169.254.169.0/24",  "169.254.170.0/24",
                                           "168.63.129.16",     "100.100.100.200",
                                           "192.0.0.192",       "169.254.0.23",
                                           "169.254.42.42",     "fd00:ec2::/32",
                                           "fd20:ce::254",      "fd00:c1::a9fe:a9fe",
                                           "fd00:42::42",       "fe80::a9fe:a9fe",
                                           "fd00:a9fe:a9fe::1", NULL};
    static const char *const reserved[] = {"0.0.0.0/8",      "10.0.0.0/8",     "100.64.0.0/10",
                                           "127.0.0.0/8",    "169.254.0.0/16", "172.16.0.0/12",
                                           "192.0.0.0/24",   "192.0.2.0/24",   "192.88.99.0/24",
                                           "192.168.0.0/16", "198.18.0.0/15",  "198.51.100.0/24",
                                           "203.0.113.0/24", "224.0.0.0/3",    "2001::/23",
                                           "2001:db8::/32",  "3fff::/20",      NULL};
    /* IPv4-compatible, translated, and NAT64's two prefixes. */
    static const char *const wrappers[] = {"::/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/96",
                                           NULL};
    struct in6_addr inner = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    bool six_to_four = address_in_range(address, "2002::/16");
    memcpy(&inner.s6_addr[12], &address->s6_addr[six_to_four ? 2 : 12], 4);
    if (six_to_four || in_any(address, wrappers))
        address = &inner;
    if (in_any(address, metadata))
        return ADDRESS_METADATA;
    bool routed = IN6_IS_ADDR_V4MAPPED(address) || address_in_range(address, "2000::/3");
    return routed && !in_any(address, reserved) ? ADDRESS_PUBLIC : ADDRESS_PRIVATE;
}
