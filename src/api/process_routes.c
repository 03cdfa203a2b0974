/* E2B's process.Process service: commands and terminals. */
#include <signal.h>
#include <sodium.h>

#include "api/connect.h"
#include "api/process.h"
#include "api/routes.h"
#include "api/wishes.h"
#include "sandbox/files.h"

#define TAG_LIMIT 256
#define KEEP_ALIVE_S 90

static int read_timing(Call *call, Timing *timing) {
    const char *timeout = head_get(call->head, "connect-timeout-ms"),
               *interval = head_get(call->head, "keepalive-ping-interval");
    *timing = (Timing){0};
    if (strlen(timeout) > 10 || (*timeout && parse_count(timeout, &timing->timeout_ms) < 0))
        return reject(call, PROBLEM_INVALID, "Connect-Timeout-Ms must be a number of up to 10 digits");
    if (parse_count(interval, &timing->keep_alive_s) < 0 || !timing->keep_alive_s ||
        timing->keep_alive_s > KEEP_ALIVE_S)
        timing->keep_alive_s = KEEP_ALIVE_S;
    timing->deadline = timing->timeout_ms ? deadline_in((int64_t)timing->timeout_ms) : NO_DEADLINE;
    return 0;
}

static int read_size(Call *call, const json_t *pty, uint16_t *rows, uint16_t *columns) {
    const json_t *size = json_object_get(pty, "size");
    uint64_t down = (uint64_t)json_get_number(size, "rows"), across = (uint64_t)json_get_number(size, "cols");
    if (down > UINT16_MAX || across > UINT16_MAX)
        return reject(call, PROBLEM_INVALID, "a terminal has at most %d rows and columns", UINT16_MAX);
    *rows = (uint16_t)down;
    *columns = (uint16_t)across;
    return 0;
}

static int read_command(Call *call, const json_t *request, Command *command) {
    const json_t *config = json_object_get(request, "process"), *pty = json_object_get(request, "pty");
    const char *folder = json_get_text(config, "cwd"), *name;
    json_t *arguments, *variables, *value;
    size_t index;
    if (json_unpack((json_t *)config, "{ss}", "cmd", &name) < 0 || !*name)
        return reject(call, PROBLEM_INVALID, "the request has no process.cmd");
    strings_add(&command->arguments, name);
    arguments = json_object_get(config, "args");
    variables = json_object_get(config, "envs");
    if ((arguments && !json_is_array(arguments)) || (variables && !json_is_object(variables)))
        return reject(call, PROBLEM_INVALID, "process.args must be a list, and process.envs an object");
    json_array_foreach (arguments, index, value) {
        if (!json_is_string(value))
            return reject(call, PROBLEM_INVALID, "each of process.args must be a string");
        strings_add(&command->arguments, json_string_value(value));
    }
    json_object_foreach (variables, name, value) {
        int admitted = json_is_string(value)
                           ? wishes_admit_variable(&call->service->policy, name, json_string_value(value))
                           : fail("the variable %.64s must be a string", name);
        if (admitted < 0)
            return blame(call, PROBLEM_INVALID);
        if (admitted)
            strings_add_owned(&command->environment, string_format("%s=%s", name, json_string_value(value)));
    }
    command->folder = equal(folder, "~") || starts_with(folder, "~/")
                          ? string_format("%s%s", files_home(call->record), folder + 1)
                          : string_copy(folder);
    command->terminal = json_is_object(pty);
    return read_size(call, pty, &command->rows, &command->columns);
}

/* As in E2B, the request's timeout is the command's too, whether or not anybody still listens. */
static int start(Call *call) {
    AUTO_COMMAND Command command = {0};
    AUTO_AUDIENCE Audience audience = {0};
    AUTO_JSON json_t *request = connect_request(call);
    const char *tag = json_get_text(request, "tag");
    Timing timing;
    if (!request || read_timing(call, &timing) < 0 || access_check_user(call) < 0 ||
        read_command(call, request, &command) < 0)
        return -1;
    if (strlen(tag) > TAG_LIMIT)
        return reject(call, PROBLEM_INVALID, "the tag is longer than the limit of %d bytes", TAG_LIMIT);
    CommandTerms terms = {.timeout_ms = timing.timeout_ms,
                          .without_input =
                              !command.terminal && json_is_false(json_object_get(request, "stdin"))};
    return process_start(call, &command, tag, terms, &audience) < 0
               ? -1
               : process_stream_events(call, &audience, &timing);
}

/* Reads a request that is about one process, and finds that. */
static Process *read_target(Call *call, json_t **request, Timing *timing) {
    return !(*request = connect_request(call)) || read_timing(call, timing) < 0
               ? NULL
               : process_find(call, json_object_get(*request, "process"));
}

static int reattach(Call *call) {
    AUTO_JSON json_t *request = NULL;
    AUTO_AUDIENCE Audience audience = {0};
    Timing timing;
    AUTO_PROCESS Process *process = read_target(call, &request, &timing);
    return !process || audience_join(&audience, process) < 0
               ? -1
               : process_stream_events(call, &audience, &timing);
}

static json_t *describe(const Process *process) {
    const Command *command = &process->command;
    json_t *arguments = json_texts(&command->arguments), *variables = json_object();
    json_array_remove(arguments, 0);
    for (size_t i = 0; i < command->environment.count; i++) {
        const char *variable = command->environment.items[i];
        AUTO_FREE char *name = string_from(variable, strcspn(variable, "="));
        json_object_set_new(variables, name, json_text(variable + strlen(name) + 1));
    }
    return json_pack("{sI ss* s{ss so so ss*}}", "pid", (json_int_t)process->sandbox.commands, "tag",
                     *process->tag ? process->tag : NULL, "config", "cmd", command->arguments.items[0],
                     "args", arguments, "envs", variables, "cwd", *command->folder ? command->folder : NULL);
}

static int list(Call *call) {
    AUTO_JSON json_t *request = connect_request(call);
    json_t *processes = request ? processes_list(call, describe) : NULL;
    return processes ? reply_json(call, 200, json_pack("{so}", "processes", processes)) : -1;
}

static int update(Call *call) {
    AUTO_JSON json_t *request = NULL;
    AUTO_PROCESS Process *process = read_target(call, &request, &(Timing){0});
    const json_t *pty = json_object_get(request, "pty");
    uint16_t rows = 0, columns = 0;
    if (!process || read_size(call, pty, &rows, &columns) < 0)
        return -1;
    if (pty && !process->command.terminal)
        return reject(call, PROBLEM_INVALID, "the process has no terminal");
    if (pty)
        sandbox_resize(&process->sandbox, rows, columns);
    return reply_json(call, 200, json_object());
}

static int send_signal(Call *call) {
    AUTO_JSON json_t *request = NULL;
    AUTO_PROCESS Process *process = read_target(call, &request, &(Timing){0});
    const char *name = json_get_text(request, "signal");
    json_int_t number = equal(name, "SIGNAL_SIGKILL")   ? SIGKILL
                        : equal(name, "SIGNAL_SIGTERM") ? SIGTERM
                                                        : json_get_number(request, "signal");
    if (!process)
        return -1;
    if (number != SIGKILL && number != SIGTERM)
        return reject(call, PROBLEM_INVALID, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
    sandbox_signal(&process->sandbox, (int)number);
    return reply_json(call, 200, json_object());
}

/* `input` is a ProcessInput. */
static int take_input(Call *call, Process *process, const json_t *input, Deadline deadline) {
    AUTO_BUFFER Buffer bytes = {0};
    const char *text = json_string_value(json_object_get(input, process->command.terminal ? "pty" : "stdin"));
    if (!text)
        return reject(call, PROBLEM_INVALID,
                      process->command.terminal
                          ? "the process has a terminal, so its input must be sent as pty"
                          : "the process has no terminal, so its input must be sent as stdin");
    size_t length = strlen(text), decoded;
    while (length && text[length - 1] == '=')
        length--;
    if (sodium_base642bin(buffer_extend(&bytes, length), length, text, length, NULL, &decoded, NULL,
                          strpbrk(text, "-_") ? sodium_base64_VARIANT_URLSAFE_NO_PADDING
                                              : sodium_base64_VARIANT_ORIGINAL_NO_PADDING) < 0)
        return reject(call, PROBLEM_INVALID, "the input is not in base64");
    buffer_truncate(&bytes, decoded);
    return process_feed(call, process, reader_of(&bytes), deadline);
}

static int send_input(Call *call) {
    AUTO_JSON json_t *request = NULL;
    Timing timing;
    AUTO_PROCESS Process *process = read_target(call, &request, &timing);
    return !process || take_input(call, process, json_object_get(request, "input"), timing.deadline) < 0
               ? -1
               : reply_json(call, 200, json_object());
}

/* Between two messages, a client may be silent for as long as its own timeout allows. */
static int await_message(Call *call, const Buffer *pending, Deadline deadline) {
    if (pending->length || call->side->input.length || call->parser.body.length || call->parser.complete ||
        wait_for(call->side->fd, POLLIN, deadline) == 0)
        return 0;
    return reject(call, PROBLEM_TOO_SLOW, "the request's timeout has passed");
}

static int stream_input(Call *call) {
    AUTO_BUFFER Buffer pending = {0};
    AUTO_PROCESS Process *process = NULL;
    Timing timing;
    if (read_timing(call, &timing) < 0)
        return -1;
    for (;;) {
        AUTO_JSON json_t *message = NULL;
        int more = process && await_message(call, &pending, timing.deadline) < 0
                       ? -1
                       : connect_receive(call, &pending, &message);
        if (more <= 0)
            return more < 0 ? -1 : connect_send(call, json_object());
        const json_t *data = json_object_get(message, "data");
        if (access_confirm(call) < 0)
            return -1;
        if (!process)
            process = process_find(call, json_object_get(json_object_get(message, "start"), "process"));
        else if (!data && !json_object_get(message, "keepalive"))
            return reject(call, PROBLEM_INVALID, "after its start, a stream has only data and keepalives");
        if (!process ||
            (data && take_input(call, process, json_object_get(data, "input"), timing.deadline) < 0))
            return -1;
    }
}

static int close_stdin(Call *call) {
    AUTO_JSON json_t *request = NULL;
    AUTO_PROCESS Process *process = read_target(call, &request, &(Timing){0});
    return !process || process_close_input(call, process) < 0 ? -1 : reply_json(call, 200, json_object());
}

const Route process_routes[] = {
    {"POST", "/process.Process/Start", DEMAND_INSIDE, start, STYLE_CONNECT_STREAM},
    {"POST", "/process.Process/Connect", DEMAND_INSIDE, reattach, STYLE_CONNECT_STREAM},
    {"POST", "/process.Process/StreamInput", DEMAND_INSIDE, stream_input, STYLE_CONNECT_STREAM},
    {"POST", "/process.Process/List", DEMAND_INSIDE, list, STYLE_CONNECT},
    {"POST", "/process.Process/Update", DEMAND_INSIDE, update, STYLE_CONNECT},
    {"POST", "/process.Process/SendInput", DEMAND_INSIDE, send_input, STYLE_CONNECT},
    {"POST", "/process.Process/SendSignal", DEMAND_INSIDE, send_signal, STYLE_CONNECT},
    {"POST", "/process.Process/CloseStdin", DEMAND_INSIDE, close_stdin, STYLE_CONNECT},
    {0},
};
