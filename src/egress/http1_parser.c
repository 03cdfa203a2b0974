#include "egress/http1_parser.h"

#include <ctype.h>
#include <strings.h>

#include "base/error.h"

#define SKIP_BODY 1

static int on_start_line(llhttp_t *http, const char *bytes, size_t length) {
    Http1Parser *parser = http->data;
    buffer_append(&parser->phrase, bytes, length);
    return 0;
}

static int on_name(llhttp_t *http, const char *bytes, size_t length) {
    Http1Parser *parser = http->data;
    buffer_append(&parser->name, bytes, parser->has_head ? 0 : length);
    return 0;
}

static int on_value(llhttp_t *http, const char *bytes, size_t length) {
    Http1Parser *parser = http->data;
    buffer_append(&parser->value, bytes, parser->has_head ? 0 : length);
    return 0;
}

static int on_field(llhttp_t *http) {
    Http1Parser *parser = http->data;
    int result = parser->has_head
                     ? 0
                     : head_accept(&parser->head, buffer_text(&parser->name), parser->name.length,
                                   buffer_text(&parser->value), parser->value.length);
    buffer_truncate(&parser->name, 0);
    buffer_truncate(&parser->value, 0);
    return result;
}

static int on_head(llhttp_t *http) {
    Http1Parser *parser = http->data;
    Head *head = &parser->head;
    size_t codings = head_count(head, "transfer-encoding");
    parser->chunked = http->flags & F_CHUNKED;
    if (http->http_major != 1)
        return fail("it is not HTTP/1");
    if (codings != parser->chunked ||
        (codings && (strcasecmp(head_get(head, "transfer-encoding"), "chunked") != 0 || !http->http_minor)) ||
        head_count(head, "content-length") != ((http->flags & F_CONTENT_LENGTH) != 0))
        return fail("the length of its body is ambiguous");
    for (size_t i = 0; i < parser->phrase.length; i++)
        if (iscntrl(parser->phrase.data[i]))
            return fail("its first line holds a control character");
    bool skipped = http->type == HTTP_RESPONSE && (parser->answers_head || http->status_code < 200 ||
                                                   http->status_code == 204 || http->status_code == 304);
    if (http->type == HTTP_REQUEST) {
        head->method = string_copy(llhttp_method_name(http->method));
        head->target = string_copy(buffer_text(&parser->phrase));
    }
    http->flags |= skipped ? F_SKIPBODY : 0;
    head->status = http->status_code;
    parser->has_head = true;
    parser->keeps_alive = llhttp_should_keep_alive(http);
    parser->has_body =
        !skipped && (parser->chunked || http->content_length || llhttp_message_needs_eof(http));
    return skipped ? SKIP_BODY : 0;
}

static int on_body(llhttp_t *http, const char *bytes, size_t length) {
    Http1Parser *parser = http->data;
    buffer_append(&parser->body, bytes, length);
    return 0;
}

static int on_end(llhttp_t *http) {
    Http1Parser *parser = http->data;
    parser->complete = true;
    return HPE_PAUSED;
}

void http1_parser_free(Http1Parser *parser) {
    head_free(&parser->head);
    buffer_free(&parser->phrase);
    buffer_free(&parser->body);
    buffer_free(&parser->name);
    buffer_free(&parser->value);
    *parser = (Http1Parser){.answers_head = parser->answers_head};
}

void http1_parser_start(Http1Parser *parser, llhttp_type_t type) {
    static const llhttp_settings_t settings = {.on_url = on_start_line,
                                               .on_status = on_start_line,
                                               .on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_header_value_complete = on_field,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_end};
    http1_parser_free(parser);
    llhttp_init(&parser->http, type, &settings);
    parser->http.data = parser;
}

int http1_parse(Http1Parser *parser, Buffer *input, bool ended) {
    while (input->length && !parser->complete) {
        size_t length =
            parser->has_head ? input->length : smaller(input->length, HEAD_MAX_SIZE - parser->head_bytes);
        if (!length)
            return fail("its headers are over the limit of %d KiB", (int)(HEAD_MAX_SIZE / KIB));
        llhttp_errno_t problem = llhttp_execute(&parser->http, buffer_text(input), length);
        if (problem == HPE_CB_HEADER_VALUE_COMPLETE || problem == HPE_CB_HEADERS_COMPLETE)
            return -1;
        if (problem != HPE_OK && !parser->complete)
            return fail("it is not valid HTTP: %s", llhttp_errno_name(problem));
        if (parser->complete)
            length = (size_t)(llhttp_get_error_pos(&parser->http) - buffer_text(input));
        parser->begun = true;
        parser->head_bytes += length;
        buffer_move(input, length, NULL);
    }
    if (ended && parser->begun && !parser->complete)
        llhttp_finish(&parser->http);
    return ended && parser->begun && !parser->complete ? fail("it was cut short") : 0;
}
