/* One request and its response, whatever the version of HTTP: all that is checked or changed on the way. A
 * function that fails has set the exchange's refusal. */
#pragma once

#include "egress/connection.h"

typedef struct Exchange {
    Connection *connection;
    Head request; /* with a target that is a path, and a Host */
    bool websocket;
    Refusal refusal;
    /* The head must not go out before exchange_request_end() has seen the whole body. */
    bool holding;

    bool bodiless;
    Forge forge;
    const char *rule;
    Swap swap;
    Buffer request_held, response_held;
    bool grpc;
    Buffer grpc_prefix;
    size_t grpc_left;
} Exchange;

#define AUTO_EXCHANGE CLEANUP(exchange_free)
void exchange_free(Exchange *exchange);

/* Decides on the request's head, and makes it the one to forward. */
int exchange_begin(Exchange *exchange);
int exchange_request_data(Exchange *exchange, const void *bytes, size_t length, Buffer *output);
int exchange_request_end(Exchange *exchange, Buffer *output);
/* Just before the head goes out. */
void exchange_log_secrets(const Exchange *exchange);
/* For a refusal that does not end the connection. */
void exchange_log_refusal(const Exchange *exchange);

/* Also for interim responses and trailers. */
int exchange_response_head(Exchange *exchange, Head *response);
void exchange_response_data(Exchange *exchange, const void *bytes, size_t length, Buffer *output);
void exchange_response_end(Exchange *exchange, Buffer *output);

/* The response that explains the exchange's refusal. Returns its one line. */
char *exchange_explain(const Exchange *exchange, Head *response, Buffer *body);
