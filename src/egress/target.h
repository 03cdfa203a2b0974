/* Reading a request's target for the sake of rules. What is forwarded is always the target as it was sent. */
#pragma once

#include "base/buffer.h"

/* Appends the bytes with each %XX decoded. */
void percent_decode(const char *text, size_t length, Buffer *into);
/* The path without its query, decoded but for %2F. NULL if some server might take it for another path: it has
 * dot segments, a backslash, a control character or a second layer of encoding. */
char *target_decode_path(const char *target);
/* What the most lenient server would make of a decoded path: without empty segments, ;parameters and trailing
 * dots. */
char *path_loosest(const char *path);
/* Short, and of characters that mean nothing to a shell or a rule. */
bool path_is_quotable(const char *path);
/* Whether the query has a parameter of that name, in any encoding. */
bool target_has_parameter(const char *target, const char *name);
