/* GET and POST /files. A file is whole on the server's disk before it goes on, since the taint gate has to
 * see all of it first. */
#include "api/e2b_files.h"

#include <errno.h>
#include <strings.h>
#include <sys/mman.h>
#include <zlib.h>

#include "api/multipart.h"

#define METADATA_PREFIX "x-metadata-"
#define GZIP_WINDOW (16 + MAX_WBITS)

int e2b_files_enter(Call *call) {
    return access_check_user(call) < 0 ? -1 : call_connect(call);
}

int e2b_files_outcome(Call *call, int result) {
    static const struct {
        int error;
        Problem problem;
    } problems[] = {{ENOENT, PROBLEM_NOT_FOUND},  {ESRCH, PROBLEM_NOT_FOUND}, {EEXIST, PROBLEM_EXISTS},
                    {EACCES, PROBLEM_FORBIDDEN},  {EPERM, PROBLEM_FORBIDDEN}, {EROFS, PROBLEM_FORBIDDEN},
                    {EFBIG, PROBLEM_TOO_LARGE},   {E2BIG, PROBLEM_TOO_LARGE}, {ENOSPC, PROBLEM_NO_SPACE},
                    {EUSERS, PROBLEM_QUOTA},      {ENOBUFS, PROBLEM_QUOTA},   {EIO, PROBLEM_INTERNAL},
                    {ENOTEMPTY, PROBLEM_CONFLICT}};
    if (result == 0)
        return 0;
    if (result < 0) {
        Failure reason = failure_copy();
        bool runs = call->sandbox.hold || call->sandbox.quarantine || sandbox_ping(&call->sandbox) == 0;
        return runs ? fail_again(&reason)
                    : reject(call, PROBLEM_GONE, "the sandbox %s was not found: %s",
                             sandbox_id(&call->sandbox), reason.text);
    }
    for (size_t i = 0; i < COUNT_OF(problems); i++)
        if (problems[i].error == result)
            return blame(call, problems[i].problem);
    return blame(call, PROBLEM_INVALID);
}

static int download(Call *call) {
    AUTO_CLOSE int content = e2b_files_enter(call) < 0 ? -1 : make_unnamed_file(call->service->state.fd, 0);
    const char *path = json_get_text(call->query, "path");
    if (content < 0 ||
        e2b_files_outcome(call, files_read(&call->sandbox, path, content, FILE_SIZE_LIMIT)) < 0)
        return -1;
    return reply_file(call, "application/octet-stream", content);
}

static int store(Call *call, int file, Reader bytes) {
    return write_all(file, bytes.next, bytes.left) == 0
               ? 0
               : reject(call, PROBLEM_NO_SPACE, "the server cannot store the file: %s", failure());
}

/* Returns zlib's status, or Z_ERRNO with a failure recorded. One stream may follow another. */
static int inflate_piece(Call *call, z_stream *stream, int status, int file, uint64_t *size) {
    uint8_t chunk[64 * KIB];
    do {
        if (status == Z_STREAM_END)
            inflateReset(stream);
        stream->next_out = chunk;
        stream->avail_out = sizeof chunk;
        status = inflate(stream, Z_NO_FLUSH);
        size_t length = sizeof chunk - stream->avail_out;
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return reject(call, PROBLEM_INVALID, "the body is not valid gzip"), Z_ERRNO;
        if ((*size += length) > FILE_SIZE_LIMIT)
            return reject(call, PROBLEM_TOO_LARGE, "unpacked, the body is larger than the limit of %s",
                          format_size(FILE_SIZE_LIMIT).text),
                   Z_ERRNO;
        if (store(call, file, (Reader){chunk, length}) < 0)
            return Z_ERRNO;
    } while (stream->avail_in || (status == Z_OK && !stream->avail_out));
    return status;
}

static int unpack(Call *call, int packed) {
    uint8_t piece[64 * KIB];
    z_stream stream = {0};
    uint64_t size = 0;
    AUTO_CLOSE int file = make_unnamed_file(call->service->state.fd, 0);
    if (file < 0 || inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        return file < 0 ? -1 : fail("cannot start to unpack the body");
    int status = Z_OK;
    for (ssize_t count;
         status != Z_ERRNO && (count = read_some(packed, piece, sizeof piece, NO_DEADLINE)) > 0;) {
        stream.next_in = piece;
        stream.avail_in = (unsigned)count;
        status = inflate_piece(call, &stream, status, file, &size);
    }
    inflateEnd(&stream);
    if (status == Z_STREAM_END)
        return take_fd(&file);
    return status == Z_ERRNO ? -1 : reject(call, PROBLEM_INVALID, "the body's gzip is cut short");
}

static int receive_body(Call *call) {
    const char *encoding = head_get(call->head, "content-encoding");
    bool packed = strcasecmp(encoding, "gzip") == 0;
    if (*encoding && !packed && strcasecmp(encoding, "identity") != 0)
        return reject(call, PROBLEM_UNSUPPORTED, "Cordon takes no Content-Encoding but gzip");
    AUTO_CLOSE int body = call_spool(call, FILE_SIZE_LIMIT);
    return body >= 0 && packed ? unpack(call, body) : take_fd(&body);
}

static int write_one(Call *call, const char *given, int content, json_t *written) {
    if (e2b_files_outcome(call, files_upload(&call->sandbox, given, content)) < 0)
        return -1;
    AUTO_FREE char *path = files_resolve(&call->sandbox, given);
    return json_array_append_new(written, json_pack("{so so ss}", "path", json_text(path), "name",
                                                    json_text(path_name(path)), "type", "file"));
}

static bool is_file_part(const FormPart *part) {
    return part->name && equal(part->name, "file");
}

/* Before any is written. The query's path, which may be signed, overrides a file's name. */
static int check_form(Call *call, const Form *form, const char *path) {
    size_t files = 0;
    for (size_t i = 0; i < form->count; i++) {
        const FormPart *part = &form->parts[i];
        files += is_file_part(part);
        if (is_file_part(part) && !*path && !(part->filename && *part->filename))
            return reject(call, PROBLEM_INVALID, "a file has no name, and the query has no path");
    }
    if (files == 0)
        return reject(call, PROBLEM_INVALID, "the form has no part named \"file\"");
    return files > 1 && *path ? reject(call, PROBLEM_INVALID, "with a path in the query, send only one file")
                              : 0;
}

static int write_parts(Call *call, Reader body, const char *path, json_t *written) {
    AUTO_FORM Form form = {0};
    if (form_parse(head_get(call->head, "content-type"), body, &form) < 0)
        return fail_context("the form is malformed"), blame(call, PROBLEM_INVALID);
    if (check_form(call, &form, path) < 0)
        return -1;
    for (size_t i = 0; i < form.count; i++) {
        const FormPart *part = &form.parts[i];
        if (!is_file_part(part))
            continue;
        AUTO_CLOSE int content = make_unnamed_file(call->service->state.fd, 0);
        if (content < 0 || store(call, content, part->content) < 0 ||
            write_one(call, *path ? path : part->filename, content, written) < 0)
            return -1;
    }
    return 0;
}

static int write_form(Call *call, int body, const char *path, json_t *written) {
    struct stat status;
    if (fstat(body, &status) < 0 || status.st_size == 0)
        return reject(call, PROBLEM_INVALID, "the form is empty");
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, body, 0);
    if (bytes == MAP_FAILED)
        return fail_errno("cannot read the body");
    int result = write_parts(call, (Reader){bytes, (size_t)status.st_size}, path, written);
    munmap(bytes, (size_t)status.st_size);
    return result;
}

static bool has_type(const Call *call, const char *type) {
    return strncasecmp(head_get(call->head, "content-type"), type, strlen(type)) == 0;
}

static int upload(Call *call) {
    AUTO_JSON json_t *written = json_array();
    const char *path = json_get_text(call->query, "path");
    bool is_form = has_type(call, "multipart/form-data");
    for (size_t i = 0; i < call->head->names.count; i++)
        if (strncasecmp(call->head->names.items[i], METADATA_PREFIX, strlen(METADATA_PREFIX)) == 0)
            return reject(call, PROBLEM_UNSUPPORTED, "Cordon does not support metadata on files");
    if (json_object_get(call->query, "signature") && !*path)
        return reject(call, PROBLEM_FORBIDDEN,
                      "a signed URL writes only the path that was signed, and this has none");
    if (!is_form && !has_type(call, "application/octet-stream"))
        return reject(call, PROBLEM_INVALID, "send multipart/form-data or application/octet-stream");
    AUTO_CLOSE int body = e2b_files_enter(call) < 0 ? -1 : receive_body(call);
    if (body < 0 ||
        (is_form ? write_form(call, body, path, written) : write_one(call, path, body, written)) < 0)
        return -1;
    return reply_json(call, 200, TAKE(written));
}

const Route file_routes[] = {
    {"GET", "/files", DEMAND_INSIDE, download},
    {"POST", "/files", DEMAND_INSIDE, upload},
    {0},
};
