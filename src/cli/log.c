/* cordon log: a sandbox's events, as a story. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/story.h"
#include "sandbox/bundle.h"
#include "sandbox/records.h"

#define LINE_MAX_LENGTH (4 * MIB)

/* `*live` gets the path of the sandbox's folder, if it still runs. */
static int open_log(const State *state, const char *reference, char **live) {
    static const char *const areas[] = {AREA_SANDBOXES, AREA_BUNDLES, AREA_QUARANTINE};
    AUTO_JSON json_t *record = records_find(state, reference);
    const char *id = record ? json_get_text(record, "id") : reference;
    for (size_t i = 0; i < COUNT_OF(areas) && text_is_hex(id, CLAIM_NAME_LENGTH); i++) {
        AUTO_FREE char *path = string_format("%s/%s/" EVENTS_FILE, areas[i], id);
        int fd = openat(state->fd, path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && i == 0)
            *live = path_join(AREA_SANDBOXES, id);
        if (fd >= 0)
            return fd;
    }
    AUTO_FREE char *in_bundle = path_join(reference, EVENTS_FILE);
    int fd = open(in_bundle, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail("%s is neither a sandbox nor a bundle's folder; `cordon ls` lists the sandboxes",
                         reference)
                  : fd;
}

/* A bundle may be anybody's, so even JSON is written anew. */
static int print_lines(Buffer *input, bool json, size_t *number) {
    size_t start = 0;
    for (const uint8_t *end; (end = memchr(buffer_text(input) + start, '\n', input->length - start));
         start = (size_t)(end + 1 - input->data)) {
        AUTO_BUFFER Buffer line = {0};
        AUTO_JSON json_t *event =
            json_loadb(buffer_text(input) + start, (size_t)(end - input->data) - start, 0, NULL);
        ++*number;
        if (!json_is_object(event))
            return fail("line %zu of the log is damaged", *number);
        if (json)
            json_render(event, false, &line);
        else
            story_tell(event, &line);
        fputs(buffer_text(&line), stdout);
    }
    buffer_move(input, start, NULL);
    return input->length > LINE_MAX_LENGTH ? fail("a line of the log is too long") : 0;
}

static int show_log(int count, char **arguments) {
    static const struct option options[] = {
        {"follow", no_argument, NULL, 'f'}, {"json", no_argument, NULL, 'j'}, HELP_OPTION, {0}};
    AUTO_STATE State state = {0};
    AUTO_BUFFER Buffer input = {0};
    AUTO_FREE char *live = NULL;
    bool follow = false, json = false;
    size_t number = 0;
    int option;
    while ((option = next_option(count, arguments, "f", options)) > 0)
        *(option == 'f' ? &follow : &json) = true;
    if (option < 0 || expect_words(count, arguments, 1, 1, "the sandbox's id") < 0 || state_open(&state) < 0)
        return -1;
    AUTO_CLOSE int log = open_log(&state, arguments[optind], &live);
    if (log < 0)
        return -1;
    for (bool more = true; more && fflush(stdout) == 0; usleep(more ? 100000 : 0)) {
        uint8_t chunk[64 * KIB];
        ssize_t length;
        more = follow && live && claim_is_held(&state, live);
        while ((length = read_some(log, chunk, sizeof chunk, NO_DEADLINE)) > 0)
            if (buffer_append(&input, chunk, (size_t)length), print_lines(&input, json, &number) < 0)
                return -1;
        if (length < 0)
            return fail_context("cannot read the log");
    }
    return 0;
}

const Verb verb_log = {
    "log", show_log, "Tell what happened in a sandbox",
    "ID|BUNDLE [-f] [--json]\n\n  -f      go on until the sandbox ends\n  --json  one event a line"};
