/* The event log. */
#include <sys/sendfile.h>

#include "base/error.h"
#include "sandbox/supervisor/supervisor.h"

size_t log_event(Supervisor *supervisor, const char *type, json_t *details) {
    AUTO_BUFFER Buffer line = {0};
    AUTO_JSON json_t *event = json_pack("{ss ss}", "time", format_now().text, "type", type);
    if (details)
        json_object_update_new(event, details);
    chain_render(&supervisor->chain, event, &line);
    /* A VM has no log until it is bound. After half a line, no later one could be read. */
    if (supervisor->phase != PHASE_FRESH && !supervisor->events_lost &&
        !(supervisor->events_lost = write_all(supervisor->events, line.data, line.length) < 0))
        chain_advance(&supervisor->chain, line.data, line.length);
    return line.length;
}

int copy_whole(int from, int folder, const char *name, mode_t mode) {
    AUTO_CLOSE int to = from < 0 ? -1 : open_beneath(folder, name, O_WRONLY | O_CREAT | O_TRUNC, mode);
    ssize_t count = to < 0 ? -1 : 1;
    for (off_t offset = 0; count > 0;)
        count = sendfile(to, from, &offset, MIB);
    return count < 0 ? fail_errno("cannot write %s", name) : 0;
}

int copy_events(const Supervisor *supervisor, int folder, mode_t mode) {
    return copy_whole(supervisor->events, folder, EVENTS_FILE, mode);
}
