/* The commands that run in the guest, and their timeouts. */
#include <signal.h>

#include "base/error.h"
#include "egress/config.h"
#include "sandbox/supervisor/supervisor.h"

/* How long the guest may take to report a command that it was told to kill. */
#define KILL_PATIENCE_MS 20000

struct Execution {
    LIST_ENTRY(Execution) link;
    Supervisor *supervisor;
    Client *client; /* NULL once nobody waits for it */
    uint32_t id;
    bool detached, is_main, timed_out, killed;
    uint64_t refused_before;
    struct event *timer;
    json_t *attested; /* may be NULL */
};

static void send_signal(Execution *execution, uint8_t number) {
    AUTO_BUFFER Buffer body = {0};
    put_u32(&body, execution->id);
    put_u8(&body, number);
    guest_send(execution->supervisor, REQUEST_SIGNAL, &body, NULL);
    if (number == SIGKILL && !execution->killed) {
        execution->killed = true;
        start_timer(execution->timer, KILL_PATIENCE_MS);
    }
}

static void answer(Execution *execution, const Exit *ending) {
    AUTO_BUFFER Buffer body = {0};
    Supervisor *supervisor = execution->supervisor;
    /* Its client hears of the quarantine instead. */
    if (supervisor->quarantine.report && execution->client)
        TAKE(execution->client)->execution = NULL;
    if (execution->is_main && !supervisor->quarantine.report) {
        supervisor->has_exit = true;
        supervisor->exit = *ending;
        if (supervisor->phase == PHASE_RUNNING)
            supervisor->outcome = execution->timed_out ? OUTCOME_TIMED_OUT : OUTCOME_EXITED;
    }
    if (!execution->client)
        return;
    put_u8(&body, execution->timed_out);
    put_exit(&body, ending);
    AUTO_JSON json_t *refusals = network_refusals_since(supervisor, execution->refused_before);
    AUTO_FREE char *text = json_dumps(refusals, JSON_COMPACT);
    put_string(&body, text);
    execution->client->execution = NULL;
    client_answer(TAKE(execution->client), 0, &body, NULL);
}

static void on_timer(int fd, short events, void *context) {
    Execution *execution = context;
    if (execution->killed) {
        /* It may be stuck in the kernel. Whether the guest itself is lost is for the heartbeat to say. */
        answer(execution, &(Exit){.status = 128 + SIGKILL, .signal = SIGKILL});
        return;
    }
    execution->timed_out = true;
    send_signal(execution, SIGKILL);
}

int execution_start(Client *client, Message *request) {
    Supervisor *supervisor = client->supervisor;
    AUTO_COMMAND Command command = {0};
    AUTO_BUFFER Buffer body = {0};
    uint64_t timeout_ms = get_u64(&request->body);
    /* The command's own variables come after these, and so win. */
    strings_add_all(&command.environment, (const char *const *)supervisor->binding.environment.items);
    get_command(&request->body, &command);
    if (client->execution || reader_end(&request->body, "request") < 0 ||
        request->fds.count != (command.detached ? 0 : STREAMS_PER_COMMAND))
        return fail("malformed request");
    if (egress_config_check_texts(supervisor->network.gate.config, &command.arguments) < 0 ||
        egress_config_check_texts(supervisor->network.gate.config, &command.environment) < 0)
        return -1;
    if (supervisor->execution_count >= COMMANDS_AT_ONCE)
        return fail("the sandbox already runs %d commands, which is the limit", COMMANDS_AT_ONCE);
    put_u32(&body, supervisor->next_stream);
    put_command(&body, &command);
    if (body.length > COMMAND_MAX_SIZE)
        return fail("the command and its environment are larger than the limit of %s",
                    format_size(COMMAND_MAX_SIZE).text);

    Execution *execution = allocate(sizeof *execution);
    *execution = (Execution){.supervisor = supervisor,
                             .client = client,
                             .id = supervisor->next_stream,
                             .attested = attest_command(supervisor, &command.arguments),
                             .detached = command.detached,
                             .refused_before = supervisor->network.refused,
                             .is_main = client == supervisor->owner && supervisor->phase == PHASE_RUNNING &&
                                        !supervisor->binding.stays,
                             .timer = watch(supervisor, -1, 0, on_timer, execution)};
    LIST_INSERT_HEAD(&supervisor->executions, execution, link);
    supervisor->execution_count++;
    supervisor->next_stream += STREAMS_PER_COMMAND;
    client->execution = execution;
    if (timeout_ms)
        start_timer(execution->timer, timeout_ms);
    guest_send(supervisor, REQUEST_EXEC, &body, &request->fds);
    log_event(supervisor, "exec",
              json_pack("{sI so}", "command", (json_int_t)execution->id, "arguments",
                        json_texts(&command.arguments)));
    return 0;
}

int execution_signal(Client *client, Message *request) {
    if (client->execution)
        send_signal(client->execution, get_u8(&request->body));
    return 0;
}

int execution_resize(Client *client, Message *request) {
    AUTO_BUFFER Buffer body = {0};
    if (!client->execution)
        return 0;
    put_u32(&body, client->execution->id);
    put_u16(&body, get_u16(&request->body));
    put_u16(&body, get_u16(&request->body));
    guest_send(client->supervisor, REQUEST_RESIZE, &body, NULL);
    return 0;
}

void execution_abandon(Execution *execution) {
    execution->client = NULL;
    send_signal(execution, SIGKILL);
}

static Execution *find_execution(const Supervisor *supervisor, uint32_t id) {
    Execution *execution;
    LIST_FOREACH (execution, &supervisor->executions, link)
        if (execution->id == id)
            return execution;
    fail("it reported on a command that does not run");
    return NULL;
}

int execution_started(Supervisor *supervisor, Reader *report) {
    Execution *execution = find_execution(supervisor, get_u32(report));
    if (!execution || !execution->detached)
        return fail("it reported on a command that does not run");
    answer(execution, &(Exit){0});
    return 0;
}

int execution_exited(Supervisor *supervisor, Reader *report) {
    Exit ending;
    get_exit(report, &ending);
    Execution *execution = find_execution(supervisor, ending.command);
    if (!execution || reader_end(report, "message") < 0)
        return -1;
    json_t *details = json_pack("{sI sb so}", "command", (json_int_t)execution->id, "timed_out",
                                execution->timed_out, "limits_reached", limits_to_json(ending.limits));
    exit_to_json(&ending, details);
    exit_to_json(&ending, execution->attested);
    log_event(supervisor, "exit", details);
    supervisor->limits |= ending.limits;
    /* A command that the sandbox's own time limit cut short timed out just the same. */
    if (supervisor->phase != PHASE_RUNNING && supervisor->outcome == OUTCOME_TIMED_OUT)
        execution->timed_out = true;
    answer(execution, &ending);
    LIST_REMOVE(execution, link);
    supervisor->execution_count--;
    unwatch(&execution->timer);
    free(execution);
    return 0;
}
