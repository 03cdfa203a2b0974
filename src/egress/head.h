/* The head of an HTTP request or response, whatever the version that it came in. */
#pragma once

#include "base/buffer.h"

#define HEAD_MAX_SIZE (64 * KIB)
#define HEAD_MAX_FIELDS 256

typedef struct Head {
    char *method, *target; /* of a request */
    unsigned status;       /* of a response */
    Strings names, values;
    size_t size;
} Head;

#define AUTO_HEAD CLEANUP(head_free)
void head_free(Head *head);

/* For a field from a peer. Fails if it is over a limit, or could not be written out again as the same field.
 */
int head_accept(Head *head, const char *name, size_t name_length, const char *value, size_t value_length);
void head_add(Head *head, const char *name, const char *value);
/* Names are compared without case. The first value, or "". */
const char *head_get(const Head *head, const char *name);
size_t head_count(const Head *head, const char *name);
/* A name that ends in * removes all that start so. */
void head_remove(Head *head, const char *name);
/* Also true where an underscore stands for a hyphen, which CGI cannot tell apart. */
bool header_name_is(const char *name, const char *wanted);
