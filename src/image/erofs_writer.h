/* Writes an EROFS image in one pass. mkfs.erofs takes only a folder, which would mean a second copy of the
 * tree. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

typedef struct ErofsWriter ErofsWriter;
typedef struct ErofsNode ErofsNode;

#define AUTO_EROFS_WRITER CLEANUP(erofs_writer_free)

/* Writes to the start of `fd`, and fails rather than pass `limit` bytes. The root belongs to `owner`. */
ErofsWriter *erofs_writer_new(int fd, uint64_t limit, uid_t owner);
void erofs_writer_free(ErofsWriter **writer);

ErofsNode *erofs_root(ErofsWriter *writer);
/* Takes the mode, owner and modification time from `status`. The content goes to the node added last. */
ErofsNode *erofs_add(ErofsWriter *writer, ErofsNode *folder, const char *name, const struct stat *status);
int erofs_write(ErofsWriter *writer, const void *bytes, size_t length);
/* Copies `fd` up to its end, which is expected after `size` bytes. */
int erofs_copy(ErofsWriter *writer, int fd, uint64_t size);
/* Another name for a node that is not a folder. */
void erofs_link(ErofsNode *folder, const char *name, ErofsNode *node);
/* NULL if there is none, or `folder` is no folder. */
ErofsNode *erofs_child(const ErofsNode *folder, const char *name);
size_t erofs_entry_count(const ErofsNode *folder);
bool erofs_is_folder(const ErofsNode *node);

int erofs_finish(ErofsWriter *writer);
