/* Connections to the supervisor, and the table of what each phase allows. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/socket.h"
#include "sandbox/supervisor/supervisor.h"

#define ANY_PHASE (~0U)
#define CROWDED_LIMIT 4

void client_answer(Client *client, int result, const Buffer *body, const Fds *fds) {
    client->awaiting = 0;
    admit_cancel(client);
    KEEP_FAILURE;
    /* A client that does not read gets no second chance; its end is noticed by the loop. */
    if (message_reply(client->socket, result, body, fds) < 0)
        shutdown(client->socket, SHUT_RDWR);
}

void client_send(Client *client, Control type, const Buffer *body) {
    client->awaiting = 0;
    admit_cancel(client);
    if (message_send(client->socket, type, body, NULL) < 0)
        shutdown(client->socket, SHUT_RDWR);
}

void client_tell_of_quarantine(Client *client) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_FREE char *report = json_dumps(client->supervisor->quarantine.report, JSON_COMPACT);
    put_string(&body, client->supervisor->bundle_path);
    put_string(&body, report);
    client_send(client, CONTROL_QUARANTINED, &body);
}

static int request_ping(Client *client, Message *request) {
    client->ping = guest_ping(client->supervisor);
    return 0;
}

static int request_files(Client *client, Message *request) {
    Supervisor *supervisor = client->supervisor;
    AUTO_BUFFER Buffer reply = {0};
    AUTO_CLOSE int stream = guest_open_files(supervisor, get_u8(&request->body));
    if (stream < 0)
        return -1;
    put_collect_order(&reply, &supervisor->binding.collect);
    put_u64(&reply, supervisor->machine.disk);
    client_answer(client, 0, &reply,
                  FDS(stream, supervisor->workspace, supervisor->scope, supervisor->scan_order));
    return 0;
}

/* A handler that succeeds sees to the reply itself, at once or later. */
static const struct {
    Control type;
    unsigned phases;
    bool answered;
    int (*handle)(Client *client, Message *request);
} requests[] = {
    {CONTROL_BIND, PHASE_FRESH, true, lifecycle_bind},
    {CONTROL_READY, PHASE_FRESH, true, guest_ready},
    {CONTROL_QUARANTINE, PHASE_RUNNING | PHASE_STOPPING | PHASE_COLLECTING, true, quarantine_request},
    {CONTROL_EXEC, PHASE_FRESH | PHASE_RUNNING, true, admit_command},
    {CONTROL_CHECK, PHASE_RUNNING, true, admit_action},
    {CONTROL_JOURNAL, PHASE_RUNNING, true, admit_to_journal},
    {CONTROL_LIFETIME, PHASE_RUNNING, true, lifecycle_request_lifetime},
    {CONTROL_DIAL, PHASE_RUNNING, true, network_request_dial},
    {CONTROL_ADOPT, PHASE_RUNNING, true, admit_adoption},
    {CONTROL_CLOSE_INPUT, ANY_PHASE, false, execution_close_input},
    {CONTROL_SIGNAL, ANY_PHASE, false, execution_signal},
    {CONTROL_RESIZE, ANY_PHASE, false, execution_resize},
    {CONTROL_PING, PHASE_RUNNING | PHASE_STOPPING | PHASE_COLLECTING, true, request_ping},
    {CONTROL_FILES, PHASE_RUNNING, true, request_files},
    {CONTROL_BEGIN_CHANGE, PHASE_RUNNING, true, execution_begin_change},
    {CONTROL_END_CHANGE, PHASE_RUNNING, true, execution_end_change},
    {CONTROL_FINISH, PHASE_RUNNING | PHASE_FAILED | PHASE_QUARANTINING | PHASE_QUARANTINED, true,
     lifecycle_request_finish},
};

static int fail_for_phase(const Supervisor *supervisor) {
    const char *id = supervisor->folder.name;
    if (supervisor->phase == PHASE_FAILED)
        return fail("the sandbox %s has failed, and can only be removed: %s", id, supervisor->error);
    if (supervisor->phase & (PHASE_STOPPING | PHASE_COLLECTING))
        return fail("the sandbox %s is being removed", id);
    return fail("the sandbox %s cannot take that request now", id);
}

static int dispatch(Client *client, Message *request) {
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (requests[i].type != request->type)
            continue;
        /* While the evidence is gathered, the answer waits. */
        if (client->supervisor->quarantine.report && !(requests[i].phases & client->supervisor->phase)) {
            client->awaiting = request->type;
            if (client->supervisor->phase == PHASE_QUARANTINED)
                client_tell_of_quarantine(client);
            return 0;
        }
        if (!(requests[i].phases & client->supervisor->phase) || (requests[i].answered && client->awaiting) ||
            (client->supervisor->phase == PHASE_FRESH && client != client->supervisor->owner))
            return fail_for_phase(client->supervisor);
        if (requests[i].answered)
            client->awaiting = request->type;
        return requests[i].handle(client, request);
    }
    return fail("the sandbox was made by an older Cordon, which does not know this request");
}

static void drop(Client *client) {
    Supervisor *supervisor = client->supervisor;
    bool owner = client == supervisor->owner;
    bool ends_sandbox = owner && (!supervisor->binding.stays || supervisor->phase == PHASE_BINDING);
    admit_cancel(client);
    if (client->execution)
        execution_abandon(client->execution);
    LIST_REMOVE(client, link);
    unwatch(&client->readable);
    /* That one may still be there, to learn from the hang-up that the bundle is written and all is cleared
     * away. */
    if (!ends_sandbox)
        close_fd(&client->socket);
    free(client);
    if (owner)
        supervisor->owner = NULL;
    if (ends_sandbox)
        lifecycle_finish(supervisor, OUTCOME_INTERRUPTED);
    else if (owner && supervisor->binding.is_tied)
        lifecycle_release(supervisor);
}

static int fail_as_crowded(void) {
    return fail_because(EMFILE, "the sandbox's supervisor cannot take another client: %s", strerror(EMFILE));
}

static void on_readable(int fd, short events, void *context) {
    Client *client = context;
    AUTO_MESSAGE Message request = {0};
    bool drew = client->is_crowded && reserve_draw();
    int received = message_receive(fd, &request, deadline_in(0));
    bool is_gone = received < 0 && errno != EMFILE;
    bool is_turned_away =
        client->is_crowded && request.type != CONTROL_FINISH && request.type != CONTROL_QUARANTINE;
    if (drew)
        reserve_return();
    if (!is_gone && is_turned_away)
        client_answer(client, fail_as_crowded(), NULL, NULL);
    if (is_gone || is_turned_away)
        drop(client);
    else if (received < 0 || dispatch(client, &request) < 0)
        client_answer(client, -1, NULL, NULL);
}

Client *clients_add(Supervisor *supervisor, int socket) {
    Client *client = allocate(sizeof *client);
    set_nonblocking(socket);
    *client = (Client){.supervisor = supervisor,
                       .socket = socket,
                       .readable = watch(supervisor, socket, EV_READ | EV_PERSIST, on_readable, client)};
    LIST_INSERT_HEAD(&supervisor->clients, client, link);
    return client;
}

/* Such a client can end the sandbox, and is otherwise told why not. The oldest gives way to it. */
static void accept_with_reserve(Supervisor *supervisor, int listener) {
    bool drew = reserve_draw();
    int socket = socket_accept_own(listener);
    Client *client, *oldest = NULL;
    unsigned crowded = 0;
    if (drew)
        reserve_return();
    if (socket < 0) {
        usleep(ACCEPT_PAUSE_US);
        return;
    }
    LIST_FOREACH (client, &supervisor->clients, link)
        if (client->is_crowded && !client->awaiting) {
            crowded++;
            oldest = client;
        }
    if (crowded >= CROWDED_LIMIT) {
        client_answer(oldest, fail_as_crowded(), NULL, NULL);
        drop(oldest);
    }
    clients_add(supervisor, socket)->is_crowded = true;
}

static void on_connection(int listener, short events, void *supervisor) {
    errno = 0;
    int socket = socket_accept_own(listener);
    if (socket >= 0)
        clients_add(supervisor, socket);
    else if (errno == EMFILE || errno == ENFILE)
        accept_with_reserve(supervisor, listener);
}

int clients_listen(Supervisor *supervisor) {
    int listener = socket_listen(supervisor->folder.fd, CONTROL_SOCKET, SOCK_SEQPACKET);
    if (listener < 0)
        return -1;
    watch(supervisor, listener, EV_READ | EV_PERSIST, on_connection, supervisor);
    return 0;
}
