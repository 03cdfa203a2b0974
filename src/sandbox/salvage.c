#include "sandbox/salvage.h"

#include <errno.h>
#include <limits.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "sandbox/bundle.h"
#include "sandbox/control.h"
#include "sandbox/discreet.h"
#include "sandbox/evidence.h"
#include "sandbox/fresh.h"
#include "trust/steps.h"

/* For a supervisor that is on its way out, or another process that salvages. */
#define LOCK_PATIENCE_MS 2000

static bool has(int folder, const char *name) {
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static int copy_log(int folder, int bundle, const char *name, mode_t mode) {
    struct stat status;
    if (fstatat(folder, name, &status, 0) < 0 || !status.st_size)
        return 0;
    AUTO_CLOSE int log = open_beneath(folder, name, O_RDONLY, 0);
    return copy_whole(log, bundle, name, mode);
}

static int write_remains(const State *state, int folder, const json_t *record, const char *reason,
                         int bundle) {
    const char *id = json_get_text(record, "id");
    AUTO_JSON json_t *report = evidence_read(state, id);
    if (!report && failure_is_shortage())
        return -1;
    AUTO_JSON json_t *result =
        result_new(record, report ? OUTCOME_QUARANTINED : OUTCOME_FAILED, reason, NULL, 0, NULL);
    mode_t mode = report ? 0600 : 0666;
    json_object_set(result, "quarantine", report ? report : json_null());
    if (has(bundle, PATCH_FILE))
        json_array_append_new(json_object_get(result, "warnings"),
                              json_string(PATCH_FILE " was collected, but is neither scanned nor signed"));
    if (*json_get_text(result, "owner"))
        make_discreet(&(Strings){(char **)&state->path, 1}, result);
    bundle_clear_but_patch(bundle);
    return copy_log(folder, bundle, EVENTS_FILE, mode) < 0 || copy_log(folder, bundle, STEPS_FILE, mode) < 0
               ? -1
               : json_save(bundle, RESULT_FILE, result, mode);
}

/* Fails with EWOULDBLOCK while somebody else holds the folder. */
static int write_into(const State *state, int folder, const json_t *record, const char *reason, int bundle) {
    if (bundle < 0 || lock_fd(bundle, LOCK_EX | LOCK_NB) < 0)
        return -1;
    if (!has(bundle, RESULT_FILE))
        return write_remains(state, folder, record, reason, bundle);
    AUTO_JSON json_t *result = json_read_versioned(bundle, RESULT_FILE, RESULT_VERSION);
    if (!result || equal(json_get_text(result, "sandbox"), json_get_text(record, "id")))
        return result ? 0 : -1;
    return fail_because(errno = EEXIST, "the folder has another sandbox's bundle");
}

static void remove_drafts_in(const State *state, const char *area, const char *name) {
    AUTO_FREE char *path = path_join(area, name);
    AUTO_CLOSE int folder = open_folder(state->fd, path);
    remove_stale_drafts(folder);
}

static bool may_work_later(void) {
    return failure_cause() == EWOULDBLOCK || failure_is_shortage();
}

static int make_bundle(const State *state, int folder, const char *id, const char *reason) {
    char named[PATH_MAX] = "";
    AUTO_FREE char *path = NULL;
    AUTO_JSON json_t *record = json_read_versioned(folder, RECORD_FILE, RECORD_VERSION);
    /* One that was never bound has none. A power cut can leave it empty. */
    if (!record && failure_cause())
        return failure_is_final() ? 0 : -1;
    record = record ? record : json_pack("{ss}", "id", id);
    remove_drafts_in(state, AREA_OUTBOX, "");
    remove_drafts_in(state, AREA_APPROVALS, "");
    remove_drafts_in(state, AREA_QUARANTINE, id);
    if (*json_get_text(record, "error"))
        reason = json_get_text(record, "error");
    bool is_named = readlinkat(folder, BUNDLE_LINK, named, sizeof named - 1) > 0;
    const char *wanted = is_named ? named : json_get_text(record, "bundle");
    if (*wanted) {
        AUTO_CLOSE int bundle = open_folder(AT_FDCWD, wanted);
        /* Whatever is in a folder that the sandbox never wrote to has been put there since. */
        bool is_taken = !is_named && has(folder, BUNDLE_UNUSED) && bundle_check_path(wanted) < 0;
        if (!is_taken)
            unlinkat(folder, BUNDLE_UNUSED, 0);
        int result = is_taken ? -1 : write_into(state, folder, record, reason, bundle);
        if (result == 0 || may_work_later())
            return result;
    }
    AUTO_CLOSE int bundle = bundle_open_default(state, id, &path);
    return write_into(state, folder, record, reason, bundle) < 0 && may_work_later() ? -1 : 0;
}

/* The record goes first, so that a folder which is half removed gives no second bundle. */
static int salvage(const State *state, int folder, const char *id, const char *reason) {
    return make_bundle(state, folder, id, reason) < 0 ? -1 : remove_tree(folder, RECORD_FILE);
}

int salvage_leftovers(const State *state, int folder, const char *id) {
    return salvage(state, folder, id, SUPERVISOR_LOST);
}

void salvage_now(const State *state, const char *id, const char *reason) {
    AUTO_CLOSE int area = open_folder(state->fd, AREA_SANDBOXES);
    AUTO_CLOSE int folder = open_folder(area, id);
    for (Deadline deadline = deadline_in(LOCK_PATIENCE_MS);
         flock(folder, LOCK_EX | LOCK_NB) < 0 || salvage(state, folder, id, reason) < 0; usleep(2000))
        if (errno != EWOULDBLOCK || monotonic_ms() > deadline)
            return;
    remove_tree(area, id);
}
