#include "sandbox/events.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "sandbox/bundle.h"
#include "sandbox/control.h"
#include "sandbox/records.h"
#include "trust/steps.h"

#define LINE_MAX_LENGTH (4 * MIB)

/* A bundle has that file only if there are any. The evidence of a quarantine never has. */
static int open_steps(int at, const char *folder) {
    AUTO_FREE char *path = path_join(folder, STEPS_FILE);
    int fd = openat(at, path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fd : errno == ENOENT ? make_memory_file("no steps") : fail_errno("cannot read %s", path);
}

/* `*live` gets the path of the sandbox's folder, if it still runs. */
static int open_log(const State *state, const char *reference, bool steps, char **live) {
    static const char *const areas[] = {AREA_SANDBOXES, AREA_BUNDLES, AREA_QUARANTINE};
    AUTO_JSON json_t *record = records_find(state, reference);
    const char *id = record ? json_get_text(record, "id") : reference;
    for (size_t i = 0; i < COUNT_OF(areas) - steps && id_is_valid(id); i++) {
        AUTO_FREE char *folder = path_join(areas[i], id);
        AUTO_FREE char *path = path_join(folder, EVENTS_FILE);
        AUTO_CLOSE int fd = openat(state->fd, path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && i == 0)
            *live = string_copy(folder);
        if (fd >= 0)
            return steps ? open_steps(state->fd, folder) : take_fd(&fd);
    }
    AUTO_FREE char *in_bundle = path_join(reference, EVENTS_FILE);
    AUTO_CLOSE int fd = open(in_bundle, O_RDONLY | O_CLOEXEC);
    return fd < 0  ? fail("%s is neither a sandbox nor a bundle's folder; `cordon ls` lists the sandboxes",
                          reference)
           : steps ? open_steps(AT_FDCWD, reference)
                   : take_fd(&fd);
}

static int take_lines(Buffer *input, size_t *number, TakeEvent *take, void *context) {
    size_t start = 0;
    for (const uint8_t *end; (end = memchr(buffer_text(input) + start, '\n', input->length - start));
         start = (size_t)(end + 1 - input->data)) {
        AUTO_JSON json_t *event =
            json_loadb(buffer_text(input) + start, (size_t)(end - input->data) - start, 0, NULL);
        ++*number;
        if (!json_is_object(event))
            return fail("line %zu of the log is damaged", *number);
        if (json_get_number(event, "version") > EVENTS_VERSION)
            return fail_because(CAUSE_NEWER_FORMAT,
                                "the log has format version %lld, which needs a newer Cordon",
                                json_get_number(event, "version"));
        if (take(context, event) < 0)
            return -1;
    }
    buffer_move(input, start, NULL);
    return input->length > LINE_MAX_LENGTH ? fail("a line of the log is too long") : 0;
}

/* An envelope holds only as the very bytes that were signed, and those are all printable. */
static int print_envelopes(Buffer *input) {
    for (size_t i = 0; i < input->length; i++)
        if (input->data[i] != '\n' && (input->data[i] < ' ' || input->data[i] > '~'))
            return fail(STEPS_FILE " is damaged");
    fputs(buffer_text(input), stdout);
    buffer_truncate(input, 0);
    return 0;
}

/* Without `take`, it is the steps that are read. */
int events_follow(const State *state, const char *reference, int (*await)(void *context), TakeEvent *take,
                  void *context) {
    AUTO_BUFFER Buffer input = {0};
    AUTO_FREE char *live = NULL;
    size_t number = 0;
    AUTO_CLOSE int log = open_log(state, reference, !take, &live);
    if (log < 0)
        return -1;
    for (bool more = true; more;) {
        uint8_t chunk[64 * KIB];
        ssize_t length;
        more = await && live && claim_is_held(state, live);
        while ((length = read_some(log, chunk, sizeof chunk, NO_DEADLINE)) > 0)
            if (buffer_append(&input, chunk, (size_t)length),
                (take ? take_lines(&input, &number, take, context) : print_envelopes(&input)) < 0)
                return -1;
        if (length < 0)
            return fail_context("cannot read the log");
        if (more && await(context) < 0)
            return -1;
    }
    return 0;
}

static int await_on_stdout(void *context) {
    if (fflush(stdout) != 0)
        return fail_errno("cannot write to stdout");
    usleep(100000);
    return 0;
}

int events_read(const State *state, const char *reference, bool follow, TakeEvent *take, void *context) {
    return events_follow(state, reference, follow ? await_on_stdout : NULL, take, context);
}

int events_print_steps(const State *state, const char *reference, bool follow) {
    return events_read(state, reference, follow, NULL, NULL);
}
