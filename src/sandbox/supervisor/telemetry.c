/* What the guest's guard reports, on its way into the log. The guest keeps to a budget, but is not trusted
 * to. */
#include <sys/wait.h>

#include "base/error.h"
#include "sandbox/supervisor/supervisor.h"

/* For each kind of event, so that a flood of one hides no other. */
#define LOGGED_BYTES_LIMIT (16 * MIB)
#define SUMMARY_DELAY_MS 5000

static const char *const types[GUARD_KINDS] = {"process_start", "process_exit", "file_write", "file_delete",
                                               "file_rename",   "connect",      "datagram",   "guard"};

static json_t *text_at(const Strings *texts, size_t index) {
    return json_text(index < texts->count ? texts->items[index] : NULL);
}

static json_t *details_of(const GuardEvent *event, const Strings *texts) {
    int status = (int)event->number;
    switch (event->kind) {
    case GUARD_EXEC:
    case GUARD_PROCESS:
        return json_pack("{so}", "arguments", json_texts(texts));
    case GUARD_EXIT:
        return json_pack("{si so}", "status",
                         WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), "signal",
                         WIFSIGNALED(status) ? json_integer(WTERMSIG(status)) : json_null());
    case GUARD_RENAME:
        return json_pack("{so so}", "path", text_at(texts, 0), "to", text_at(texts, 1));
    case GUARD_CONNECT:
    case GUARD_DATAGRAM:
        return json_pack("{so si}", "host", text_at(texts, 0), "port", (uint16_t)event->number);
    case GUARD_RULE:
        return json_pack("{ss ss so so}", "rule", guard_rule_name(event->rule), "action",
                         guard_action_names[event->action], "call", json_text(event->call), "target",
                         text_at(texts, 0));
    default:
        return json_pack("{so}", "path", text_at(texts, 0));
    }
}

static json_t *event_to_json(const GuardEvent *event) {
    AUTO_STRINGS Strings texts = {0};
    for (size_t at = 0; at < event->texts.left; at += strlen(texts.items[texts.count - 1]) + 1)
        strings_add(&texts, (const char *)event->texts.next + at);
    json_t *object =
        json_pack("{ss sI sI sI so}", "source", "guest", "pid", (json_int_t)event->pid, "parent",
                  (json_int_t)event->parent, "user", (json_int_t)event->user, "name", json_text(event->name));
    if (event->time_ms)
        json_object_set_new(object, "guest_time", json_string(format_time(event->time_ms).text));
    if (event->cut)
        json_object_set_new(object, "cut", json_true());
    json_object_update_new(object, details_of(event, &texts));
    return object;
}

void telemetry_summarise(Supervisor *supervisor) {
    Telemetry *telemetry = &supervisor->telemetry;
    json_t *skipped = json_object();
    for (GuardKind kind = 0; kind < GUARD_BUDGETED; kind++)
        if (telemetry->skipped[kind])
            json_object_set_new(skipped, types[kind], json_integer((json_int_t)telemetry->skipped[kind]));
    if (json_object_size(skipped) || telemetry->lost)
        log_event(supervisor, "summary",
                  json_pack("{ss sO sI}", "source", "guest", "skipped", skipped, "lost",
                            (json_int_t)telemetry->lost));
    json_decref(skipped);
    memset(telemetry->skipped, 0, sizeof telemetry->skipped);
    telemetry->lost = 0;
    unwatch(&telemetry->summary_due);
}

static void on_summary_due(int fd, short events, void *supervisor) {
    telemetry_summarise(supervisor);
}

static void count(Supervisor *supervisor, uint64_t *counter, uint32_t number) {
    Telemetry *telemetry = &supervisor->telemetry;
    *counter += number;
    telemetry->unlogged += number;
    if (!telemetry->summary_due)
        start_timer(telemetry->summary_due = watch(supervisor, -1, 0, on_summary_due, supervisor),
                    SUMMARY_DELAY_MS);
}

static void take_event(Supervisor *supervisor, const GuardEvent *event) {
    Telemetry *telemetry = &supervisor->telemetry;
    if (event->kind == GUARD_RULE && event->action == ACTION_QUARANTINE)
        quarantine_trap(supervisor, event_to_json(event));
    else if (event->kind == GUARD_PROCESS)
        quarantine_add_process(supervisor, event_to_json(event));
    else if (event->kind == GUARD_SKIPPED || event->kind == GUARD_LOST)
        count(supervisor, event->kind == GUARD_LOST ? &telemetry->lost : &telemetry->skipped[event->parent],
              event->number);
    else if (telemetry->logged_bytes[event->kind] > LOGGED_BYTES_LIMIT)
        count(supervisor, &telemetry->skipped[event->kind], 1);
    else
        telemetry->logged_bytes[event->kind] +=
            log_event(supervisor, types[event->kind], event_to_json(event));
    telemetry->refusals += event->kind == GUARD_RULE && event->action == ACTION_REFUSE;
}

int telemetry_take(Supervisor *supervisor, Reader *report) {
    while (report->left && supervisor->phase > PHASE_BINDING && supervisor->channel.name) {
        GuardEvent event;
        get_guard_event(report, &event);
        if (report->failed)
            return reader_end(report, "event");
        take_event(supervisor, &event);
    }
    return 0;
}
