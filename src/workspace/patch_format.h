/* Writing one file's part of a patch for `git apply`. libgit2 makes the hunks and the binary deltas; it
 * cannot be given modes or renames for bytes in memory, so the headers are written here. */
#pragma once

#include "base/buffer.h"

typedef struct Version {
    uint32_t mode; /* git's; 0 if there is no such file */
    const Buffer *content;
} Version;

typedef struct BlobId {
    char digits[65];
} BlobId;

/* `type` is "blob" or "tree". */
BlobId object_id(const char *type, const void *bytes, size_t length, bool sha256);
BlobId blob_id(const Buffer *content, bool sha256);
/* A file that turns into a link, or back, is a deletion and then an addition. */
int patch_append(Buffer *patch, const char *path, Version old, Version new, bool sha256);
void patch_append_rename(Buffer *patch, const char *from, const char *to, uint32_t old_mode,
                         uint32_t new_mode);
