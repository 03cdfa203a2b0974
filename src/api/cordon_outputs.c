/* What a sandbox gives back: its changes, its events, its result and its bundle. */
#include "api/archives.h"
#include "api/fleet.h"
#include "api/routes.h"
#include "sandbox/discreet.h"
#include "sandbox/events.h"

#define PIECE_SIZE (64 * KIB)
#define FOLLOW_INTERVAL_MS 100

static int check_ended(Call *call) {
    return call->result ? 0
                        : reject(call, PROBLEM_CONFLICT,
                                 "the sandbox has not ended; POST /cordon/v1/sandboxes/%s/finish ends it, "
                                 "and makes its bundle",
                                 call->parts.items[0]);
}

static int open_bundle(Call *call) {
    AUTO_FREE char *path = path_join(AREA_BUNDLES, call->parts.items[0]);
    return check_ended(call) < 0 ? -1 : open_folder(call->home->fd, path);
}

static int send_from_bundle(Call *call, const char *name, const char *type) {
    struct stat status;
    AUTO_CLOSE int folder = open_bundle(call);
    if (folder < 0)
        return -1;
    AUTO_CLOSE int fd = open_beneath(folder, name, O_RDONLY | O_NONBLOCK, 0);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return reject(call, PROBLEM_NOT_FOUND, "the bundle has no file %.200s", name);
    return reply_file(call, type, fd);
}

static int bundle_file(Call *call) {
    return send_from_bundle(call, call->parts.items[1], "application/octet-stream");
}

static int bundle_archive(Call *call) {
    AUTO_WORKER Worker worker = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int folder = open_bundle(call);
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    uint8_t piece[PIECE_SIZE];
    if (folder < 0 || make_pipe(&ours, &theirs) < 0 ||
        worker_start(&worker, ARCHIVES_WORKER, ARCHIVES_PACK, NULL, FDS(folder, theirs)) < 0 ||
        reply_begin(call, 200, "application/x-tar") < 0)
        return -1;
    close_fd(&theirs);
    for (ssize_t count; (count = read_some(ours, piece, sizeof piece, NO_DEADLINE)) != 0;)
        if (count < 0 || reply_piece(call, (Reader){piece, (size_t)count}) < 0)
            return -1;
    return worker_finish(&worker, &reply, NO_DEADLINE);
}

/* Whoever has the result can count on the bundle, whatever becomes of this node. */
static int result(Call *call) {
    if (check_ended(call) < 0)
        return -1;
    if (call->home == &call->service->state && *json_get_text(call->result, "owner") &&
        fleet_update(call->service, call->parts.items[0]) < 0)
        return blame(call, PROBLEM_BUSY);
    return reply_discreetly(call, TAKE(call->result));
}

/* Unlike E2B's kill, it keeps a sandbox whose changes cannot be collected. */
static int finish(Call *call) {
    const char *id = call->parts.items[0];
    if (access_find(call, id) < 0)
        return -1;
    if (call->result ||
        (call_connect(call) == 0 && (call->result = sandbox_finish(&call->sandbox, NULL, false))))
        return result(call);
    /* It may have ended meanwhile, for another client or by its own timeout. */
    Failure reason = failure_copy();
    return access_find(call, id) == 0 && call->result ? result(call) : call->entry ? -1 : fail_again(&reason);
}

static void say_left_out(Call *call, json_int_t count) {
    AUTO_FREE char *text = string_format("%lld", count);
    reply_header(call, "Cordon-Left-Out", text);
}

static int diff(Call *call) {
    AUTO_COLLECTION Collection collection = {0};
    if (call->result) {
        /* What it did collect is not to be taken for a patch like any other. */
        if (json_is_object(json_object_get(call->result, "quarantine"))) {
            call->sandbox.quarantine = json_incref(json_object_get(call->result, "quarantine"));
            return -1;
        }
        say_left_out(call, json_get_number(json_object_get(call->result, "patch"), "left_out_count"));
        return send_from_bundle(call, PATCH_FILE, "text/x-diff");
    }
    AUTO_CLOSE int patch = make_unnamed_file(call->service->state.fd, 0);
    if (patch < 0 || call_diff(call, patch, &collection) < 0)
        return -1;
    say_left_out(call, collection.left_out_count);
    return reply_file(call, "text/x-diff", patch);
}

typedef struct EventStream {
    Call *call;
    uint64_t to_skip;
    Buffer lines;
} EventStream;

static int send_lines(EventStream *stream) {
    Call *call = stream->call;
    int sent = !call->status && reply_begin(call, 200, "application/x-ndjson") < 0
                   ? -1
                   : reply_piece(call, reader_of(&stream->lines));
    buffer_truncate(&stream->lines, 0);
    return sent;
}

static int take_event(void *context, const json_t *event) {
    EventStream *stream = context;
    if (stream->to_skip) {
        stream->to_skip--;
        return 0;
    }
    AUTO_JSON json_t *shown = make_discreet(&stream->call->service->host_paths, json_deep_copy(event));
    json_render(shown, false, &stream->lines);
    return stream->lines.length < PIECE_SIZE ? 0 : send_lines(stream);
}

/* A server that stops cuts the stream off, so that the client does not take that for the sandbox's end. */
static int await_events(void *context) {
    EventStream *stream = context;
    struct pollfd drain = {stream->call->service->drain, POLLIN};
    int ready =
        send_lines(stream) < 0 ? -1 : call_wait(stream->call, &drain, 1, deadline_in(FOLLOW_INTERVAL_MS));
    return ready > 0 ? fail("the server is stopping") : ready;
}

static int events(Call *call) {
    EventStream stream = {call};
    const char *skip = json_get_text(call->query, "skip"), *follow = json_get_text(call->query, "follow");
    if (*skip && parse_count(skip, &stream.to_skip) < 0)
        return reject(call, PROBLEM_INVALID, "skip must be a number of events");
    if (*follow && !equal(follow, "true") && !equal(follow, "false"))
        return reject(call, PROBLEM_INVALID, "follow must be true or false");
    int sent = events_follow(call->home, call->parts.items[0], equal(follow, "true") ? await_events : NULL,
                             take_event, &stream) < 0
                   ? -1
                   : send_lines(&stream);
    buffer_free(&stream.lines);
    return sent;
}

const Route output_routes[] = {
    {"GET", "/cordon/v1/sandboxes/*/diff", DEMAND_READER, diff},
    {"GET", "/cordon/v1/sandboxes/*/events", DEMAND_READER, events},
    {"POST", "/cordon/v1/sandboxes/*/finish", DEMAND_TENANT, finish},
    {"GET", "/cordon/v1/sandboxes/*/result", DEMAND_READER, result},
    {"GET", "/cordon/v1/sandboxes/*/bundle", DEMAND_READER, bundle_archive},
    {"GET", "/cordon/v1/sandboxes/*/bundle/*", DEMAND_READER, bundle_file},
    {0},
};
