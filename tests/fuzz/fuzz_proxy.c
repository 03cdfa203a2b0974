/* A whole connection: ClientHello, HTTP/1, HTTP/2 and WebSocket. The first byte picks the host; then come the
 * guest's bytes, "@@", and the server's. Only allowed hosts may be dialled, each connection is logged once,
 * and neither the secret nor a forbidden method gets through. */
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "egress/connection.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "made-up-secret"
#define CONFIG                                                                                               \
    "{\"allow\": [\"pass.test\", \"GET,WEBSOCKET read.test/a\"], \"deny\": [\"read.test/a/b\"], "            \
    "\"patience\": 5000,"                                                                                    \
    "\"secret_hosts\": [\"key.test:80\"], \"bundle\": \"/dev/null\","                                        \
    "\"secrets\": {\"KEY\": {\"placeholder\": \"cordon_secret_0\", \"value\": \"" SECRET                     \
    "\", \"hosts\": [\"key.test:80\"]}}}"

static Proxy shared;
static Reader from_server;
static unsigned logged;
static int server_end = -1;
static bool is_read_only;

static int preloaded(const void *bytes, size_t length, int *far) {
    int near;
    REQUIRE(socket_pair(SOCK_STREAM, &near, far) == 0 && write_all(*far, bytes, length) == 0 &&
            shutdown(*far, SHUT_WR) == 0 && set_nonblocking(near) == 0);
    return near;
}

static int dial(const Proxy *proxy, const char *host, uint16_t port, bool plain_http, Dialed *dialed,
                Refusal *refusal) {
    REQUIRE(equal(host, "pass.test") || equal(host, "read.test") || equal(host, "key.test"));
    close_fd(&server_end);
    is_read_only = equal(host, "read.test") && plain_http;
    dialed->fd = preloaded(from_server.next, from_server.left, &server_end);
    return 0;
}

static void count(const NetworkEvent *event) {
    json_decref(network_event_to_json(event));
    logged += event->kind == NETWORK_CONNECTION;
}

static void start(void) {
    AUTO_JSON json_t *config = json_loads(CONFIG, 0, NULL);
    AUTO_BUFFER Buffer authority = {0};
    shared = (Proxy){.stop = -1, .dial = dial, .log = count};
    signal(SIGPIPE, SIG_IGN);
    REQUIRE(config && rules_load(&shared.rules, config) == 0 && authority_make(&authority) == 0);
    Reader reader = reader_of(&authority);
    const char *certificate = get_string(&reader);
    REQUIRE(tls_load(&shared.tls, config, certificate, get_string(&reader)) == 0);
    secrets_load(&shared.secrets, config);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static const char *const hosts[] = {"pass.test", "read.test", "key.test", "blocked.test"};
    AUTO_BUFFER Buffer sent = {0};
    AUTO_CLOSE int guest_end = -1;
    if (!shared.dial)
        start();
    if (length < 1 || length > 8 * KIB)
        return -1;
    const uint8_t *end = bytes + length, *split = memmem(bytes + 1, length - 1, "@@", 2);
    from_server = (Reader){split ? split + 2 : end, split ? (size_t)(end - split - 2) : 0, false};
    logged = 0;
    proxy_serve(&shared, preloaded(bytes + 1, (size_t)((split ? split : end) - bytes - 1), &guest_end),
                hosts[*bytes % COUNT_OF(hosts)], 80);
    REQUIRE(logged == 1);
    if (server_end >= 0) {
        read_to_end(server_end, &sent, MIB);
        REQUIRE(!is_read_only || !sent.length || starts_with(buffer_text(&sent), "GET /") ||
                starts_with(buffer_text(&sent), "HEAD /"));
        REQUIRE(!memmem(buffer_text(&sent), sent.length, SECRET, strlen(SECRET)) ||
                memmem(bytes, length, "secret", strlen("secret")));
    }
    close_fd(&server_end);
    return 0;
}
