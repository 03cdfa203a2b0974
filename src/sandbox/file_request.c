#include "sandbox/file_request.h"

#include <errno.h>

#include "base/error.h"
#include "base/text.h"
#include "sandbox/control.h"

void file_request_free(FileRequest *request) {
    free(request->path);
    buffer_free(&request->rest);
}

static int explain(const FileRequest *request, int error, uint64_t limit) {
    if (error == EINVAL && (request->type == FILES_READ || request->type == FILES_PUT))
        fail("it is not a regular file");
    else if (error == EFBIG && limit)
        fail("it is larger than the limit of %s", format_size(limit).text);
    else if (error == E2BIG)
        fail("the answer is over the limit of %d entries or %s", DETAILS_LIMIT,
             format_size(DETAILS_SIZE_LIMIT).text);
    else if (error == EUSERS)
        fail("the sandbox has %d watchers, which is the limit", WATCHERS_AT_ONCE);
    else if (error == ESRCH)
        fail("it was not found");
    else if (error == ENOBUFS)
        fail("changes came faster than they were taken, and some are lost");
    else if (error == EXDEV)
        fail("mv could not move it to the other filesystem");
    else
        fail("%s", strerror(error));
    fail_context("cannot %s %.500s", request->verb, request->path);
    return error;
}

/* A trap leaves the stream silent until the sandbox ends, so only the supervisor can tell why it broke off.
 */
static int conclude(Sandbox *sandbox, const FileRequest *request, int result, Message *reply,
                    uint64_t limit) {
    int error = result < 0 ? -1 : (int)get_u32(&reply->body);
    if (!error)
        return 0;
    Failure reason = failure_copy();
    if (sandbox_ping(sandbox) < 0)
        return -1;
    return error > 0
               ? explain(request, error, limit)
               : fail_because(reason.cause,
                              "cannot %s %.500s: %s. The sandbox may be at its limit of processes or memory.",
                              request->verb, request->path, reason.text);
}

static int open_service(Sandbox *sandbox) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    put_u8(&body, RIGHTS_AGENT);
    return sandbox_open_journal(sandbox) < 0 || sandbox_ask(sandbox, CONTROL_FILES, &body, NULL, &reply) < 0
               ? -1
               : message_take_fd(&reply, 0);
}

static void put_request(Buffer *body, const FileRequest *request) {
    put_string(body, request->path);
    put_blob(body, request->rest.data, request->rest.length);
}

/* Returns whether the request changes files, or -1. */
static int begin_change(Sandbox *sandbox, const FileRequest *request) {
    AUTO_STRINGS Strings words = {0};
    AUTO_BUFFER Buffer body = {0};
    Reader rest = reader_of(&request->rest);
    const char *word = request->type == FILES_PUT            ? "write"
                       : request->type == FILES_MAKE_FOLDERS ? "mkdir"
                       : request->type == FILES_MOVE         ? "move"
                       : request->type == FILES_REMOVE       ? "remove"
                                                             : NULL;
    if (!word)
        return 0;
    STRINGS_ADD(&words, AGENT_FILES_NAME, word, request->path,
                request->type == FILES_MOVE ? get_string(&rest) : NULL);
    put_strings(&body, &words);
    return sandbox_ask(sandbox, CONTROL_BEGIN_CHANGE, &body, NULL, NULL) < 0 ? -1 : 1;
}

/* Returns `error`, once the step is signed. */
static int end_change(Sandbox *sandbox, int error) {
    AUTO_BUFFER Buffer body = {0};
    Failure reason = failure_copy();
    put_u8(&body, error < 0 ? CHANGE_BROKE_OFF : error ? CHANGE_REFUSED : CHANGE_DONE);
    if (sandbox_ask(sandbox, CONTROL_END_CHANGE, &body, NULL, NULL) < 0)
        return -1;
    fail_again(&reason);
    return error;
}

int file_request_transfer(Sandbox *sandbox, const FileRequest *request, int file, uint64_t limit) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int service = open_service(sandbox);
    int changes = service < 0 ? -1 : begin_change(sandbox, request);
    if (changes < 0)
        return -1;
    put_u8(&body, (uint8_t)request->type);
    put_request(&body, request);
    put_u64(&body, limit);
    int result = worker_run(WORKSPACE_WORKER, WORKSPACE_OPERATE, &body, FDS(service, file), &reply);
    int error = conclude(sandbox, request, result, &reply, limit);
    return changes ? end_change(sandbox, error) : error;
}

/* Of all the details, only these two are text of the guest's choosing. */
static void put_names(Buffer *text, const json_t *details) {
    const char *path = json_get_text(details, "path"), *target = json_get_text(details, "target");
    if (*path || *target)
        buffer_printf(text, "%s%s%s\n", path, *target ? " -> " : "", target);
}

static int record_names(Sandbox *sandbox, const Buffer *text) {
    return text->length ? journal_add_text(sandbox->journal, (Origin){false, "output", "a listing of files"},
                                           reader_of(text))
                        : 0;
}

int file_request_ask(Sandbox *sandbox, const FileRequest *request, json_t **list) {
    AUTO_BUFFER Buffer names = {0};
    AUTO_CLOSE int output = make_memory_file("details");
    int error = output < 0 ? -1 : file_request_transfer(sandbox, request, output, 0);
    if (error || !list)
        return error;
    AUTO_JSON json_t *found = json_from_file(output, "the details of files");
    for (size_t i = 0; i < json_array_size(found); i++)
        put_names(&names, json_array_get(found, i));
    if (!found || record_names(sandbox, &names) < 0)
        return -1;
    *list = TAKE(found);
    return 0;
}

static int await_change(Sandbox *sandbox, const FileRequest *request, Worker *watch, json_t **details) {
    AUTO_MESSAGE Message reply = {0};
    AUTO_BUFFER Buffer names = {0};
    int error = conclude(sandbox, request, worker_finish(watch, &reply, NO_DEADLINE), &reply, 0);
    if (error || !details)
        return error;
    AUTO_JSON json_t *change = get_json(&reply.body);
    put_names(&names, change);
    if (record_names(sandbox, &names) < 0)
        return -1;
    *details = TAKE(change);
    return 0;
}

int file_request_observe(Sandbox *sandbox, const FileRequest *request, Worker *watch) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_CLOSE int service = open_service(sandbox);
    put_request(&body, request);
    if (service < 0 || worker_start(watch, WORKSPACE_WORKER, WORKSPACE_OBSERVE, &body, FDS(service)) < 0)
        return -1;
    return await_change(sandbox, request, watch, NULL);
}

int files_next_change(Sandbox *sandbox, Worker *watch, json_t **details) {
    return await_change(sandbox, &(FileRequest){FILES_OBSERVE, "go on watching", "the folder"}, watch,
                        details);
}
