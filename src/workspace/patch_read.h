/* Reading a patch, as git or `diff -u` writes it. libgit2 applies the hunks and the binary deltas. The
 * headers are read here, since it misreads names with spaces, and knows neither SHA-256 nor patches that are
 * not git's.
 *
 * Whatever `git apply` could read another way, or put in another place, is refused. */
#pragma once

#include "base/buffer.h"

/* One file's part. */
typedef struct FilePatch {
    char *old_path, *new_path; /* NULL where there is no such file */
    uint32_t new_mode;         /* git's; 0 if the patch does not say */
    bool copies;               /* the old file stays */
    bool lacks_content;        /* "Binary files differ" */
    Reader body;
} FilePatch;

#define AUTO_FILE_PATCH CLEANUP(file_patch_free)
void file_patch_free(FilePatch *part);

/* Returns 1, or 0 at the end. Text between the parts, such as a commit's message, is passed over. */
int patch_next(Reader *patch, FilePatch *part);
/* Appends to `result`. With `reverse` it undoes the part. libgit2 must have been started. */
int patch_apply(const FilePatch *part, const Buffer *given, bool reverse, Buffer *result);
