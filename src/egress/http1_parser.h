/* Reading one HTTP/1 message with llhttp, none of whose lenient modes is on. Trailers are dropped. */
#pragma once

#include <llhttp.h>

#include "egress/head.h"

typedef struct Http1Parser {
    llhttp_t http;
    bool answers_head; /* set by the caller: it is the response to a HEAD */
    bool begun, has_head, complete;
    /* From has_head on: */
    Head head;
    Buffer phrase; /* of a response */
    bool chunked, keeps_alive, has_body;
    Buffer body; /* what has come; the caller empties it */

    Buffer name, value;
    size_t head_bytes;
} Http1Parser;

#define AUTO_HTTP1_PARSER CLEANUP(http1_parser_free)
/* Also makes a used parser ready for the next message. */
void http1_parser_start(Http1Parser *parser, llhttp_type_t type);
void http1_parser_free(Http1Parser *parser);
/* Takes from `input`, as far as the end of the message. `ended` says that no more will come. */
int http1_parse(Http1Parser *parser, Buffer *input, bool ended);
