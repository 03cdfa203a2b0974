/* HTTP/2 for a client that speaks nothing else, such as gRPC's: one nghttp2 session towards the guest, one
 * towards the server, and each stream of the first paired with one of the second. A peer's window opens only
 * as its data leaves on the other side. */
#include <ctype.h>
#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

#include "base/error.h"
#include "egress/exchange.h"

#define STREAMS_AT_ONCE 64
#define STREAM_WINDOW (256 * KIB)
/* For all open streams together, once unpacked. */
#define HEADS_LIMIT (512 * KIB)
#define CONNECTION_WINDOW (2 * MIB)

typedef enum End { GUEST, SERVER } End;

/* What comes from one end of a stream. */
typedef struct Flow {
    int32_t id;
    Head head; /* the one being read, and at last the trailers */
    Buffer pending;
    size_t unconsumed;
    bool started, ended;
} Flow;

typedef struct Stream {
    LIST_ENTRY(Stream) link;
    Exchange exchange;
    Flow from[2];
    size_t head_bytes;
    bool refused;
} Stream;

typedef struct Peer {
    struct Http2 *http;
    End end;
    Side *side;
    nghttp2_session *session;
} Peer;

typedef struct Http2 {
    Connection *connection;
    Peer peers[2];
    LIST_HEAD(, Stream) streams;
    size_t head_bytes;
    Deadline head_due;
} Http2;

static Stream *find_stream(const Peer *peer, int32_t id) {
    Stream *stream;
    LIST_FOREACH (stream, &peer->http->streams, link)
        if (id && stream->from[peer->end].id == id)
            return stream;
    return NULL;
}

static void give_credit(Http2 *http, Stream *stream, End end) {
    Flow *flow = &stream->from[end];
    if (flow->unconsumed && flow->id)
        nghttp2_session_consume(http->peers[end].session, flow->id, flow->unconsumed);
    else if (flow->unconsumed)
        nghttp2_session_consume_connection(http->peers[end].session, flow->unconsumed);
    flow->unconsumed = 0;
}

static void reset(Http2 *http, Stream *stream, End end, uint32_t code) {
    if (stream->from[end].id)
        nghttp2_submit_rst_stream(http->peers[end].session, NGHTTP2_FLAG_NONE, stream->from[end].id, code);
}

static void stream_free(Http2 *http, Stream *stream) {
    reset(http, stream, SERVER, NGHTTP2_CANCEL);
    for (End end = GUEST; end <= SERVER; end++) {
        give_credit(http, stream, end);
        head_free(&stream->from[end].head);
        buffer_free(&stream->from[end].pending);
    }
    http->head_bytes -= stream->head_bytes;
    exchange_free(&stream->exchange);
    LIST_REMOVE(stream, link);
    free(stream);
}

static nghttp2_nv field(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NO_INDEX};
}

/* Pseudo-headers, then the head's. Nothing is indexed, so that sizes tell nothing of a secret. */
static nghttp2_nv *list_fields(const nghttp2_nv *first, size_t *count, const Head *head) {
    nghttp2_nv *fields = allocate((*count + head->names.count + 1) * sizeof *fields);
    for (size_t i = 0; i < *count; i++)
        fields[i] = first[i];
    for (size_t i = 0; i < head->names.count; i++)
        fields[(*count)++] = field(head->names.items[i], head->values.items[i]);
    return fields;
}

static ssize_t provide(nghttp2_session *session, int32_t id, uint8_t *room, size_t size, uint32_t *flags,
                       nghttp2_data_source *source, void *context) {
    const Peer *peer = context;
    Stream *stream = find_stream(peer, id);
    if (!stream || (stream->refused && peer->end == SERVER))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    Flow *flow = &stream->from[!peer->end];
    size = smaller(size, flow->pending.length);
    memcpy(room, buffer_text(&flow->pending), size);
    buffer_move(&flow->pending, size, NULL);
    if (!flow->pending.length)
        give_credit(peer->http, stream, !peer->end);
    if (flow->pending.length || !flow->ended)
        return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    size_t count = 0;
    AUTO_FREE nghttp2_nv *trailers = list_fields(NULL, &count, &flow->head);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (count && nghttp2_submit_trailer(session, id, trailers, count) == 0)
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)size;
}

static const nghttp2_data_provider *body_of(const Flow *flow) {
    static const nghttp2_data_provider provider = {.read_callback = provide};
    return flow->ended && !flow->pending.length ? NULL : &provider;
}

static void send_response(Http2 *http, Stream *stream, const Head *head) {
    AUTO_FREE char *status = string_format("%u", head->status);
    size_t count = 1;
    AUTO_FREE nghttp2_nv *fields = list_fields((nghttp2_nv[]){field(":status", status)}, &count, head);
    stream->from[SERVER].started = true;
    if (nghttp2_submit_response(http->peers[GUEST].session, stream->from[GUEST].id, fields, count,
                                body_of(&stream->from[SERVER])) != 0)
        reset(http, stream, GUEST, NGHTTP2_INTERNAL_ERROR);
}

static void say_goodbye(Http2 *http) {
    nghttp2_session *guest = http->peers[GUEST].session;
    nghttp2_submit_goaway(guest, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(guest),
                          NGHTTP2_NO_ERROR, NULL, 0);
}

static void explain(Http2 *http, Stream *stream) {
    AUTO_HEAD Head response = {0};
    Flow *answer = &stream->from[SERVER];
    stream->refused = true;
    exchange_log_refusal(&stream->exchange);
    /* On a new connection, it may have more luck. */
    if (http->connection->refusal.reason)
        say_goodbye(http);
    reset(http, stream, SERVER, NGHTTP2_CANCEL);
    if (answer->started) {
        reset(http, stream, GUEST, NGHTTP2_INTERNAL_ERROR);
        return;
    }
    head_free(&answer->head);
    free(exchange_explain(&stream->exchange, &response, &answer->pending));
    answer->ended = true;
    send_response(http, stream, &response);
}

static int send_request(Http2 *http, Stream *stream) {
    Connection *connection = http->connection;
    Head *request = &stream->exchange.request;
    if (connection->server.fd < 0 &&
        (connection->refusal.reason || connection_dial_http(connection, true) < 0))
        return stream->exchange.refusal = connection->refusal, -1;
    AUTO_FREE char *authority = string_copy(head_get(request, "host"));
    nghttp2_nv first[] = {
        field(":method", request->method), field(":scheme", connection->secure ? "https" : "http"),
        field(":authority", authority), field(":path", request->target), field("te", "trailers")};
    size_t count = COUNT_OF(first);
    head_remove(request, "host");
    AUTO_FREE nghttp2_nv *fields = list_fields(first, &count, request);
    exchange_log_secrets(&stream->exchange);
    int32_t id = nghttp2_submit_request(http->peers[SERVER].session, NULL, fields, count,
                                        body_of(&stream->from[GUEST]), NULL);
    stream->from[SERVER].id = id < 0 ? 0 : id;
    stream->from[GUEST].started = true;
    return id < 0 ? refuse(&stream->exchange.refusal, REASON_UNREACHABLE, "it takes no more requests") : 0;
}

static int take_from_guest(Http2 *http, Stream *stream, const nghttp2_frame *frame) {
    Exchange *exchange = &stream->exchange;
    Flow *flow = &stream->from[GUEST];
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        exchange->request = flow->head;
        flow->head = (Head){0};
        if (!exchange->request.target)
            exchange->request.target = string_copy("");
        if (exchange_begin(exchange) < 0)
            return -1;
    }
    /* A request's trailers have passed no check. */
    head_free(&flow->head);
    if ((flow->ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        exchange_request_end(exchange, &flow->pending) < 0)
        return -1;
    return flow->started || exchange->holding ? 0 : send_request(http, stream);
}

static int take_from_server(Http2 *http, Stream *stream, const nghttp2_frame *frame) {
    Flow *flow = &stream->from[SERVER];
    if (frame->hd.type == NGHTTP2_HEADERS && exchange_response_head(&stream->exchange, &flow->head) < 0)
        return -1;
    if ((flow->ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        exchange_response_end(&stream->exchange, &flow->pending);
    if (frame->hd.type == NGHTTP2_HEADERS && !flow->started) {
        if (flow->head.status >= 200)
            send_response(http, stream, &flow->head);
        head_free(&flow->head);
    }
    return 0;
}

static void pass_on(Http2 *http, Stream *stream, End end) {
    if (!stream->from[end].pending.length || stream->refused)
        give_credit(http, stream, end);
    nghttp2_session_resume_data(http->peers[!end].session, stream->from[!end].id);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    const Peer *peer = context;
    Stream *stream = find_stream(peer, frame->hd.stream_id);
    if (peer->end == GUEST && frame->hd.type == NGHTTP2_HEADERS)
        peer->http->head_due = NO_DEADLINE;
    if (peer->end == SERVER && frame->hd.type == NGHTTP2_GOAWAY)
        say_goodbye(peer->http);
    if (!stream || stream->refused || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if ((peer->end == GUEST ? take_from_guest : take_from_server)(peer->http, stream, frame) < 0)
        explain(peer->http, stream);
    pass_on(peer->http, stream, peer->end);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t length,
                   void *context) {
    const Peer *peer = context;
    Stream *stream = find_stream(peer, id);
    if (!stream)
        return nghttp2_session_consume_connection(session, length);
    Flow *flow = &stream->from[peer->end];
    flow->unconsumed += length;
    if (!stream->refused && peer->end == SERVER)
        exchange_response_data(&stream->exchange, bytes, length, &flow->pending);
    else if (!stream->refused && exchange_request_data(&stream->exchange, bytes, length, &flow->pending) < 0)
        explain(peer->http, stream);
    pass_on(peer->http, stream, peer->end);
    return 0;
}

static int on_head_begins(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    const Peer *peer = context;
    if (peer->end != GUEST || frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    Stream *stream = allocate(sizeof *stream);
    *stream =
        (Stream){.exchange = {.connection = peer->http->connection}, .from = {{.id = frame->hd.stream_id}}};
    LIST_INSERT_HEAD(&peer->http->streams, stream, link);
    peer->http->head_due = connection_patience(peer->http->connection);
    return 0;
}

/* nghttp2 has checked which pseudo-headers may come, and that each comes once. Its strings end in NUL. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_bytes,
                    size_t name_length, const uint8_t *value_bytes, size_t value_length, uint8_t flags,
                    void *context) {
    const Peer *peer = context;
    const char *name = (const char *)name_bytes, *value = (const char *)value_bytes;
    Stream *stream = find_stream(peer, frame->hd.stream_id);
    if (!stream || stream->refused)
        return 0;
    Head *head = &stream->from[peer->end].head;
    stream->head_bytes += name_length + value_length;
    if ((peer->http->head_bytes += name_length + value_length) > HEADS_LIMIT)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (equal(name, ":authority"))
        name = "host", name_length = strlen(name);
    if (equal(name, ":method") || equal(name, ":path"))
        string_set(equal(name, ":path") ? &head->target : &head->method, value);
    else if (equal(name, ":status"))
        head->status = (unsigned)strtoul(value, NULL, 10);
    else if (*name != ':' && head_accept(head, name, name_length, value, value_length) < 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context) {
    const Peer *peer = context;
    Stream *stream = find_stream(peer, id);
    if (!stream)
        return 0;
    stream->from[peer->end].id = 0;
    if (peer->end == GUEST)
        stream_free(peer->http, stream);
    else if (!stream->from[SERVER].ended)
        reset(peer->http, stream, GUEST, code ? code : NGHTTP2_INTERNAL_ERROR);
    else
        stream->refused = true;
    return 0;
}

static void open_session(Peer *peer) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_AT_ONCE},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_begins);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    if ((peer->end == GUEST ? nghttp2_session_server_new2
                            : nghttp2_session_client_new2)(&peer->session, callbacks, peer, options) != 0 ||
        nghttp2_submit_settings(peer->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) != 0 ||
        nghttp2_session_set_local_window_size(peer->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) != 0)
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
}

/* A dial in the midst of it can add to the input, so that is taken out first. */
static int receive(Peer *peer) {
    while (peer->side->input.length) {
        AUTO_BUFFER Buffer input = peer->side->input;
        peer->side->input = (Buffer){0};
        if (nghttp2_session_mem_recv(peer->session, input.data, input.length) < 0)
            return -1;
    }
    return 0;
}

/* Whether anything was queued. */
static bool transmit(Peer *peer) {
    const uint8_t *bytes;
    ssize_t length;
    size_t before = peer->side->output.length;
    while (peer->side->fd >= 0 && side_backlog(peer->side) < BACKLOG_LIMIT &&
           (length = nghttp2_session_mem_send(peer->session, &bytes)) > 0)
        buffer_append(&peer->side->output, bytes, (size_t)length);
    return peer->side->output.length > before;
}

/* Responses that are whole still go out. */
static void lose_server(Http2 *http) {
    Stream *stream;
    LIST_FOREACH (stream, &http->streams, link)
        if (!stream->from[SERVER].ended)
            reset(http, stream, GUEST, NGHTTP2_INTERNAL_ERROR);
    say_goodbye(http);
}

static void run(Http2 *http) {
    Connection *connection = http->connection;
    Peer *guest = &http->peers[GUEST], *server = &http->peers[SERVER];
    for (bool lost = false;;) {
        if (receive(guest) < 0) {
            refuse(&connection->refusal, REASON_MALFORMED, "its HTTP/2 is malformed, or over a limit");
            return;
        }
        if (!lost &&
            (receive(server) < 0 || server->side->ended || !nghttp2_session_want_read(server->session))) {
            lost = server->side->ended = true;
            lose_server(http);
        }
        while (transmit(guest) || (!lost && transmit(server)))
            continue;
        if (guest->side->ended ||
            !(nghttp2_session_want_read(guest->session) || nghttp2_session_want_write(guest->session)))
            return;
        if (connection_turn(connection, http->head_due) < 0) {
            if (errno == ETIMEDOUT && !connection->refusal.reason)
                refuse(&connection->refusal, REASON_TOO_SLOW, "a request's headers did not come in time");
            return;
        }
    }
}

void http2_serve(Connection *connection) {
    Http2 http = {.connection = connection, .head_due = connection_patience(connection)};
    connection->protocol = connection->secure ? PROTOCOL_HTTPS : PROTOCOL_HTTP;
    for (End end = GUEST; end <= SERVER; end++) {
        http.peers[end] = (Peer){&http, end, end == GUEST ? &connection->guest : &connection->server, NULL};
        open_session(&http.peers[end]);
    }
    run(&http);
    for (Stream *stream = LIST_FIRST(&http.streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        stream_free(&http, stream);
    }
    nghttp2_session_del(http.peers[GUEST].session);
    nghttp2_session_del(http.peers[SERVER].session);
}
