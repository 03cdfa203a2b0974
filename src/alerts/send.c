#include "alerts/send.h"

#include <curl/curl.h>
#include <errno.h>
#include <netdb.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <syslog.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "base/error.h"
#include "base/socket.h"
#include "policy/host.h"

#define PATIENCE_SECONDS 10
#define KEY_MIN_LENGTH 16
#define DEFAULT_FILE "alerts.jsonl"
#define SYSLOG_PORT 514

static int read_key(const State *state, const char *path, Buffer *key) {
    bool own = equal(path, "auto");
    if (own && webhook_make_key(state) < 0)
        return -1;
    if (read_file(state->fd, own ? WEBHOOK_KEY_FILE : path, key, 4 * KIB) < 0)
        return -1;
    while (key->length && strchr("\r\n", key->data[key->length - 1]))
        buffer_truncate(key, key->length - 1);
    return key->length < KEY_MIN_LENGTH ? fail("the key in %s is shorter than %d bytes", path, KEY_MIN_LENGTH)
                                        : 0;
}

static char *signature_header(const Buffer *key, const char *alert) {
    crypto_auth_hmacsha256_state hash;
    uint8_t digest[crypto_auth_hmacsha256_BYTES];
    char digits[2 * sizeof digest + 1];
    crypto_auth_hmacsha256_init(&hash, key->data, key->length);
    crypto_auth_hmacsha256_update(&hash, (const uint8_t *)alert, strlen(alert));
    crypto_auth_hmacsha256_final(&hash, digest);
    text_hex(digits, digest, sizeof digest);
    return string_format("X-Cordon-Signature: sha256=%s", digits);
}

static size_t ignore_body(char *bytes, size_t size, size_t count, void *context) {
    return size * count;
}

/* No failure quotes the URL, which often holds a token. Redirects are not followed. */
static int send_webhook(const State *state, const json_t *place, const char *alert) {
    AUTO_BUFFER Buffer key = {0};
    if (read_key(state, json_get_text(place, "key_file"), &key) < 0)
        return -1;
    AUTO_FREE char *signature = signature_header(&key, alert);
    struct curl_slist *headers = curl_slist_append(
        curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:"), signature);
    CURL *client = curl_easy_init();
    long status = 0;
    CURLcode problem = !client || !headers ? CURLE_OUT_OF_MEMORY
                                           : curl_easy_setopt(client, CURLOPT_PROTOCOLS_STR, "http,https");
    if (!problem) {
        curl_easy_setopt(client, CURLOPT_URL, json_get_text(place, "address"));
        curl_easy_setopt(client, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(client, CURLOPT_POSTFIELDS, alert);
        curl_easy_setopt(client, CURLOPT_USERAGENT, "cordon/" CORDON_VERSION);
        curl_easy_setopt(client, CURLOPT_TIMEOUT, (long)PATIENCE_SECONDS);
        curl_easy_setopt(client, CURLOPT_WRITEFUNCTION, ignore_body);
        if (getenv("SSL_CERT_FILE"))
            curl_easy_setopt(client, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
        problem = curl_easy_perform(client);
        curl_easy_getinfo(client, CURLINFO_RESPONSE_CODE, &status);
    }
    curl_easy_cleanup(client);
    curl_slist_free_all(headers);
    errno = !problem && status < 500 ? EREMOTE : EIO;
    return problem             ? fail("%s", curl_easy_strerror(problem))
           : status / 100 != 2 ? fail("it answered with the status %ld", status)
                               : 0;
}

static int connect_by_name(const char *authority, int type) {
    Host host;
    uint16_t port;
    struct addrinfo *found;
    host_parse_authority(authority, strlen(authority), &host, &port);
    AUTO_FREE char *name =
        string_from(host.name + (*host.name == '['), strcspn(host.name + (*host.name == '['), "]"));
    AUTO_FREE char *service = string_format("%u", port ? port : SYSLOG_PORT);
    AUTO_CLOSE int fd = -1;
    int problem = getaddrinfo(name, service, &(struct addrinfo){.ai_socktype = type}, &found);
    if (problem)
        return fail("cannot resolve %s: %s", name, gai_strerror(problem));
    for (const struct addrinfo *next = found; next && fd < 0; next = next->ai_next)
        if ((fd = socket(next->ai_family, type | SOCK_CLOEXEC, 0)) < 0 ||
            message_limit_send_time(fd, PATIENCE_SECONDS) < 0 ||
            connect(fd, next->ai_addr, next->ai_addrlen) < 0) {
            fail_errno("cannot connect to %s", authority);
            close_fd(&fd);
        }
    freeaddrinfo(found);
    return take_fd(&fd);
}

/* RFC 5424 over the network, where TCP counts octets (RFC 6587); and on a local socket, the form that
 * syslog() has. */
static int send_syslog(const char *address, const char *alert) {
    struct utsname host;
    bool local = *address == '/', stream = starts_with(address, "tcp:");
    uname(&host);
    AUTO_CLOSE int file = local ? open(address, O_PATH | O_CLOEXEC) : -1;
    if (local && file < 0)
        return fail_errno("cannot reach %s", address);
    AUTO_CLOSE int fd = local
                            ? socket_connect(file, "", SOCK_DGRAM)
                            : connect_by_name(address + strlen("udp://"), stream ? SOCK_STREAM : SOCK_DGRAM);
    AUTO_FREE char *message = local ? string_format("<%d>cordon: %s", LOG_AUTH | LOG_WARNING, alert)
                                    : string_format("<%d>1 %s %s cordon - - - %s", LOG_AUTH | LOG_WARNING,
                                                    format_now().text, host.nodename, alert);
    AUTO_FREE char *framed =
        stream ? string_format("%zu %s", strlen(message), message) : string_copy(message);
    if (fd < 0 || set_nonblocking(fd) < 0 ||
        write_patiently(fd, framed, strlen(framed), INT64_C(1000) * PATIENCE_SECONDS) < 0)
        return -1;
    /* All that UDP ever says is that nobody listens. */
    if (!local && !stream && read_some(fd, &(char){0}, 1, deadline_in(200)) < 0 && errno == ECONNREFUSED)
        return fail("nothing listens at %s", address);
    return 0;
}

static int send_file(const State *state, const char *address, const char *alert) {
    const char *path = equal(address, "auto") ? DEFAULT_FILE : address;
    AUTO_CLOSE int fd = openat(state->fd, path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0600);
    AUTO_FREE char *line = string_format("%s\n", alert);
    off_t before = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (fd >= 0 && write_patiently(fd, line, strlen(line), INT64_C(1000) * PATIENCE_SECONDS) == 0 &&
        (fsync(fd) == 0 || errno == EINVAL))
        return 0;
    fail_errno("cannot write %s", path);
    /* Half a line would spoil the next one too. */
    if (before >= 0 && ftruncate(fd, before) < 0)
        fail_context("half a line is left");
    return -1;
}

int alert_send(const State *state, const char *kind, const json_t *place, const char *alert) {
    const char *address = json_get_text(place, "address");
    return equal(kind, "webhook")  ? send_webhook(state, place, alert)
           : equal(kind, "syslog") ? send_syslog(address, alert)
           : equal(kind, "file")   ? send_file(state, address, alert)
                                   : fail("it needs a newer Cordon");
}
