/* One HTTP request and its reply. A handler returns 0 once it has replied, or -1 with a failure recorded,
 * which the router then sends in the route's style. */
#pragma once

#include <poll.h>

#include "api/service.h"
#include "base/error.h"
#include "egress/http1_parser.h"
#include "egress/side.h"
#include "sandbox/sandbox.h"

#define JSON_BODY_LIMIT (4 * MIB)

typedef enum Problem {
    PROBLEM_INTERNAL,
    PROBLEM_INVALID,
    PROBLEM_UNAUTHENTICATED,
    PROBLEM_FORBIDDEN,
    PROBLEM_NOT_FOUND,
    PROBLEM_EXISTS,
    PROBLEM_CONFLICT, /* not in the state that it is in */
    PROBLEM_TOO_LARGE,
    PROBLEM_TOO_SLOW,
    PROBLEM_QUOTA,
    PROBLEM_NO_SPACE,
    PROBLEM_UNSUPPORTED,
    PROBLEM_GONE, /* E2B's way to say, on a route inside a sandbox, that it has ended */
    PROBLEM_BUSY,
    PROBLEM_LOST,
    /* These two follow from `call->sandbox`. */
    PROBLEM_HELD,
    PROBLEM_QUARANTINED,
} Problem;

typedef enum Style {
    STYLE_REST,
    STYLE_CONNECT,
    STYLE_CONNECT_STREAM,
} Style;

typedef struct Caller {
    json_t *token; /* its terms; NULL for the user who runs the server, on the Unix socket */
    bool known;
} Caller;

typedef struct Call {
    Service *service;
    Side *side;
    bool is_local; /* on the Unix socket */
    char **holder; /* the id of the token that the connection counts against, if any */
    Http1Parser parser;
    const Head *head;
    char *path;    /* decoded */
    json_t *query; /* each name's first value, decoded */
    Strings parts; /* what the route's asterisks matched */
    Style style;
    Caller caller;
    /* Of the sandbox that the route names: its record, or its result.json if it has ended. */
    json_t *record, *result;
    const State *home; /* the folder that has it */
    json_t *entry;     /* in place of those, if it is lost or runs elsewhere: see fleet.h */
    Sandbox sandbox;   /* after call_connect() */

    Problem problem;
    Buffer headers;
    unsigned status; /* 0 until the reply has begun */
    bool chunked, closes, continued;
} Call;

void call_free(Call *call);
/* Waits for the head of the next request. Returns 1, or 0 if the connection ends before it begins. */
int call_begin(Call *call, int64_t patience_ms);
/* Finishes the reply. Returns whether the connection can take another request. */
bool call_end(Call *call);

/* Records the failure, and what kind it is. Returns -1. */
int reject(Call *call, Problem problem, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* The same for a failure that is recorded already. */
int blame(Call *call, Problem problem);
/* Whether the recorded failure leaves open that the thing is there: a later try, or a newer node, may read
 * it. */
bool failure_is_inconclusive(void);
/* Sends the recorded failure; or, if a plain reply has begun, cuts that off. */
void reply_failure(Call *call);

/* Appends the next piece of the body. Returns 1, or 0 at its end. */
int call_read(Call *call, Buffer *into);
int call_read_all(Call *call, Buffer *into, size_t limit);
/* An object; an empty body is an empty one. */
json_t *call_json(Call *call);
json_t *call_parse_json(Call *call, Reader text);
/* Returns a file without a name that holds the body, to be read from its start. */
int call_spool(Call *call, uint64_t limit);
/* Of NAME=VALUE&..., or NULL if it is malformed. */
json_t *query_parse(const char *text);
/* NULL if it holds a NUL. */
char *url_decode(const char *text, size_t length, bool plus_is_space);

/* Connects `call->sandbox` to the sandbox of `call->record`, unless it is already. */
int call_connect(Call *call);
/* Writes the changes so far of the sandbox of `call->record`. */
int call_diff(Call *call, int output, Collection *collection);
/* As poll(), with up to 8 descriptors, but it fails once the client has gone or its token is removed. Returns
 * 0 at the deadline. */
int call_wait(Call *call, struct pollfd *fds, size_t count, Deadline deadline);

/* Before the reply begins. */
void reply_header(Call *call, const char *name, const char *value);
int reply_bytes(Call *call, unsigned status, const char *type, Reader bytes);
/* Takes `value`. */
int reply_json(Call *call, unsigned status, json_t *value);
/* The same with 200, for a stored document: see sandbox/discreet.h. */
int reply_discreetly(Call *call, json_t *value);
int reply_empty(Call *call);
/* The whole file, whatever its position. */
int reply_file(Call *call, const char *type, int fd);
/* A reply of unknown length. Each piece is sent at once. */
int reply_begin(Call *call, unsigned status, const char *type);
int reply_piece(Call *call, Reader bytes);
/* Sends what waits in the side's output. */
int call_flush(Call *call);
/* Reads more into the side's input. */
int call_fill(Call *call, Deadline deadline);
