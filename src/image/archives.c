#include "image/archives.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

static uint8_t chunk[256 * KIB];

void archive_release(Archive **archive) {
    if (*archive)
        archive_free(TAKE(*archive));
}

int archive_failure(Archive *archive) {
    const char *reason = archive_error_string(archive);
    return fail_because(archive_errno(archive), "%s%s%s", reason ? reason : "the archive is damaged",
                        archive_errno(archive) == ENOSPC ? ": " : "",
                        archive_errno(archive) == ENOSPC ? strerror(ENOSPC) : "");
}

Archive *archive_open_tar(int fd) {
    AUTO_ARCHIVE Archive *archive = archive_read_new();
    if (archive_read_support_format_tar(archive) == ARCHIVE_OK &&
        archive_read_support_format_empty(archive) == ARCHIVE_OK &&
        archive_read_support_filter_gzip(archive) == ARCHIVE_OK &&
        archive_read_support_filter_zstd(archive) == ARCHIVE_OK &&
        archive_read_open_fd(archive, fd, sizeof chunk) == ARCHIVE_OK)
        return TAKE(archive);
    archive_failure(archive);
    return NULL;
}

int archive_next(Archive *archive, struct archive_entry **entry) {
    /* A warning is about a name that is not ASCII; its bytes are kept. */
    int result = archive_read_next_header(archive, entry);
    if (result == ARCHIVE_EOF)
        return 0;
    return (result == ARCHIVE_OK || result == ARCHIVE_WARN) && archive_entry_pathname(*entry)
               ? 1
               : archive_failure(archive);
}

int archive_drain(Archive *archive, uint64_t limit,
                  int (*sink)(void *context, const void *bytes, size_t length), void *context) {
    for (uint64_t total = 0;;) {
        la_ssize_t count = archive_read_data(archive, chunk, sizeof chunk);
        if (count <= 0)
            return count < 0 ? archive_failure(archive) : 0;
        if ((total += (size_t)count) > limit)
            return fail("a member is larger than the limit of %s", format_size(limit).text);
        if (sink(context, chunk, (size_t)count) < 0)
            return -1;
    }
}

static int to_fd(void *fd, const void *bytes, size_t length) {
    return write_all(*(int *)fd, bytes, length);
}

int archive_drain_to_fd(Archive *archive, uint64_t limit, int fd) {
    return archive_drain(archive, limit, to_fd, &fd);
}

static int to_buffer(void *buffer, const void *bytes, size_t length) {
    buffer_append(buffer, bytes, length);
    return 0;
}

int archive_drain_to_buffer(Archive *archive, uint64_t limit, Buffer *into) {
    return archive_drain(archive, limit, to_buffer, into);
}

int archive_add_header(Archive *archive, const char *name, mode_t mode, uint64_t size) {
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_size(entry, (la_int64_t)size);
    int result = archive_write_header(archive, entry);
    archive_entry_free(entry);
    return result == ARCHIVE_OK ? 0 : archive_failure(archive);
}

static int add_data(Archive *archive, const void *bytes, size_t length) {
    return archive_write_data(archive, bytes, length) == (la_ssize_t)length ? 0 : archive_failure(archive);
}

int archive_add_bytes(Archive *archive, const char *name, const Buffer *content) {
    if (archive_add_header(archive, name, S_IFREG | 0644, content->length) < 0)
        return -1;
    return add_data(archive, buffer_text(content), content->length);
}

int archive_add_file(Archive *archive, const char *name, mode_t mode, int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno("cannot read %s", name);
    if (archive_add_header(archive, name, S_IFREG | mode, (uint64_t)status.st_size) < 0)
        return -1;
    for (ssize_t count; (count = read_some(fd, chunk, sizeof chunk, NO_DEADLINE)) != 0;)
        if (count < 0 || add_data(archive, chunk, (size_t)count) < 0)
            return -1;
    return 0;
}
