#include "sandbox/files.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "sandbox/file_request.h"
#include "sandbox/provenance.h"
#include "taint/checker.h"

const char *files_home(const json_t *record) {
    return json_is_true(json_object_get(json_object_get(record, "resources"), "root")) ? "/root"
                                                                                       : WORKLOAD_HOME;
}

char *files_resolve(const Sandbox *sandbox, const char *given) {
    bool from_home = equal(given, "~") || starts_with(given, "~/");
    const char *start = from_home ? files_home(sandbox->record) : *given == '/' ? "" : WORKSPACE_PATH;
    AUTO_FREE char *whole = string_format("%s/%s", start, given + from_home);
    AUTO_BUFFER Buffer path = {0};
    if (strlen(whole) >= PATH_MAX)
        return fail("the path is longer than the limit of %d bytes", PATH_MAX), NULL;
    for (char *rest = whole, *name; (name = strsep(&rest, "/"));) {
        if (equal(name, "..") && path.length)
            buffer_truncate(&path, (size_t)(path_name(buffer_text(&path)) - 1 - buffer_text(&path)));
        else if (*name && !equal(name, ".") && !equal(name, ".."))
            buffer_printf(&path, "/%s", name);
    }
    return string_copy(path.length ? buffer_text(&path) : "/");
}

/* The gate has to know a file by one name. */
static int locate(const Sandbox *sandbox, const char *given, char **path) {
    AUTO_FREE char *resolved = *given ? files_resolve(sandbox, given) : (fail("the path is empty"), NULL);
    if (!resolved)
        return EINVAL;
    *path = path_is_within(resolved, WORKSPACE_ALIAS)
                ? string_format(WORKSPACE_PATH "%s", resolved + strlen(WORKSPACE_ALIAS))
                : TAKE(resolved);
    return 0;
}

/* `words` end with NULL. */
static int check_as_command(Sandbox *sandbox, const char *const *words) {
    AUTO_STRINGS Strings arguments = {0};
    strings_add_all(&arguments, words);
    AUTO_JSON json_t *action = command_action("a file operation", &arguments, NULL, NULL);
    return sandbox_check(sandbox, action);
}
#define CHECK_AS_COMMAND(sandbox, ...) check_as_command(sandbox, (const char *const[]){__VA_ARGS__, NULL})

static int admit_look(Sandbox *sandbox, const char *program, const char *given, FileRequest *request) {
    int error = locate(sandbox, given, &request->path);
    return error || path_is_within(request->path, WORKSPACE_PATH)
               ? error
               : CHECK_AS_COMMAND(sandbox, program, request->path);
}

static int check_write(Sandbox *sandbox, const char *path, const char *text, bool partial) {
    AUTO_JSON json_t *action =
        json_pack("{ss ss so so sb}", "kind", "write", "name", partial ? "an edit" : "a write", "path",
                  json_text(path), "text", json_text(text), "partial", partial);
    return sandbox_check(sandbox, action);
}

int files_read(Sandbox *sandbox, const char *path, int into, uint64_t limit) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_READ, "read"};
    int error = admit_look(sandbox, "cat", path, &request);
    error = error ? error : file_request_transfer(sandbox, &request, into, limit);
    return error ? error : sandbox_record_copy(sandbox, into, request.path);
}

static int check_size(const char *path, uint64_t size, uint64_t limit) {
    if (size <= limit)
        return 0;
    fail("cannot write %.500s: it would be larger than the limit of %s", path, format_size(limit).text);
    return EFBIG;
}

static int put(Sandbox *sandbox, char *path, int content) {
    if (content < 0 || lseek(content, 0, SEEK_SET) < 0)
        return fail_errno("cannot read what is to be written");
    return file_request_transfer(sandbox, &(FileRequest){FILES_PUT, "write", path}, content, 0);
}

static int put_text(Sandbox *sandbox, char *path, const Buffer *text) {
    AUTO_CLOSE int content = make_filled_file("content", text);
    return put(sandbox, path, content);
}

int files_upload(Sandbox *sandbox, const char *path, int content) {
    AUTO_FREE char *place = NULL;
    struct stat status;
    if (fstat(content, &status) < 0)
        return fail_errno("cannot read what is to be written");
    int error = locate(sandbox, path, &place);
    error = error ? error : check_size(place, (uint64_t)status.st_size, FILE_SIZE_LIMIT);
    if (error)
        return error;
    /* A copy passes the gate piece by piece, and an empty file has no piece. */
    error =
        status.st_size ? sandbox_admit_copy(sandbox, content, place) : check_write(sandbox, place, "", false);
    return error ? error : put(sandbox, place, content);
}

int files_write(Sandbox *sandbox, const char *path, const char *text) {
    AUTO_FREE char *place = NULL;
    int error = locate(sandbox, path, &place);
    error = error ? error : check_size(place, strlen(text), FILE_TEXT_LIMIT);
    error = error ? error : check_write(sandbox, place, text, false);
    return error ? error : put_text(sandbox, place, &(Buffer){(uint8_t *)text, strlen(text)});
}

/* Returns how often. It stops once the result is over the limit. */
static size_t replace(Reader rest, const char *old, const char *new, Buffer *result) {
    size_t count = 0;
    for (const uint8_t *found; result->length <= FILE_TEXT_LIMIT && rest.left &&
                               (found = memmem(rest.next, rest.left, old, strlen(old)));
         count++) {
        buffer_append(result, rest.next, (size_t)(found - rest.next));
        buffer_append(result, new, strlen(new));
        get_bytes(&rest, (size_t)(found - rest.next) + strlen(old));
    }
    buffer_append(result, rest.next, rest.left);
    return count;
}

/* The content goes no further than this, so it is not recorded. */
static int read_for_edit(Sandbox *sandbox, const FileRequest *request, Buffer *content) {
    AUTO_CLOSE int file = make_memory_file("content");
    int error = file < 0 ? -1 : file_request_transfer(sandbox, request, file, FILE_TEXT_LIMIT);
    return error ? error : read_file(AT_FDCWD, fd_path(file).text, content, FILE_TEXT_LIMIT);
}

int files_edit(Sandbox *sandbox, const char *path, const char *old, const char *new, bool all,
               size_t *count) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_READ, "edit"};
    AUTO_BUFFER Buffer content = {0};
    AUTO_BUFFER Buffer edited = {0};
    if (!*old)
        return fail("the text to replace is empty"), EINVAL;
    int error = locate(sandbox, path, &request.path);
    /* The gate comes first, since it may wait for long, and the file may change meanwhile. */
    error = error ? error : check_write(sandbox, request.path, new, true);
    error = error ? error : read_for_edit(sandbox, &request, &content);
    if (error)
        return error;
    size_t found = replace(reader_of(&content), old, new, &edited);
    if (found == 0 || (found > 1 && !all))
        return fail("the text to replace occurs %zu times in %.500s, so nothing was changed", found,
                    request.path),
               EINVAL;
    error = check_size(request.path, edited.length, FILE_TEXT_LIMIT);
    error = error ? error : put_text(sandbox, request.path, &edited);
    if (!error)
        *count = found;
    return error;
}

static int ask_for_one(Sandbox *sandbox, const FileRequest *request, json_t **details) {
    AUTO_JSON json_t *list = NULL;
    int error = file_request_ask(sandbox, request, &list);
    if (error || json_array_size(list) != 1)
        return error ? error : fail("the guest sent a malformed answer");
    *details = json_incref(json_array_get(list, 0));
    return 0;
}

int files_stat(Sandbox *sandbox, const char *path, json_t **details) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_DESCRIBE, "look at"};
    int error = admit_look(sandbox, "stat", path, &request);
    return error ? error : ask_for_one(sandbox, &request, details);
}

int files_list(Sandbox *sandbox, const char *path, uint32_t depth, json_t **details) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_WALK, "list"};
    int error = admit_look(sandbox, "ls", path, &request);
    put_u32(&request.rest, depth);
    return error ? error : file_request_ask(sandbox, &request, details);
}

int files_make_folder(Sandbox *sandbox, const char *path, json_t **details) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_MAKE_FOLDERS, "make the folder"};
    int error = locate(sandbox, path, &request.path);
    error = error ? error : CHECK_AS_COMMAND(sandbox, "mkdir", "-p", request.path);
    return error ? error : ask_for_one(sandbox, &request, details);
}

int files_move(Sandbox *sandbox, const char *source, const char *target, json_t **details) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_MOVE, "move"};
    AUTO_FREE char *place = NULL;
    int error = locate(sandbox, source, &request.path);
    error = error ? error : locate(sandbox, target, &place);
    error = error ? error : CHECK_AS_COMMAND(sandbox, "mv", request.path, place);
    put_string(&request.rest, place);
    return error ? error : ask_for_one(sandbox, &request, details);
}

int files_remove(Sandbox *sandbox, const char *path) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_REMOVE, "remove"};
    int error = locate(sandbox, path, &request.path);
    if (!error && equal(request.path, "/"))
        return fail("will not remove /"), EINVAL;
    error = error ? error : CHECK_AS_COMMAND(sandbox, "rm", "-rf", request.path);
    return error ? error : file_request_ask(sandbox, &request, NULL);
}

static int admit_watch(Sandbox *sandbox, const char *path, bool recursive, const char *name,
                       FileRequest *request) {
    put_u8(&request->rest, recursive);
    put_string(&request->rest, name);
    return admit_look(sandbox, "ls", path, request);
}

int files_watch(Sandbox *sandbox, const char *path, bool recursive, Worker *watch) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_OBSERVE, "watch"};
    int error = admit_watch(sandbox, path, recursive, "", &request);
    return error ? error : file_request_observe(sandbox, &request, watch);
}

int files_add_watcher(Sandbox *sandbox, const char *path, bool recursive, const char *name) {
    AUTO_FILE_REQUEST FileRequest request = {FILES_OBSERVE, "watch"};
    int error = admit_watch(sandbox, path, recursive, name, &request);
    return error ? error : file_request_ask(sandbox, &request, NULL);
}

static int ask_watcher(Sandbox *sandbox, FilesRecord type, const char *name, json_t **details) {
    if (!text_is_hex(name, WATCHER_NAME_LENGTH))
        return fail("the watcher %.64s was not found", name), ESRCH;
    return file_request_ask(sandbox, &(FileRequest){type, "use the watcher", (char *)name}, details);
}

int files_take_changes(Sandbox *sandbox, const char *name, json_t **details) {
    return ask_watcher(sandbox, FILES_TAKE_CHANGES, name, details);
}

int files_end_watcher(Sandbox *sandbox, const char *name) {
    return ask_watcher(sandbox, FILES_END_WATCHER, name, NULL);
}
