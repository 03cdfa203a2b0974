/* HTTP/1 between the guest and one server, a request at a time. Every message is parsed and written anew,
 * with one statement of its length, so the server sees the same requests as the rules did. */
#include <errno.h>
#include <strings.h>

#include "base/error.h"
#include "egress/exchange.h"
#include "egress/http1_parser.h"

/* A body may pause for so many times as long as a head may take. */
#define BODY_PATIENCE_FACTOR 10

typedef enum Next { NEXT_REQUEST, NEXT_CLOSE, NEXT_TUNNEL } Next;

typedef struct Http1 {
    Connection *connection;
    Http1Parser request, response;
    Exchange exchange;
    bool last; /* the guest is told to make a new connection */
    bool head_sent, request_sent, responding, reused;
} Http1;

static void http1_free(Http1 *http) {
    http1_parser_free(&http->request);
    http1_parser_free(&http->response);
    exchange_free(&http->exchange);
}

static void put_fields(Buffer *output, const Head *head) {
    for (size_t i = 0; i < head->names.count; i++)
        buffer_printf(output, "%s: %s\r\n", head->names.items[i], head->values.items[i]);
    buffer_printf(output, "\r\n");
}

static void put_body(Buffer *output, const Buffer *piece, bool chunked, bool complete) {
    if (chunked && piece->length)
        buffer_printf(output, "%zx\r\n", piece->length);
    buffer_append(output, piece->data, piece->length);
    if (chunked)
        buffer_printf(output, "%s%s", piece->length ? "\r\n" : "", complete ? "0\r\n\r\n" : "");
}

/* Ends the connection for the exchange's reason. */
static Next explain(Http1 *http) {
    Connection *connection = http->connection;
    AUTO_HEAD Head response = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_FREE char *line = exchange_explain(&http->exchange, &response, &body);
    side_close(&connection->server);
    /* A connection that has carried something must not go into the log as refused. */
    if (connection->reached && !connection->refusal.reason)
        exchange_log_refusal(&http->exchange);
    else
        connection->refusal = http->exchange.refusal;
    if (http->responding) {
        connection->cut_short = true;
        return NEXT_CLOSE;
    }
    head_add(&response, "connection", "close");
    buffer_printf(&connection->guest.output, "HTTP/1.1 %u %s\r\n", response.status, line);
    put_fields(&connection->guest.output, &response);
    buffer_move(&body, body.length, &connection->guest.output);
    return NEXT_CLOSE;
}

static Next explain_unread(Http1 *http, Reason reason, const char *why) {
    const Connection *connection = http->connection;
    Refusal *refusal = &http->exchange.refusal;
    *refusal = connection->refusal;
    if (!refusal->reason)
        refuse(refusal, reason, "the request cannot be read: %s", why);
    /* It did not even start like HTTP. */
    if (connection->protocol == PROTOCOL_UNKNOWN && !http->request.phrase.length &&
        (refusal->reason == REASON_MALFORMED || refusal->reason == REASON_NOT_ALLOWED))
        suggest(refusal, "--allow tcp://%s", connection->place);
    return explain(http);
}

static Next await_head(Http1 *http, bool first) {
    Connection *connection = http->connection;
    Deadline deadline = first ? connection_patience(connection) : NO_DEADLINE;
    for (;;) {
        if (http1_parse(&http->request, &connection->guest.input, connection->guest.ended) < 0)
            return explain_unread(http, REASON_MALFORMED, failure());
        /* What a server sends between requests answers none of them. */
        if (connection->server.ended || connection->server.input.length)
            side_close(&connection->server);
        if (http->request.has_head)
            return NEXT_REQUEST;
        if (http->request.begun && deadline == NO_DEADLINE)
            deadline = connection_patience(connection);
        if (connection->guest.ended)
            return NEXT_CLOSE;
        if (connection_turn(connection, deadline) < 0)
            return errno == ETIMEDOUT
                       ? explain_unread(http, REASON_TOO_SLOW, "its headers did not come in time")
                       : NEXT_CLOSE;
    }
}

static bool aim_at(Connection *connection, const char *authority, size_t length, uint16_t usual_port) {
    Host host;
    uint16_t port;
    if (host_parse_authority(authority, length, &host, &port) == HOST_MALFORMED)
        return false;
    connection_aim(connection, host.name, port ? port : usual_port);
    return true;
}

/* A target that is a whole URL names the host, whatever Host says. */
static void take_url(Http1 *http, bool may_be_proxy) {
    Head *request = &http->exchange.request;
    bool secure = strncasecmp(request->target, "https://", 8) == 0;
    if (!secure && strncasecmp(request->target, "http://", 7) != 0)
        return;
    const char *start = strchr(request->target, '/') + 2, *path = start + strcspn(start, "/?");
    AUTO_FREE char *authority = string_from(start, (size_t)(path - start));
    AUTO_FREE char *target = string_format("%s%s", *path == '/' ? "" : "/", path);
    if (may_be_proxy && aim_at(http->connection, authority, strlen(authority), secure ? 443 : 80)) {
        http->connection->secure = secure;
        http->last = true;
    }
    if (!may_be_proxy && strcasecmp(authority, head_get(request, "host")) != 0)
        return;
    head_remove(request, "host");
    head_add(request, "Host", authority);
    string_set(&request->target, target);
}

static int send_head(Http1 *http) {
    Connection *connection = http->connection;
    Head *request = &http->exchange.request;
    Buffer *output = &connection->server.output;
    http->reused = connection->server.fd >= 0;
    if (!http->reused && connection_dial_http(connection, false) < 0)
        return http->exchange.refusal = connection->refusal, -1;
    if (http->request.chunked)
        head_add(request, "Transfer-Encoding", "chunked");
    if (http->exchange.websocket) {
        head_add(request, "Connection", "Upgrade");
        head_add(request, "Upgrade", "websocket");
    }
    const char *proxy = connection->through_proxy;
    if (proxy && *proxy)
        head_add(request, "Proxy-Authorization", proxy);
    exchange_log_secrets(&http->exchange);
    buffer_printf(output, "%s %s%s%s HTTP/1.%d\r\n", request->method, proxy ? "http://" : "",
                  proxy ? connection->place : "", request->target, http->request.http.http_minor > 0);
    put_fields(output, request);
    http->head_sent = true;
    return 0;
}

static int forward_request(Http1 *http) {
    Side *guest = &http->connection->guest;
    Http1Parser *request = &http->request;
    AUTO_BUFFER Buffer piece = {0};
    if (http->request_sent)
        return 0;
    if (http1_parse(request, &guest->input, guest->ended) < 0)
        return refuse(&http->exchange.refusal, REASON_MALFORMED, "the request's body cannot be read: %s",
                      failure());
    if (exchange_request_data(&http->exchange, request->body.data, request->body.length, &piece) < 0 ||
        (request->complete && exchange_request_end(&http->exchange, &piece) < 0))
        return -1;
    buffer_truncate(&request->body, 0);
    if (http->exchange.holding)
        return 0;
    if (!http->head_sent && send_head(http) < 0)
        return -1;
    put_body(&http->connection->server.output, &piece, request->chunked, request->complete);
    http->request_sent = request->complete;
    return 0;
}

static int forward_response_head(Http1 *http) {
    Http1Parser *response = &http->response;
    Head *head = &response->head;
    Buffer *output = &http->connection->guest.output;
    if (head->status < 100 || (head->status == 101 && !http->exchange.websocket))
        return refuse(&http->exchange.refusal, REASON_BAD_RESPONSE, "it answered with the status %u",
                      head->status);
    if (exchange_response_head(&http->exchange, head) < 0)
        return -1;
    http->responding = head->status >= 200;
    http->last |= http->responding && !(response->keeps_alive && http->request.keeps_alive &&
                                        http->request_sent && http->request.http.http_minor);
    if (response->chunked)
        head_add(head, "Transfer-Encoding", "chunked");
    if (head->status == 101)
        head_add(head, "Upgrade", "websocket");
    if (head->status == 101 || (http->responding && http->last))
        head_add(head, "Connection", head->status == 101 ? "Upgrade" : "close");
    mask_apply(&http->connection->mask, response->phrase.data, response->phrase.length);
    buffer_printf(output, "HTTP/1.1 %u %s\r\n", head->status, buffer_text(&response->phrase));
    put_fields(output, head);
    return 0;
}

static int forward_response(Http1 *http) {
    Side *server = &http->connection->server;
    Http1Parser *response = &http->response;
    AUTO_BUFFER Buffer piece = {0};
    for (;; http1_parser_start(response, HTTP_RESPONSE)) {
        if (http1_parse(response, &server->input, server->ended && !server->broken) < 0)
            return refuse(&http->exchange.refusal, REASON_BAD_RESPONSE, "its response cannot be read: %s",
                          failure());
        if (response->has_head && !http->responding && forward_response_head(http) < 0)
            return -1;
        if (!response->has_head || http->responding || response->head.status == 101)
            break;
    }
    exchange_response_data(&http->exchange, response->body.data, response->body.length, &piece);
    buffer_truncate(&response->body, 0);
    if (response->complete)
        exchange_response_end(&http->exchange, &piece);
    put_body(&http->connection->guest.output, &piece, response->chunked && response->has_body,
             response->complete);
    return server->ended && !response->complete
               ? refuse(&http->exchange.refusal, REASON_BAD_RESPONSE,
                        "it closed the connection before its response was whole")
               : 0;
}

static Next forward(Http1 *http) {
    Connection *connection = http->connection;
    http->response.answers_head = equal(http->exchange.request.method, "HEAD");
    http1_parser_start(&http->response, HTTP_RESPONSE);
    for (;;) {
        if (forward_request(http) < 0)
            return explain(http);
        /* The server gave up an idle connection just then. Clients know what to do about that. */
        if (http->reused && connection->server.ended && !connection->server.input.length &&
            !http->response.begun)
            return NEXT_CLOSE;
        if (http->head_sent && forward_response(http) < 0)
            return explain(http);
        if (http->response.complete)
            break;
        /* The pause for the dial may have let more of the body in. */
        if (!http->request_sent && connection->guest.input.length)
            continue;
        if ((!http->request_sent
                 ? connection_turn_unless_silent(connection,
                                                 BODY_PATIENCE_FACTOR * connection->proxy->rules.patience_ms)
             : connection->guest.ended ? connection_turn_unless_silent(connection, SILENCE_LIMIT_MS)
                                       : connection_turn(connection, NO_DEADLINE)) == 0)
            continue;
        connection->cut_short = http->responding;
        if (errno != ETIMEDOUT || http->request_sent)
            return NEXT_CLOSE;
        refuse(&http->exchange.refusal, REASON_TOO_SLOW, "the rest of the request did not come in time");
        return explain(http);
    }
    if (http->response.head.status == 101)
        websocket_relay(connection);
    return http->last || http->response.head.status == 101 ? NEXT_CLOSE : NEXT_REQUEST;
}

static Next serve_request(Connection *connection, bool first, bool may_be_proxy) {
    CLEANUP(http1_free) Http1 http = {.connection = connection, .exchange = {.connection = connection}};
    Head *request = &http.exchange.request;
    http1_parser_start(&http.request, HTTP_REQUEST);
    if (await_head(&http, first) == NEXT_CLOSE)
        return NEXT_CLOSE;
    *request = http.request.head;
    http.request.head = (Head){0};
    if (may_be_proxy && equal(request->method, "CONNECT") &&
        aim_at(connection, request->target, strlen(request->target), 443)) {
        buffer_printf(&connection->guest.output, "HTTP/1.1 200 OK\r\n\r\n");
        return NEXT_TUNNEL;
    }
    take_url(&http, may_be_proxy);
    connection->protocol = connection->secure ? PROTOCOL_HTTPS : PROTOCOL_HTTP;
    bool expects = strcasecmp(head_get(request, "expect"), "100-continue") == 0;
    http.exchange.websocket = http.request.http.upgrade && !http.request.has_body &&
                              equal(request->method, "GET") &&
                              strcasecmp(head_get(request, "upgrade"), "websocket") == 0;
    if (exchange_begin(&http.exchange) < 0)
        return explain(&http);
    if (expects && !http.request.complete)
        buffer_printf(&connection->guest.output, "HTTP/1.1 100 Continue\r\n\r\n");
    return forward(&http);
}

bool http1_serve(Connection *connection, bool may_be_proxy) {
    Next next = serve_request(connection, true, may_be_proxy);
    while (next == NEXT_REQUEST)
        next = serve_request(connection, false, false);
    return next == NEXT_TUNNEL;
}
