#include "egress/upstream.h"

#include <strings.h>

#include "base/error.h"
#include "base/text.h"
#include "egress/http1_parser.h"
#include "egress/target.h"
#include "policy/host.h"

void upstream_free(Upstream *upstream) {
    free(upstream->host);
    free(upstream->authorization);
}

/* NO_PROXY as most programs read it: *, or names that cover all below them, with or without a port. */
static bool goes_direct(const char *list, const char *host, uint16_t port) {
    for (const char *entry = list; *(entry += strspn(entry, ", ")); entry += strcspn(entry, ", ")) {
        const char *name = entry + strspn(entry, "*.");
        Host suffix;
        uint16_t only;
        if (*entry == '*' && strcspn(entry, ", ") == 1)
            return true;
        if (host_parse_authority(name, strcspn(name, ", "), &suffix, &only) == HOST_NAME &&
            (!only || only == port) && (equal(host, suffix.name) || host_is_under(host, suffix.name)))
            return true;
    }
    return false;
}

int upstream_choose(const json_t *config, const char *host, uint16_t port, bool plain_http,
                    Upstream *upstream) {
    const char *url = json_get_text(config, plain_http ? "http" : "https"), *rest = strstr(url, "://");
    if (!*url || goes_direct(json_get_text(config, "direct"), host, port))
        return 0;
    rest = rest ? rest + 3 : url;
    const char *at = strrchr(rest, '@'), *authority = at ? at + 1 : rest;
    Host name;
    if ((rest != url && strncasecmp(url, "http://", 7) != 0) ||
        host_parse_authority(authority, strcspn(authority, "/"), &name, &upstream->port) == HOST_MALFORMED)
        return fail(
            "the host's %s is not of the form http://HOST:PORT, the only kind of proxy that Cordon can use",
            plain_http ? "HTTP_PROXY" : "HTTPS_PROXY");
    bool bracketed = *name.name == '[';
    upstream->host = string_from(name.name + bracketed, strcspn(name.name + bracketed, "]"));
    upstream->port = upstream->port ? upstream->port : 80;
    if (at) {
        AUTO_BUFFER Buffer login = {0};
        percent_decode(rest, (size_t)(at - rest), &login);
        if (!strchr(buffer_text(&login), ':'))
            put_u8(&login, ':');
        AUTO_FREE char *digits = text_base64(login.data, login.length);
        upstream->authorization = string_format("Basic %s", digits);
    }
    return 0;
}

int upstream_open_tunnel(const Upstream *upstream, int fd, const char *host, uint16_t port,
                         Deadline deadline) {
    AUTO_BUFFER Buffer bytes = {0};
    AUTO_HTTP1_PARSER Http1Parser answer = {.answers_head = true};
    buffer_printf(&bytes, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n", host, port, host, port);
    if (upstream->authorization)
        buffer_printf(&bytes, "Proxy-Authorization: %s\r\n", upstream->authorization);
    buffer_printf(&bytes, "\r\n");
    if (write_all(fd, bytes.data, bytes.length) < 0)
        return -1;
    buffer_truncate(&bytes, 0);
    /* A byte at a time, since the server's own first bytes may follow at once. */
    for (http1_parser_start(&answer, HTTP_RESPONSE); !answer.complete;)
        if (read_exactly(fd, buffer_extend(&bytes, 1), 1, deadline) < 0 ||
            http1_parse(&answer, &bytes, false) < 0)
            return -1;
    return answer.head.status / 100 == 2 ? 0 : fail("it answered with the status %u", answer.head.status);
}
