#include "image/erofs_writer.h"

#include <errno.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "image/erofs_format.h"

#define OUTPUT_SIZE (512 * KIB)

typedef struct Name {
    char *text;
    ErofsNode *node;
} Name;

struct ErofsNode {
    uint32_t mode, user, group, links, block, nanoseconds;
    int64_t seconds;
    uint64_t size, number;
    Name *names;
    size_t name_count;
};

struct ErofsWriter {
    int fd;
    uint64_t limit, written;
    ErofsNode **nodes, *current;
    size_t node_count, pending;
    uint8_t output[OUTPUT_SIZE];
};

static int flush(ErofsWriter *writer) {
    if (writer->written + writer->pending > writer->limit)
        return fail("it is larger than the limit of %s", format_size(writer->limit).text);
    for (size_t done = 0; done < writer->pending;) {
        ssize_t count =
            pwrite(writer->fd, writer->output + done, writer->pending - done, (off_t)writer->written);
        if (count < 0)
            return fail_errno("cannot write to the state folder");
        done += (size_t)count;
        writer->written += (size_t)count;
    }
    writer->pending = 0;
    return 0;
}

/* The buffer is a whole number of blocks and is flushed only when full, so the padding always fits. */
static uint32_t start_block(ErofsWriter *writer) {
    size_t padding = -writer->pending % EROFS_BLOCK;
    memset(writer->output + writer->pending, 0, padding);
    writer->pending += padding;
    return (uint32_t)((writer->written + writer->pending) / EROFS_BLOCK);
}

static int emit(ErofsWriter *writer, const void *bytes, size_t length) {
    for (const uint8_t *next = bytes; length > 0;) {
        if (writer->pending == OUTPUT_SIZE && flush(writer) < 0)
            return -1;
        size_t part = smaller(length, OUTPUT_SIZE - writer->pending);
        memcpy(writer->output + writer->pending, next, part);
        writer->pending += part;
        next += part;
        length -= part;
    }
    return 0;
}

void erofs_link(ErofsNode *folder, const char *name, ErofsNode *node) {
    folder->names = grow_array(folder->names, folder->name_count, sizeof *folder->names);
    folder->names[folder->name_count++] = (Name){string_copy(name), node};
    node->links++;
}

ErofsNode *erofs_add(ErofsWriter *writer, ErofsNode *folder, const char *name, const struct stat *status) {
    ErofsNode *node = allocate(sizeof *node);
    /* Numbers start above zero, which readdir() takes for a deleted entry. */
    *node = (ErofsNode){.mode = status->st_mode,
                        .user = status->st_uid,
                        .group = status->st_gid,
                        .seconds = status->st_mtim.tv_sec,
                        .nanoseconds = (uint32_t)status->st_mtim.tv_nsec,
                        .block = start_block(writer),
                        .number = (writer->node_count + 1) * (EROFS_INODE_SIZE / EROFS_SLOT)};
    writer->nodes = grow_array(writer->nodes, writer->node_count, sizeof(ErofsNode *));
    writer->nodes[writer->node_count++] = writer->current = node;
    if (folder)
        erofs_link(folder, name, node);
    if (S_ISDIR(node->mode)) {
        erofs_link(node, ".", node);
        erofs_link(node, "..", folder ? folder : node);
    }
    return node;
}

ErofsWriter *erofs_writer_new(int fd, uint64_t limit, uid_t owner) {
    ErofsWriter *writer = allocate(sizeof *writer);
    writer->fd = fd;
    writer->limit = limit;
    writer->pending = EROFS_BLOCK; /* for the superblock */
    erofs_add(writer, NULL, NULL,
              &(struct stat){.st_mode = S_IFDIR | 0755, .st_uid = owner, .st_gid = owner});
    return writer;
}

void erofs_writer_free(ErofsWriter **writer) {
    for (size_t i = 0; *writer && i < (*writer)->node_count; i++) {
        ErofsNode *node = (*writer)->nodes[i];
        for (size_t j = 0; j < node->name_count; j++)
            free(node->names[j].text);
        free(node->names);
        free(node);
    }
    if (*writer)
        free((*writer)->nodes);
    free(TAKE(*writer));
}

ErofsNode *erofs_root(ErofsWriter *writer) {
    return writer->nodes[0];
}

int erofs_write(ErofsWriter *writer, const void *bytes, size_t length) {
    writer->current->size += length;
    return emit(writer, bytes, length);
}

int erofs_copy(ErofsWriter *writer, int fd, uint64_t size) {
    for (;;) {
        if (writer->pending == OUTPUT_SIZE && flush(writer) < 0)
            return -1;
        size_t room = OUTPUT_SIZE - writer->pending;
        ssize_t count = read_some(fd, writer->output + writer->pending, room, NO_DEADLINE);
        if (count <= 0)
            return (int)count;
        writer->pending += (size_t)count;
        writer->current->size += (size_t)count;
        if ((size_t)count < room && writer->current->size == size)
            return 0;
    }
}

ErofsNode *erofs_child(const ErofsNode *folder, const char *name) {
    for (size_t i = folder->name_count; i-- > 0;)
        if (equal(folder->names[i].text, name))
            return folder->names[i].node;
    return NULL;
}

size_t erofs_entry_count(const ErofsNode *folder) {
    return folder->name_count;
}

bool erofs_is_folder(const ErofsNode *node) {
    return S_ISDIR(node->mode);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Name *)a)->text, ((const Name *)b)->text);
}

static uint8_t file_type(uint32_t mode) {
    return S_ISREG(mode) ? 1 : S_ISDIR(mode) ? 2 : S_ISLNK(mode) ? 7 : 0;
}

static int write_folder(ErofsWriter *writer, ErofsNode *folder) {
    AUTO_BUFFER Buffer block = {0};
    const Name *names = folder->names;
    qsort(folder->names, folder->name_count, sizeof *names, compare_names);
    folder->block = start_block(writer);
    writer->current = folder;
    for (size_t first = 0, end = 0; first < folder->name_count; first = end) {
        for (size_t used = 0; end < folder->name_count; end++)
            if ((used += EROFS_DIRENT_SIZE + strlen(names[end].text)) > EROFS_BLOCK)
                break;
        buffer_truncate(&block, 0);
        for (size_t i = first, offset = (end - first) * EROFS_DIRENT_SIZE; i < end; i++) {
            if (i > 0 && equal(names[i].text, names[i - 1].text))
                return fail("a folder has two entries named %s", names[i].text);
            put_u64(&block, names[i].node->number);
            put_u16(&block, (uint16_t)offset);
            put_u16(&block, file_type(names[i].node->mode));
            offset += strlen(names[i].text);
        }
        for (size_t i = first; i < end; i++)
            buffer_append(&block, names[i].text, strlen(names[i].text));
        if (end < folder->name_count)
            buffer_pad(&block, EROFS_BLOCK - block.length);
        if (erofs_write(writer, block.data, block.length) < 0)
            return -1;
    }
    return 0;
}

static void put_inode(Buffer *table, const ErofsNode *node) {
    put_u16(table, EROFS_FORMAT_EXTENDED_PLAIN);
    put_u16(table, 0); /* extended attributes */
    put_u32(table, node->mode);
    put_u64(table, node->size);
    put_u32(table, node->size ? node->block : 0);
    put_u32(table, (uint32_t)node->number);
    put_u32(table, node->user);
    put_u32(table, node->group);
    put_u64(table, (uint64_t)node->seconds);
    put_u32(table, node->nanoseconds);
    put_u32(table, node->links);
    buffer_pad(table, 16);
}

int erofs_finish(ErofsWriter *writer) {
    AUTO_BUFFER Buffer table = {0};
    AUTO_BUFFER Buffer superblock = {0};
    buffer_pad(&table, EROFS_INODE_SIZE);
    for (size_t i = 0; i < writer->node_count; i++) {
        if (erofs_is_folder(writer->nodes[i]) && write_folder(writer, writer->nodes[i]) < 0)
            return -1;
        put_inode(&table, writer->nodes[i]);
    }
    uint32_t table_block = start_block(writer);
    if (emit(writer, table.data, table.length) < 0)
        return -1;
    put_u32(&superblock, EROFS_MAGIC);
    put_u64(&superblock, 0); /* no checksum, no optional features */
    put_u16(&superblock, EROFS_BLOCK_BITS);
    put_u16(&superblock, (uint16_t)erofs_root(writer)->number);
    put_u64(&superblock, writer->node_count);
    buffer_pad(&superblock, 12); /* the time of the build */
    put_u32(&superblock, start_block(writer));
    put_u32(&superblock, table_block);
    if (flush(writer) < 0)
        return -1;
    if (pwrite(writer->fd, superblock.data, superblock.length, EROFS_SUPERBLOCK_OFFSET) < 0)
        return fail_errno("cannot write to the state folder");
    return 0;
}
