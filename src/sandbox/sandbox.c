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
#include "sandbox/salvage.h"
#include "taint/hold.h"

#define DECISION_POLL_MS 250
#define ADOPTION_PATIENCE_MS 10000

const char *sandbox_id(const Sandbox *sandbox) {
    return json_get_text(sandbox->record, "id");
}

int sandbox_connect_to(const State *state, const json_t *record, Sandbox *sandbox) {
    AUTO_FREE char *path = path_join(AREA_SANDBOXES, json_get_text(record, "id"));
    AUTO_CLOSE int folder = open_folder(state->fd, path);
    int socket = folder < 0 ? -1 : socket_connect(folder, CONTROL_SOCKET, SOCK_SEQPACKET);
    if (socket < 0)
        return failure_is_shortage()
                   ? fail_context("cannot reach the sandbox %s", json_get_text(record, "id"))
                   : fail("the sandbox %s has just ended", json_get_text(record, "id"));
    *sandbox = (Sandbox){.record = json_deep_copy(record),
                         .socket = socket,
                         .waits = json_is_true(json_object_get(record, "wait"))};
    return 0;
}

int sandbox_connect(const State *state, const char *reference, Sandbox *sandbox) {
    AUTO_JSON json_t *record = records_find(state, reference);
    return record ? sandbox_connect_to(state, record, sandbox) : -1;
}

int sandbox_connect_again(const State *state, const Sandbox *sandbox, Sandbox *other) {
    int result = sandbox_connect_to(state, sandbox->record, other);
    other->waits = sandbox->waits;
    return result;
}

void sandbox_close(Sandbox *sandbox) {
    if (sandbox->record)
        close_fd(&sandbox->socket);
    json_decref(TAKE(sandbox->record));
    json_decref(TAKE(sandbox->quarantine));
    json_decref(TAKE(sandbox->hold));
    if (sandbox->journal)
        close_fd(&sandbox->journal->fd);
    free(TAKE(sandbox->journal));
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
    json_decref(TAKE(sandbox->hold));
    if (supervisor_await(sandbox->socket, reply) == 0)
        return 0;
    if (reply->type == CONTROL_HELD && (sandbox->hold = get_json(&reply->body)))
        return fail("%s", json_get_text(sandbox->hold, "advice"));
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

/* Each try is judged anew, so a grant counts only if it fits what would happen at that moment. The wait ends
 * with the request: when that expires, or other findings call for another. */
static int ask_gate(Sandbox *sandbox, uint32_t type, const Buffer *body, const Fds *fds, Message *reply) {
    AUTO_FREE char *awaited = NULL;
    while (sandbox_ask(sandbox, type, body, fds, reply) < 0) {
        const char *request = json_get_text(sandbox->hold, "request");
        if (!sandbox->waits || !equal(json_get_text(sandbox->hold, "state"), "pending") ||
            (awaited && !equal(awaited, request)))
            return -1;
        if (!awaited) {
            AUTO_STRINGS Strings lines = {0};
            hold_explain(sandbox->hold, &lines);
            for (size_t i = 0; i + 1 < lines.count; i++)
                notify("%s", lines.items[i]);
            notify("waiting for an approver to run `cordon approval grant %s`", request);
            awaited = string_copy(request);
        }
        wait_for(sandbox->socket, POLLIN, deadline_in(DECISION_POLL_MS));
    }
    return 0;
}

static int take_journal(Sandbox *sandbox, Message *reply) {
    uint64_t limit = get_u64(&reply->body);
    sandbox->commands = get_u32(&reply->body);
    if (!sandbox->journal) {
        sandbox->journal = allocate(sizeof *sandbox->journal);
        *sandbox->journal = (Journal){message_take_fd(reply, 0), limit};
    }
    return reader_end(&reply->body, "reply from the supervisor");
}

int sandbox_open_journal(Sandbox *sandbox) {
    AUTO_MESSAGE Message reply = {0};
    if (sandbox->journal)
        return 0;
    return sandbox_ask(sandbox, CONTROL_JOURNAL, NULL, NULL, &reply) < 0 ? -1 : take_journal(sandbox, &reply);
}

int sandbox_check(Sandbox *sandbox, const json_t *action) {
    AUTO_CLOSE int file = json_to_file("action", action);
    return file < 0 ? -1 : ask_gate(sandbox, CONTROL_CHECK, NULL, FDS(file), NULL);
}

int sandbox_start(Sandbox *sandbox, const Command *command, CommandTerms terms,
                  int streams[STREAMS_PER_COMMAND]) {
    AUTO_BUFFER Buffer body = {0};
    /* These two only see to the closing of their descriptors. */
    AUTO_MESSAGE Message theirs = {0};
    AUTO_MESSAGE Message ours = {0};
    AUTO_MESSAGE Message reply = {0};
    put_u64(&body, terms.timeout_ms);
    put_u8(&body, terms.trusted);
    put_command(&body, command);
    for (size_t i = 0; i < STREAMS_PER_COMMAND && !command->detached; ours.fds.count = theirs.fds.count = ++i)
        if ((i == STREAM_STDIN ? make_pipe(&theirs.fds.items[i], &ours.fds.items[i])
                               : make_pipe(&ours.fds.items[i], &theirs.fds.items[i])) < 0)
            return -1;
    if (terms.without_input && !command->detached)
        close_fd(&ours.fds.items[STREAM_STDIN]);
    Fds sent = theirs.fds;
    if (terms.notes && !command->detached) {
        int *kept = sent.items + sent.count;
        kept[KEPT_NOTES] = *terms.notes;
        kept[KEPT_STDOUT] = ours.fds.items[STREAM_STDOUT];
        kept[KEPT_STDERR] = ours.fds.items[STREAM_STDERR];
        kept[KEPT_STDIN] = ours.fds.items[STREAM_STDIN];
        sent.count += terms.without_input ? KEPT_STDIN : KEPT_COUNT;
    }
    if (ask_gate(sandbox, CONTROL_EXEC, &body, &sent, &reply) < 0 || take_journal(sandbox, &reply) < 0)
        return -1;
    for (size_t i = 0; i < ours.fds.count; i++)
        streams[i] = message_take_fd(&ours, i);
    return 0;
}

int sandbox_adopt(Sandbox *sandbox, int *notes, int streams[STREAMS_PER_COMMAND]) {
    AUTO_MESSAGE Message reply = {0};
    if (send_request(sandbox, CONTROL_ADOPT, NULL, NULL) < 0 ||
        wait_for(sandbox->socket, POLLIN, deadline_in(ADOPTION_PATIENCE_MS)) < 0 ||
        await_reply(sandbox, &reply) < 0)
        return -1;
    if (!reply.fds.count)
        return 0;
    if (take_journal(sandbox, &reply) < 0)
        return -1;
    *notes = message_take_fd(&reply, 1 + KEPT_NOTES);
    streams[STREAM_STDIN] = message_take_fd(&reply, 1 + KEPT_STDIN);
    streams[STREAM_STDOUT] = message_take_fd(&reply, 1 + KEPT_STDOUT);
    streams[STREAM_STDERR] = message_take_fd(&reply, 1 + KEPT_STDERR);
    return 1;
}

void sandbox_close_input(Sandbox *sandbox) {
    send_request(sandbox, CONTROL_CLOSE_INPUT, NULL, NULL);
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
    result->has_ended = true;
    result->timed_out = get_u8(&reply.body);
    get_exit(&reply.body, &result->exit);
    result->refusals = json_loads(get_string(&reply.body), 0, NULL);
    return reader_end(&reply.body, "reply from the supervisor");
}

int sandbox_ping(Sandbox *sandbox) {
    return sandbox_ask(sandbox, CONTROL_PING, NULL, NULL, NULL);
}

int sandbox_set_lifetime(Sandbox *sandbox, uint64_t milliseconds, bool only_longer) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    put_u64(&body, milliseconds);
    put_u8(&body, only_longer);
    if (sandbox_ask(sandbox, CONTROL_LIFETIME, &body, NULL, &reply) < 0)
        return -1;
    const char *ends = get_string(&reply.body);
    return json_object_set_new(sandbox->record, "ends", json_text(*ends ? ends : NULL));
}

int sandbox_dial(Sandbox *sandbox, uint16_t port) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    put_u16(&body, port);
    return socket_pair(SOCK_STREAM, &ours, &theirs) < 0 ||
                   sandbox_ask(sandbox, CONTROL_DIAL, &body, FDS(theirs), NULL) < 0
               ? -1
               : take_fd(&ours);
}

int sandbox_quarantine(Sandbox *sandbox, const char *reason) {
    AUTO_BUFFER Buffer body = {0};
    put_string(&body, reason);
    sandbox_ask(sandbox, CONTROL_QUARANTINE, &body, NULL, NULL);
    return sandbox->quarantine ? 0 : -1;
}

static json_t *finish(Sandbox *sandbox, const char *bundle, bool force, const char *given_up) {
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
    put_string(&body, given_up);
    if ((bundle && folder < 0) ||
        sandbox_ask(sandbox, CONTROL_FINISH, &body, bundle ? FDS(folder) : NULL, &reply) < 0)
        return NULL;
    string_set(&sandbox->bundle, get_string(&reply.body));
    buffer_printf(&text, "%s", get_string(&reply.body));
    return json_parse_versioned(&text, "the supervisor's reply", RESULT_VERSION);
}

json_t *sandbox_finish(Sandbox *sandbox, const char *bundle, bool force) {
    return finish(sandbox, bundle, force, NULL);
}

json_t *sandbox_give_up(Sandbox *sandbox) {
    KEEP_FAILURE;
    return finish(sandbox, NULL, true, kept_failure.text);
}

bool sandbox_was_quarantined(const State *state, Sandbox *sandbox) {
    KEEP_FAILURE;
    AUTO_STRINGS Strings environment = {0};
    if (!sandbox->quarantine && (sandbox->quarantine = evidence_read(state, sandbox_id(sandbox)))) {
        alert_environment(&environment);
        outbox_deliver(state, NULL, &environment, &(Delivery){0});
    }
    return sandbox->quarantine;
}

void sandbox_abandon(const State *state, Sandbox *sandbox) {
    KEEP_FAILURE;
    /* A supervisor that still lives takes this as the end, and hangs up once it has written the bundle. */
    shutdown(sandbox->socket, SHUT_WR);
    wait_for(sandbox->socket, POLLRDHUP, deadline_in(30000));
    salvage_now(state, sandbox_id(sandbox), kept_failure.text);
    if (!sandbox->bundle)
        sandbox->bundle = string_format("%s/" AREA_BUNDLES "/%s", state->path, sandbox_id(sandbox));
}
