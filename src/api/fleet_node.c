#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "api/access.h"
#include "api/fleet.h"
#include "sandbox/control.h"
#include "sandbox/records.h"
#include "trust/attestation.h"

#define ROUND_US 1000000
#define LOCK_COUNT 16

static int open_own(const Service *service) {
    AUTO_FREE char *path = path_join(FLEET_NODES, service->state.node.text);
    int fd = open_folder(service->fleet.fd, path);
    return fd < 0 ? fail_context("in the fleet's folder") : fd;
}

static int write_entry(const Service *service, const char *id, const json_t *record) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_JSON json_t *entry = json_copy((json_t *)record);
    AUTO_FREE char *name = string_format("%s" ENTRY_ENDING, id);
    AUTO_CLOSE int own = open_own(service);
    Digest token = access_secret(service, "access", id);
    json_object_set_new(entry, "access_sha256",
                        json_string(digest_of(token.digits, strlen(token.digits)).digits));
    json_render(entry, false, &text);
    if (own < 0 || replace_file_durably(own, name, text.data, text.length, 0666) < 0)
        return -1;
    AUTO_CLOSE int undelivered = state_area(&service->state, AREA_UNDELIVERED);
    return undelivered < 0 ? -1 : write_file(undelivered, id, "");
}

/* A guest named the artifacts, so no link is followed. */
static int copy_durably(int from, const char *name, int to, const char *new_name) {
    char target[PATH_MAX + 1] = "";
    AUTO_STRINGS Strings children = {0};
    struct stat status;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("cannot look at %s", name);
    if (S_ISLNK(status.st_mode))
        return readlinkat(from, name, target, PATH_MAX) < 0 || symlinkat(target, to, new_name) < 0
                   ? fail_errno("cannot copy %s", name)
                   : 0;
    bool is_folder = S_ISDIR(status.st_mode);
    AUTO_CLOSE int source = open_beneath(from, name, O_RDONLY | O_NONBLOCK, 0);
    AUTO_CLOSE int copy =
        source < 0  ? -1
        : is_folder ? make_folder(to, new_name, 0777)
                    : open_beneath(to, new_name, O_WRONLY | O_CREAT | O_EXCL, status.st_mode & 0777);
    if (copy < 0 || (is_folder ? list_folder(source, &children) : copy_sparse(source, copy)) < 0)
        return -1;
    for (size_t i = 0; i < children.count; i++)
        if (copy_durably(source, children.items[i], copy, children.items[i]) < 0)
            return -1;
    return fsync(copy) < 0 ? fail_errno("cannot save %s", name) : 0;
}

static int deliver(const Service *service, int own, const char *id) {
    AUTO_FREE char *draft = string_format("%s.part", id);
    AUTO_CLOSE int here = state_area(&service->state, AREA_BUNDLES);
    AUTO_CLOSE int there = open_folder(service->fleet.fd, AREA_BUNDLES);
    if (here < 0 || there < 0)
        return -1;
    if (faccessat(there, id, F_OK, 0) < 0) {
        if (remove_tree(own, draft) < 0 || copy_durably(here, id, own, draft) < 0)
            return -1;
        if (renameat(own, draft, there, id) < 0)
            return fail_errno("cannot move it into place");
    }
    return fsync(there) < 0 ? fail_errno("cannot save it") : 0;
}

/* A power cut leaves empty what was written just before it. */
static bool bundle_has(const Service *service, const char *id, const char *name) {
    AUTO_FREE char *path = string_format(AREA_BUNDLES "/%s/%s", id, name);
    struct stat status;
    return fstatat(service->state.fd, path, &status, 0) == 0 ? status.st_size > 0 : errno != ENOENT;
}

bool fleet_counts_as_lost(const Service *service, const char *id) {
    return service->fleet.path && !bundle_has(service, id, ATTESTATION_FILE);
}

static int settle(const Service *service, const char *id) {
    AUTO_FREE char *entry = string_format("%s" ENTRY_ENDING, id);
    AUTO_FREE char *lost = path_join(FLEET_LOST, entry);
    AUTO_FREE char *awaited = path_join(AREA_UNDELIVERED, id);
    AUTO_CLOSE int own = open_own(service);
    bool is_whole = bundle_has(service, id, RESULT_FILE) && !fleet_counts_as_lost(service, id);
    if (own < 0 || (is_whole && deliver(service, own, id) < 0))
        return -1;
    unlinkat(service->state.fd, awaited, 0);
    if (is_whole)
        return remove_tree(own, entry);
    if (renameat(own, entry, service->fleet.fd, lost) < 0 && errno != ENOENT)
        return fail_errno("cannot file it as lost");
    return 0;
}

/* `*written` is the record as its entry was last written, or NULL. */
static int update(const Service *service, const char *id, json_t **written) {
    AUTO_FREE char *path = path_join(AREA_SANDBOXES, id);
    AUTO_JSON json_t *record = records_read_live(&service->state, id);
    /* A supervisor removes its record just before it lets its folder go. */
    if (!record && !bundle_has(service, id, RESULT_FILE) && claim_is_held(&service->state, path))
        return fail("cannot read the record of %s", id);
    if (!record)
        return settle(service, id) < 0 ? fail_context("the bundle of %s is not delivered yet", id) : 0;
    if (!json_equal(record, *written) && write_entry(service, id, record) < 0)
        return -1;
    json_decref(*written);
    *written = TAKE(record);
    return 0;
}

/* One at a time for each sandbox, so that no entry comes back after its delivery. */
static int update_in_turn(const Service *service, const char *id, json_t **written) {
    static pthread_mutex_t locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_t *lock = &locks[strtoul(id + strlen(id) - 1, NULL, 16) % LOCK_COUNT];
    pthread_mutex_lock(lock);
    int result = update(service, id, written);
    pthread_mutex_unlock(lock);
    return result;
}

int fleet_update(const Service *service, const char *id) {
    AUTO_JSON json_t *written = NULL;
    return service->fleet.path ? update_in_turn(service, id, &written) : 0;
}

int fleet_enter(const Service *service, const char *id) {
    return fleet_check_place(service) < 0 ? -1 : fleet_update(service, id);
}

int fleet_check_place(const Service *service) {
    if (!service->fleet.path)
        return 0;
    AUTO_BUFFER Buffer holder = {0};
    AUTO_CLOSE int own = open_own(service);
    if (own < 0 || read_file(own, FLEET_PULSE, &holder, KIB) < 0)
        return fail_context("the node cannot use the fleet's folder");
    return equal(buffer_text(&holder), access_secret(service, "node", service->state.node.text).digits)
               ? 0
               : fail("another node is named %s", service->state.node.text);
}

/* Sandboxes end, and change their state, without the server. `before` has the records as they were last
 * written, and true for a sandbox whose trouble has been told. Returns the same for the next round. */
static json_t *tend(const Service *service, const json_t *before) {
    AUTO_STRINGS Strings ids = {0};
    json_t *now = json_object();
    if (fleet_check_place(service) == 0)
        fleet_ids(service, service->state.node.text, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        const char *id = ids.items[i];
        AUTO_JSON json_t *known = json_incref(json_object_get(before, id));
        int result = update_in_turn(service, id, &known);
        if (result < 0 && !json_is_true(known))
            notify("%s; trying again", failure());
        json_object_set(now, id, result < 0 ? json_true() : known);
    }
    return now;
}

static void *keep_tending(void *service) {
    for (json_t *known = NULL;; usleep(ROUND_US)) {
        AUTO_JSON json_t *before = known;
        known = tend(service, before);
    }
    return NULL;
}

/* Apart, since a large bundle must not make the node look dead. */
static void *keep_beating(void *context) {
    const Service *service = context;
    AUTO_FREE char *path = string_format(FLEET_NODES "/%s/" FLEET_PULSE, service->state.node.text);
    for (bool told = false;; usleep(ROUND_US)) {
        bool fails =
            fleet_check_place(service) < 0 || (utimensat(service->fleet.fd, path, NULL, 0) < 0 &&
                                               fail_errno("cannot touch %s in the fleet's folder", path));
        if (fails && !told)
            notify("%s", failure());
        told = fails;
    }
    return NULL;
}

/* Two nodes of one name would each file the other's sandboxes as lost. */
static int take_name(const Service *service) {
    AUTO_FREE char *path = path_join(FLEET_NODES, service->state.node.text);
    AUTO_CLOSE int own = make_folder(service->fleet.fd, path, 0777);
    AUTO_CLOSE int bundles = make_folder(service->fleet.fd, AREA_BUNDLES, 0777);
    AUTO_CLOSE int lost = make_folder(service->fleet.fd, FLEET_LOST, 0777);
    Digest self = access_secret(service, "node", service->state.node.text);
    if (own < 0 || bundles < 0 || lost < 0)
        return -1;
    if (fleet_is_alive(service, service->state.node.text) && fleet_check_place(service) < 0)
        return -1;
    return replace_file(own, FLEET_PULSE, self.digits, strlen(self.digits), 0666);
}

int fleet_join(Service *service) {
    const char *path = json_get_text(service->settings, "fleet");
    pthread_t thread;
    snprintf(service->state.node.text, sizeof service->state.node.text, "%s",
             json_get_text(service->settings, "node"));
    if (!*service->state.node.text)
        return state_save_node(&service->state);
    /* It is not made: where the mount is missing, bundles would only seem to be safe. */
    service->fleet = (State){.path = string_copy(path), .fd = open_folder(AT_FDCWD, path)};
    if (service->fleet.fd < 0 || check_layout(service->fleet.fd) < 0 || take_name(service) < 0 ||
        state_save_node(&service->state) < 0)
        return fail_context("cannot join the fleet at %s", path);
    AUTO_FREE char *whole = realpath(path, NULL);
    strings_add(&service->host_paths, whole ? whole : path);
    return pthread_create(&thread, NULL, keep_beating, service) ||
                   pthread_create(&thread, NULL, keep_tending, service)
               ? fail("cannot start a thread")
               : 0;
}

/* By its timeout, so that all end side by side. One that is quarantined, or has failed, takes none. */
static void hasten(const Service *service, const json_t *record) {
    AUTO_SANDBOX Sandbox sandbox = {0};
    if (sandbox_connect_to(&service->state, record, &sandbox) < 0)
        return;
    if (equal(json_get_text(record, "state"), "running"))
        sandbox_set_lifetime(&sandbox, 1, false);
    else
        json_decref(sandbox_finish(&sandbox, NULL, true));
}

void fleet_leave(Service *service) {
    for (unsigned round = 0; service->fleet.path; round++, usleep(ROUND_US / 5)) {
        AUTO_STRINGS Strings ids = {0};
        AUTO_JSON json_t *records = records_list(&service->state);
        for (size_t i = 0; i < json_array_size(records); i++)
            if (*json_get_text(json_array_get(records, i), "owner"))
                hasten(service, json_array_get(records, i));
        if (fleet_ids(service, service->state.node.text, &ids) == 0 && !ids.count)
            return;
        if (!round)
            notify("waiting until every bundle is in the fleet's folder");
    }
}
