#include "egress/event.h"

#define TEXT_MAX_LENGTH 2500

void put_network_event(Buffer *buffer, const NetworkEvent *event) {
    const char *texts[] = {event->host,   event->rule, event->message, event->flag,
                           event->method, event->path, event->secrets};
    put_u8(buffer, (uint8_t)event->kind);
    put_u16(buffer, event->port);
    put_u8(buffer, (uint8_t)event->protocol);
    put_u8(buffer, (uint8_t)event->reason);
    put_u64(buffer, event->sent);
    put_u64(buffer, event->received);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *cut = string_format("%.*s", TEXT_MAX_LENGTH, texts[i] ? texts[i] : "");
        put_string(buffer, cut);
    }
}

void get_network_event(Reader *reader, NetworkEvent *event) {
    const char **texts[] = {&event->host,   &event->rule, &event->message, &event->flag,
                            &event->method, &event->path, &event->secrets};
    event->kind = get_u8(reader);
    event->port = get_u16(reader);
    event->protocol = get_u8(reader);
    event->reason = get_u8(reader);
    event->sent = get_u64(reader);
    event->received = get_u64(reader);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        reader->failed |= strlen(*texts[i] = get_string(reader)) > TEXT_MAX_LENGTH;
    reader->failed |= event->kind >= NETWORK_KINDS || event->protocol >= PROTOCOL_COUNT ||
                      event->reason >= REASON_COUNT || (event->sent | event->received) >> 62;
}

static json_t *text_or_null(const char *text) {
    return json_text(text && *text ? text : NULL);
}

const char *network_event_type(const NetworkEvent *event) {
    return (const char *[NETWORK_KINDS]){"connection", "opened", "request"}[event->kind];
}

json_t *network_event_to_json(const NetworkEvent *event) {
    static const char *const protocols[PROTOCOL_COUNT] = {NULL, "tcp", "tls", "http", "https"};
    if (event->kind == NETWORK_OPENED)
        return json_pack("{so si}", "host", json_text(event->host), "port", event->port);
    json_t *object = json_pack("{so si ss? ss so}", "host", json_text(event->host), "port", event->port,
                               "protocol", protocols[event->protocol], "verdict",
                               reason_verdict(event->reason), "rule", text_or_null(event->rule));
    if (event->reason)
        json_object_update_new(object,
                               json_pack("{ss so so}", "reason", reason_name(event->reason), "message",
                                         json_text(event->message), "flag", text_or_null(event->flag)));
    json_object_update_new(object,
                           event->kind == NETWORK_REQUEST
                               ? json_pack("{so so so}", "method", json_text(event->method), "path",
                                           json_text(event->path), "secrets", text_or_null(event->secrets))
                               : json_pack("{sI sI}", "bytes_sent", (json_int_t)event->sent, "bytes_received",
                                           (json_int_t)event->received));
    return object;
}
