/* A file's text as every check sees it, however it was saved: UTF-8 with no BOM and no NUL, and lines that
 * end in LF. */
#pragma once

#include "base/buffer.h"

#define SOURCE_STRIDE 1024

typedef struct Source {
    const char *path; /* borrowed */
    Buffer text;
    uint32_t *lines; /* where each starts */
    uint32_t line_count;
    uint32_t *characters; /* how many come before each SOURCE_STRIDE bytes */
    bool binary;          /* the bytes looked like no text at all */
} Source;

#define AUTO_SOURCE CLEANUP(source_free)
void source_free(Source *source);
/* Reads UTF-8, and UTF-16 with or without a BOM. A byte that is not UTF-8 is taken for Latin-1. */
void source_decode(Source *source, const char *path, const Buffer *bytes);

/* Both count from 1, and columns count characters. */
typedef struct Position {
    uint32_t line, column;
} Position;

Position source_position(const Source *source, size_t offset);
/* Without its LF. Empty if there is no such line. */
Reader source_line(const Source *source, uint32_t line);
