/* Where a file's comments are, judged by its name and without a parser. */
#pragma once

#include "scan/source.h"

/* Starts with only `source` set. */
typedef struct Comments {
    const Source *source;
    const struct Dialect *dialect;
    size_t next;
    bool inside;
} Comments;

/* Reads the file once, so `offset` must not fall from call to call. A docstring counts as a comment. */
bool comments_cover(Comments *comments, size_t offset);
/* Whether the path's extension is among `extensions`, each of which has a space on both sides. */
bool has_extension(const char *path, const char *extensions);
