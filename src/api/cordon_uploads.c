/* The routes for workspaces, and the store behind them. */
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "api/archives.h"
#include "api/fleet.h"
#include "api/routes.h"
#include "api/uploads.h"

#define UPLOADS_PER_CALLER 8
#define UPLOAD_LIFETIME_MS 3600000
#define UNPACK_PATIENCE_MS 300000
#define SWEEP_INTERVAL_S 60
#define UPLOAD_FILE "upload.json"
#define UPLOAD_VERSION 1
#define TREE "tree"

static json_t *read_record(const State *state, const char *id) {
    AUTO_FREE char *path = string_format(AREA_UPLOADS "/%s/" UPLOAD_FILE, id);
    return id_is_valid(id) ? json_read_versioned(state->fd, path, UPLOAD_VERSION) : NULL;
}

/* One that is unfinished has no such time yet. */
static bool is_usable(const json_t *record) {
    return strcmp(json_get_text(record, "expires"), format_now().text) > 0;
}

static bool is_callers(const Call *call, const json_t *record) {
    return equal(json_get_text(record, "owner"), caller_name(&call->caller));
}

/* The record goes first, so that half a tree is never used. */
static int discard(int area, int folder, const char *id) {
    return remove_tree(folder, UPLOAD_FILE) < 0 ? -1 : remove_tree(area, id);
}

static void sweep(const State *state) {
    AUTO_STRINGS Strings ids = {0};
    AUTO_CLOSE int area = open_folder(state->fd, AREA_UPLOADS);
    if (area < 0 || list_folder(area, &ids) < 0)
        return;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_CLOSE int folder = open_beneath(area, ids.items[i], O_RDONLY | O_DIRECTORY, 0);
        if (!id_is_valid(ids.items[i]) || flock(folder, LOCK_EX | LOCK_NB) < 0)
            continue;
        AUTO_JSON json_t *record = read_record(state, ids.items[i]);
        if (record ? !is_usable(record) : failure_is_final())
            discard(area, folder, ids.items[i]);
    }
}

static void *keep_sweeping(void *context) {
    for (Service *service = context; !service->draining; sleep(SWEEP_INTERVAL_S))
        sweep(&service->state);
    return NULL;
}

int uploads_start_sweeping(Service *service) {
    pthread_t thread;
    return pthread_create(&thread, NULL, keep_sweeping, service) || pthread_detach(thread)
               ? fail("cannot start a thread")
               : 0;
}

void upload_close(Upload *upload) {
    if (upload->record)
        close_fd(&upload->folder);
    json_decref(TAKE(upload->record));
    free(TAKE(upload->tree));
    free(TAKE(upload->name));
}

static int open_locked(Call *call, const char *id, int lock, Upload *upload) {
    const State *state = &call->service->state;
    if (fleet_check_node(call, id_node(id).text) < 0)
        return -1;
    AUTO_FREE char *path = path_join(AREA_UPLOADS, id);
    AUTO_JSON json_t *record = read_record(state, id);
    AUTO_CLOSE int folder = is_callers(call, record) && is_usable(record) ? open_folder(state->fd, path) : -1;
    if (folder < 0 || lock_fd(folder, lock) < 0 || faccessat(folder, UPLOAD_FILE, F_OK, 0) < 0)
        return reject(call, PROBLEM_NOT_FOUND, "the workspace %.64s was not found, or has expired", id);
    *upload = (Upload){TAKE(record), take_fd(&folder), string_format("%s/%s/" TREE, state->path, path),
                       string_format("upload:%s", id)};
    return 0;
}

int upload_open(Call *call, const char *id, Upload *upload) {
    return open_locked(call, id, LOCK_SH, upload);
}

/* With `all`, also those that are under way. */
static json_t *list_own(const Call *call, bool all) {
    AUTO_STRINGS Strings ids = {0};
    AUTO_CLOSE int area = state_area(&call->service->state, AREA_UPLOADS);
    json_t *own = area < 0 || list_folder(area, &ids) < 0 ? NULL : json_array();
    for (size_t i = 0; own && i < ids.count; i++) {
        AUTO_JSON json_t *record = read_record(&call->service->state, ids.items[i]);
        if (is_callers(call, record) && (all || is_usable(record)))
            json_insert_sorted(own, "expires", TAKE(record));
    }
    return own;
}

/* It counts before a byte is stored, so many at once take no more of the disk. */
static int reserve(Call *call, Claim *claim, json_t *record) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    AUTO_JSON json_t *own = list_own(call, true);
    int result =
        json_array_size(own) >= UPLOADS_PER_CALLER
            ? reject(call, PROBLEM_QUOTA,
                     "this token has %d workspaces, which is the limit; delete one first", UPLOADS_PER_CALLER)
        : !own || claim_new(&call->service->state, AREA_UPLOADS, claim) < 0
            ? -1
            : json_save(claim->fd, UPLOAD_FILE, record, 0600);
    pthread_mutex_unlock(&lock);
    return result;
}

static int unpack(Call *call, int folder, json_t *record) {
    AUTO_WORKER Worker worker = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int archive = call_spool(call, UPLOAD_MAX_SIZE);
    AUTO_CLOSE int tree = archive < 0 ? -1 : make_folder(folder, TREE, 0755);
    if (tree < 0 || worker_start(&worker, ARCHIVES_WORKER, ARCHIVES_UNPACK, NULL, FDS(archive, tree)) < 0)
        return -1;
    if (worker_finish(&worker, &reply, deadline_in(UNPACK_PATIENCE_MS)) < 0)
        return fail_context("cannot unpack the workspace"), blame(call, PROBLEM_INVALID);
    json_object_set_new(record, "size", json_integer((json_int_t)get_u64(&reply.body)));
    json_object_set_new(record, "entries", json_integer(get_u32(&reply.body)));
    return reader_end(&reply.body, "reply from the worker");
}

static int add(Call *call) {
    AUTO_CLAIM Claim claim = {0};
    AUTO_JSON json_t *record =
        json_pack("{si ss}", "version", UPLOAD_VERSION, "owner", caller_name(&call->caller));
    sweep(&call->service->state);
    if (reserve(call, &claim, record) < 0 || unpack(call, claim.fd, record) < 0)
        return -1;
    json_object_update_new(record, json_pack("{ss ss}", "id", claim.name, "expires",
                                             format_time(realtime_ms() + UPLOAD_LIFETIME_MS).text));
    if (json_save(claim.fd, UPLOAD_FILE, record, 0600) < 0)
        return -1;
    close_fd(&claim.fd);
    close_fd(&claim.area);
    *claim.name = 0;
    return reply_json(call, 201, TAKE(record));
}

static int list(Call *call) {
    return reply_json(call, 200, list_own(call, false));
}

static int delete_one(Call *call) {
    AUTO_UPLOAD Upload upload = {0};
    const char *id = call->parts.items[0];
    AUTO_CLOSE int area = state_area(&call->service->state, AREA_UPLOADS);
    return area < 0 || open_locked(call, id, LOCK_EX, &upload) < 0 || discard(area, upload.folder, id) < 0
               ? -1
               : reply_empty(call);
}

const Route upload_routes[] = {
    {"POST", "/cordon/v1/workspaces", DEMAND_TENANT, add},
    {"GET", "/cordon/v1/workspaces", DEMAND_TENANT, list},
    {"DELETE", "/cordon/v1/workspaces/*", DEMAND_TENANT, delete_one},
    {0},
};
