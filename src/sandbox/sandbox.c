#include "sandbox/sandbox.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "base/error.h"
#include "base/socket.h"
#include "sandbox/control.h"
#include "sandbox/evidence.h"
#include "sandbox/fresh.h"
#include "sandbox/records.h"

const char *sandbox_id(const Sandbox *sandbox) {
    return json_get_text(sandbox->record, "id");
}

int sandbox_connect(const State *state, const char *reference, Sandbox *sandbox) {
    AUTO_JSON json_t *record = records_find(state, reference);
    if (!record)
        return -1;
    AUTO_FREE char *path = path_join(AREA_SANDBOXES, json_get_text(record, "id"));
    AUTO_CLOSE int folder = open_folder(state->fd, path);
    int socket = folder < 0 ? -1 : socket_connect(folder, CONTROL_SOCKET, SOCK_SEQPACKET);
    if (socket < 0)
        return fail("the sandbox %s has just ended", reference);
    *sandbox = (Sandbox){.record = TAKE(record), .socket = socket};
    return 0;
}

void sandbox_close(Sandbox *sandbox) {
    if (sandbox->record)
        close_fd(&sandbox->socket);
    json_decref(TAKE(sandbox->record));
    json_decref(TAKE(sandbox->quarantine));
    string_set(&sandbox->bundle, NULL);
}

/* A supervisor that has ended may have left the reason, so that is for the next receive to find. */
static int send_request(Sandbox *sandbox, uint32_t type, const Buffer *body, const Fds *fds) {
    return message_send(sandbox->socket, type, body, fds) < 0 && errno != EPIPE && errno != ECONNRESET ? -1
                                                                                                       : 0;
}

static int await_reply(Sandbox *sandbox, Message *given) {
    AUTO_MESSAGE Message own = {0};
    Message *reply = given ? given : &own;
    if (supervisor_await(sandbox->socket, reply) == 0)
        return 0;
    if (reply->type != CONTROL_QUARANTINED)
        return -1;
    const char *bundle = get_string(&reply->body);
    if (*bundle)
        string_set(&sandbox->bundle, bundle);
    json_decref(sandbox->quarantine);
    sandbox->quarantine = json_loads(get_string(&reply->body), 0, NULL);
    return fail("the sandbox %s was quarantined; see `cordon quarantine show %s`", sandbox_id(sandbox),
                sandbox_id(sandbox));
}

int sandbox_ask(Sandbox *sandbox, uint32_t type, const Buffer *body, const Fds *fds, Message *reply) {
    return send_request(sandbox, type, body, fds) < 0 ? -1 : await_reply(sandbox, reply);
}

int sandbox_start(Sandbox *sandbox, const Command *command, uint64_t timeout_ms,
                  int streams[STREAMS_PER_COMMAND]) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message theirs = {0};
    put_u64(&body, timeout_ms);
    put_command(&body, command);
    for (size_t i = 0; i < STREAMS_PER_COMMAND && !command->detached; i++, theirs.fds.count++)
        if ((i == STREAM_STDIN ? make_pipe(&theirs.fds.items[i], &streams[i])
                               : make_pipe(&streams[i], &theirs.fds.items[i])) < 0)
            return -1;
    return send_request(sandbox, CONTROL_EXEC, &body, &theirs.fds);
}

void sandbox_signal(Sandbox *sandbox, int number) {
    AUTO_BUFFER Buffer body = {0};
    put_u8(&body, (uint8_t)number);
    send_request(sandbox, CONTROL_SIGNAL, &body, NULL);
}

void sandbox_resize(Sandbox *sandbox, uint16_t rows, uint16_t columns) {
    AUTO_BUFFER Buffer body = {0};
    put_u16(&body, rows);
    put_u16(&body, columns);
    send_request(sandbox, CONTROL_RESIZE, &body, NULL);
}

void command_result_free(CommandResult *result) {
    json_decref(TAKE(result->refusals));
}

int sandbox_wait(Sandbox *sandbox, CommandResult *result) {
    AUTO_MESSAGE Message reply = {0};
    if (await_reply(sandbox, &reply) < 0)
        return -1;
    result->timed_out = get_u8(&reply.body);
    get_exit(&reply.body, &result->exit);
    result->refusals = json_loads(get_string(&reply.body), 0, NULL);
    return reader_end(&reply.body, "reply from the supervisor");
}

int sandbox_ping(Sandbox *sandbox) {
    return sandbox_ask(sandbox, CONTROL_PING, NULL, NULL, NULL);
}

int sandbox_quarantine(Sandbox *sandbox, const char *reason) {
    AUTO_BUFFER Buffer body = {0};
    put_string(&body, reason);
    sandbox_ask(sandbox, CONTROL_QUARANTINE, &body, NULL, NULL);
    return sandbox->quarantine ? 0 : -1;
}

json_t *sandbox_finish(Sandbox *sandbox, const char *bundle, bool force) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_BUFFER Buffer text = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_FREE char *path = NULL;
    AUTO_FREE char *absolute = bundle ? realpath(bundle, NULL) : NULL;
    /* The supervisor holds the folder that was named when the sandbox was made. */
    if (absolute && equal(absolute, json_get_text(sandbox->record, "bundle")))
        bundle = NULL;
    AUTO_CLOSE int folder = bundle ? bundle_open(bundle, &path) : -1;
    put_u8(&body, force);
    put_string(&body, path);
    if ((bundle && folder < 0) ||
        sandbox_ask(sandbox, CONTROL_FINISH, &body, bundle ? FDS(folder) : NULL, &reply) < 0)
        return NULL;
    string_set(&sandbox->bundle, get_string(&reply.body));
    buffer_printf(&text, "%s", get_string(&reply.body));
    return json_parse_versioned(&text, "the supervisor's reply", RESULT_VERSION);
}

bool sandbox_was_quarantined(const State *state, Sandbox *sandbox) {
    AUTO_FREE char *reason = string_copy(failure());
    AUTO_STRINGS Strings environment = {0};
    if (!sandbox->quarantine && (sandbox->quarantine = evidence_find(state, sandbox_id(sandbox)))) {
        alert_environment(&environment);
        outbox_deliver(state, NULL, &environment, &(Delivery){0});
    }
    fail("%s", reason);
    return sandbox->quarantine;
}

void sandbox_abandon(const State *state, Sandbox *sandbox) {
    AUTO_FREE char *reason = string_copy(failure());
    /* A supervisor that still lives takes this as the end, and hangs up once it has written the bundle. */
    shutdown(sandbox->socket, SHUT_WR);
    wait_for(sandbox->socket, POLLRDHUP, deadline_in(30000));
    AUTO_CLOSE int folder = sandbox->bundle
                                ? open_folder(AT_FDCWD, sandbox->bundle)
                                : bundle_open_default(state, sandbox_id(sandbox), &sandbox->bundle);
    if (folder >= 0 && faccessat(folder, RESULT_FILE, F_OK, 0) < 0) {
        AUTO_JSON json_t *result =
            result_new(sandbox->record, sandbox->quarantine ? OUTCOME_QUARANTINED : OUTCOME_FAILED, reason,
                       NULL, 0, NULL);
        json_object_set(result, "quarantine", sandbox->quarantine ? sandbox->quarantine : json_null());
        bundle_clear(folder);
        json_save(folder, RESULT_FILE, result, 0666);
    }
    fail("%s", reason);
}
