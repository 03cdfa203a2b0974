#include "egress/dial.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "egress/upstream.h"

/* As RFC 8305 has it: an address that is silent gets this long before the next is tried beside it. */
#define HEAD_START_MS 250

static bool to_mapped(const struct sockaddr *given, struct in6_addr *address) {
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (given && given->sa_family == AF_INET)
        memcpy(&address->s6_addr[12], &((const struct sockaddr_in *)given)->sin_addr, 4);
    else if (given && given->sa_family == AF_INET6)
        *address = ((const struct sockaddr_in6 *)given)->sin6_addr;
    return given && (given->sa_family == AF_INET || given->sa_family == AF_INET6);
}

static int resolve(const char *host, Addresses *addresses) {
    struct addrinfo *found;
    if (address_parse(host, &addresses->items[0]))
        return addresses->count = 1, 0;
    int problem = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (problem)
        return fail("%s", gai_strerror(problem));
    for (const struct addrinfo *next = found; next && addresses->count < ADDRESSES_MAX; next = next->ai_next)
        addresses->count += to_mapped(next->ai_addr, &addresses->items[addresses->count]);
    freeaddrinfo(found);
    return 0;
}

/* Those among `candidates` that are this machine's. */
static int find_own(const Addresses *candidates, Addresses *own) {
    struct ifaddrs *all;
    struct in6_addr address;
    if (getifaddrs(&all) < 0)
        return -1;
    for (const struct ifaddrs *next = all; next; next = next->ifa_next)
        if (to_mapped(next->ifa_addr, &address) && own->count < ADDRESSES_MAX &&
            memmem(candidates->items, candidates->count * sizeof address, &address, sizeof address))
            own->items[own->count++] = address;
    freeifaddrs(all);
    return 0;
}

int addresses_filter(Addresses *addresses, const Addresses *own, const char *host, uint16_t port, bool named,
                     Refusal *refusal) {
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++) {
        AddressKind kind = address_classify(&addresses->items[i]);
        if (kind == ADDRESS_METADATA)
            return refuse(refusal, REASON_METADATA,
                          "it leads to a cloud's metadata service, which is never allowed");
        for (size_t j = 0; j < own->count; j++)
            kind = IN6_ARE_ADDR_EQUAL(&own->items[j], &addresses->items[i]) ? ADDRESS_PRIVATE : kind;
        if (named || kind == ADDRESS_PUBLIC)
            addresses->items[kept++] = addresses->items[i];
    }
    if ((addresses->count = kept))
        return 0;
    refuse(refusal, REASON_PRIVATE_ADDRESS, "it leads to a private address, which a wildcard does not allow");
    return suggest(refusal, "--allow %s:%u", host, port);
}

static int start_connecting(const struct in6_addr *address, uint16_t port) {
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *address};
    struct sockaddr_in four = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {address->s6_addr32[3]}};
    bool is_four = IN6_IS_ADDR_V4MAPPED(address);
    AUTO_CLOSE int fd = socket(is_four ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) < 0 ||
        (connect(fd, is_four ? (struct sockaddr *)&four : (struct sockaddr *)&six,
                 is_four ? sizeof four : sizeof six) < 0 &&
         errno != EINPROGRESS))
        return -1;
    return take_fd(&fd);
}

static int connect_first(const Addresses *addresses, uint16_t port, Deadline deadline) {
    struct pollfd tries[ADDRESSES_MAX];
    size_t started = 0, pending = 0;
    int winner = -1, problem = ETIMEDOUT;
    while (winner < 0 && (pending || started < addresses->count) && monotonic_ms() < deadline) {
        if (started < addresses->count) {
            tries[started] =
                (struct pollfd){.fd = start_connecting(&addresses->items[started], port), .events = POLLOUT};
            if (tries[started++].fd < 0) {
                problem = errno;
                continue;
            }
            pending++;
        }
        poll(tries, started, HEAD_START_MS);
        for (size_t i = 0; i < started && winner < 0; i++) {
            if (tries[i].fd < 0 || !tries[i].revents)
                continue;
            getsockopt(tries[i].fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});
            winner = problem ? -1 : take_fd(&tries[i].fd);
            close_fd(&tries[i].fd);
            pending--;
        }
    }
    for (size_t i = 0; i < started; i++)
        close_fd(&tries[i].fd);
    return winner < 0 ? fail("%s", strerror(pending ? ETIMEDOUT : problem)) : winner;
}

static int dial_through(const Upstream *proxy, const char *host, uint16_t port, bool plain_http,
                        Deadline deadline, char **through_proxy, Refusal *refusal) {
    Addresses addresses = {0};
    AUTO_CLOSE int fd =
        resolve(proxy->host, &addresses) < 0 ? -1 : connect_first(&addresses, proxy->port, deadline);
    if (fd < 0 || (!plain_http && upstream_open_tunnel(proxy, fd, host, port, deadline) < 0))
        return refuse(refusal, REASON_UNREACHABLE, "the company's proxy does not lead to it: %s", failure());
    if (plain_http)
        *through_proxy = string_copy(proxy->authorization ? proxy->authorization : "");
    return take_fd(&fd);
}

int dial_host(const Rules *rules, const json_t *upstream, const char *host, uint16_t port, bool plain_http,
              char **through_proxy, Refusal *refusal) {
    AUTO_UPSTREAM Upstream proxy = {0};
    Permission permission;
    Addresses addresses = {0}, own = {0};
    Deadline deadline = deadline_in(rules->patience_ms);
    const char *given = rules_address(rules, host);
    if (rules_check_host(rules, host, port, &permission, refusal) < 0)
        return -1;
    if (!given && upstream_choose(upstream, host, port, plain_http, &proxy) < 0)
        return refuse(refusal, REASON_UNREACHABLE, "%s", failure());
    /* Behind a proxy, a name often does not resolve here. Where it does, its addresses still count. */
    if (resolve(given ? given : host, &addresses) < 0 && !proxy.host)
        return refuse(refusal, REASON_UNREACHABLE, "its name cannot be resolved: %s", failure());
    if (!permission.named && find_own(&addresses, &own) < 0)
        return refuse(refusal, REASON_UNREACHABLE, "this machine's own addresses cannot be listed");
    size_t found = addresses.count;
    if (found && addresses_filter(&addresses, &own, host, port, permission.named, refusal) < 0)
        return -1;
    /* The proxy would choose among all of them. */
    if (proxy.host && addresses.count < found)
        return addresses_filter(&(Addresses){0}, &own, host, port, false, refusal);
    if (proxy.host)
        return dial_through(&proxy, host, port, plain_http, deadline, through_proxy, refusal);
    int fd = connect_first(&addresses, port, deadline);
    return fd < 0 ? refuse(refusal, REASON_UNREACHABLE, "no connection could be made: %s", failure()) : fd;
}
