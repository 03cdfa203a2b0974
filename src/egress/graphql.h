/* Finding what a GraphQL document could change. This reads only as deep as the fields of each mutation, and
 * refuses whatever servers might split into other tokens than it does. */
#pragma once

#include "base/memory.h"

/* Adds the real name of every field of every mutation to `fields`, and the value of every string to
 * `strings`. */
int graphql_read(const char *document, Strings *fields, Strings *strings);
