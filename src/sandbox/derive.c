#include "sandbox/derive.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "image/image.h"
#include "sandbox/control.h"
#include "workspace/locks.h"

#define BUILDS_LOCK "builds.lock"

void derived_free(Derived *derived) {
    sandbox_close(&derived->sandbox);
    command_result_free(&derived->ending);
    json_decref(TAKE(derived->hold));
    json_decref(TAKE(derived->result));
}

/* An array of objects: path and sha256. */
static json_t *find_locks(const Derivation *derivation) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_STRINGS Strings pairs = {0};
    if (!derivation->spec.workspace)
        return json_array();
    AUTO_CLOSE int workspace = open_folder(AT_FDCWD, derivation->spec.workspace);
    put_strings(&body, &derivation->locks);
    if (workspace < 0 || worker_run(WORKSPACE_WORKER, WORKSPACE_LOCKS, &body, FDS(workspace), &reply) < 0)
        return fail_context("cannot read the lock files"), NULL;
    get_strings(&reply.body, &pairs);
    json_t *locks = json_array();
    for (size_t i = 0; i + 1 < pairs.count; i += 2)
        json_insert_sorted(
            locks, "path",
            json_pack("{so so}", "path", json_path(pairs.items[i]), "sha256", json_text(pairs.items[i + 1])));
    return locks;
}

/* For the manifest. The variables count for the key, but are not shown. */
static json_t *describe(const Derivation *derivation, const Image *base) {
    AUTO_STRINGS Strings variables = {0};
    json_t *locks = find_locks(derivation);
    if (!locks)
        return NULL;
    json_t *setup = json_pack("{ss so sb sb so}", "base", base->id, "command", json_path(derivation->command),
                              "root", derivation->spec.policy->root != 0, "workspace",
                              derivation->spec.workspace != NULL, "locks", locks);
    sandbox_environment(derivation->spec.policy, &variables);
    AUTO_JSON json_t *all = json_pack("[Oo]", setup, json_texts(&variables));
    AUTO_FREE char *text = json_dumps(all, JSON_COMPACT | JSON_SORT_KEYS);
    json_object_set_new(setup, "key", json_string(digest_of(text, strlen(text)).digits));
    /* Not in the key, which must match wherever the image is imported. */
    AUTO_FREE char *place = derivation->spec.workspace ? realpath(derivation->spec.workspace, NULL) : NULL;
    if (place)
        json_object_set_new(setup, "place", json_string(digest_of(place, strlen(place)).digits));
    return setup;
}

/* Builds with one key take turns, so that the later ones find the image made. Each key has a byte to lock. */
static int await_turn(const State *state, const char *key) {
    AUTO_FREE char *digits = string_from(key, 12);
    struct flock byte = {.l_type = F_WRLCK, .l_start = strtoll(digits, NULL, 16), .l_len = 1};
    AUTO_CLOSE int file = open_beneath(state->fd, BUILDS_LOCK, O_RDWR | O_CREAT, 0600);
    if (file < 0 || fcntl(file, F_OFD_SETLK, &byte) == 0)
        return take_fd(&file);
    notify("waiting for another build of the same image");
    return fcntl(file, F_OFD_SETLKW, &byte) < 0 ? fail_errno("cannot take a lock") : take_fd(&file);
}

static int run_command(Derived *derived, const Command *command, uint64_t timeout_ms) {
    int streams[STREAMS_PER_COMMAND];
    CommandTerms terms = {.timeout_ms = timeout_ms, .without_input = true, .is_main = true};
    if (sandbox_start(&derived->sandbox, command, terms, streams) < 0)
        return derived->hold = TAKE(derived->sandbox.hold), -1;
    struct pollfd watched[] = {{streams[STREAM_STDOUT], POLLIN},
                               {streams[STREAM_STDERR], POLLIN},
                               {derived->sandbox.socket, POLLIN}};
    int result = 0;
    /* Once the command has ended, the guest must not keep this going. */
    Deadline end = NO_DEADLINE;
    while ((end == NO_DEADLINE || watched[0].fd >= 0 || watched[1].fd >= 0) && monotonic_ms() < end) {
        poll(watched, COUNT_OF(watched), 1000);
        for (size_t i = 0; i < 2; i++) {
            uint8_t chunk[16 * KIB];
            ssize_t count = watched[i].revents ? read(watched[i].fd, chunk, sizeof chunk) : 0;
            if (count > 0)
                write_all(STDERR_FILENO, chunk, (size_t)count);
            else if (watched[i].revents)
                close_fd(&watched[i].fd);
        }
        if (watched[2].revents) {
            watched[2].fd = -1;
            result = sandbox_wait(&derived->sandbox, &derived->ending);
            end = deadline_in(result < 0 ? 0 : LATE_OUTPUT_PATIENCE_MS);
        }
    }
    close_fd(&watched[0].fd);
    close_fd(&watched[1].fd);
    if (result < 0)
        return -1;
    if (derived->ending.timed_out)
        return fail("its setup timed out; --timeout gives it longer");
    if (derived->ending.exit.problem != START_FINE)
        return fail("its setup cannot start sh: %s", strerror(derived->ending.exit.cause));
    return derived->ending.exit.status ? fail("its setup exited with status %d", derived->ending.exit.status)
                                       : 0;
}

static json_t *capture(const State *state, Sandbox *sandbox, const Image *base, const json_t *setup,
                       ImageDraft *draft) {
    AUTO_BUFFER Buffer rights = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message service = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int spool = make_unnamed_file(state->fd, 0);
    json_int_t disk = json_get_number(json_object_get(sandbox->record, "resources"), "disk");
    put_u8(&rights, RIGHTS_INIT);
    put_u8(&body, json_is_true(json_object_get(setup, "workspace")));
    /* A folder that was moved comes whole, though it took no room on the disk. */
    put_u64(&body, (uint64_t)(disk + lseek(base->root, 0, SEEK_END)));
    AUTO_FREE char *mark = string_format("%s%s", json_get_text(setup, "key"), json_get_text(setup, "place"));
    put_string(&body, mark);
    notify("saving what the setup has made");
    if (spool < 0 || image_draft_new(state, draft) < 0 ||
        sandbox_ask(sandbox, CONTROL_FILES, &rights, NULL, &service) < 0)
        return NULL;
    const int *fds = service.fds.items;
    if (worker_run(WORKSPACE_WORKER, WORKSPACE_CAPTURE, &body,
                   FDS(fds[0], fds[1], fds[2], base->root, spool, draft->root), &reply) < 0)
        return NULL;
    return image_draft_inherit(draft, get_string(&reply.body), base);
}

/* `result` says how it went until now. A trap can spring up to the very end. */
static int finish(const State *state, Derived *derived, int result) {
    Sandbox *sandbox = &derived->sandbox;
    Failure reason = failure_copy();
    if (!(derived->result = sandbox_finish(sandbox, NULL, true))) {
        if (result == 0)
            reason = failure_copy();
        result = -1;
        sandbox_was_quarantined(state, sandbox);
        sandbox_abandon(state, sandbox);
    }
    json_t *quarantine = json_object_get(derived->result, "quarantine");
    if (json_is_object(quarantine) && !sandbox->quarantine)
        sandbox->quarantine = json_incref(quarantine);
    if (sandbox->quarantine)
        return fail("its setup was quarantined; see `cordon quarantine show %s`", sandbox_id(sandbox));
    if (result == 0 && equal(json_get_text(derived->result, "outcome"), outcome_name(OUTCOME_FAILED)))
        return fail("%s (bundle: %s)", json_get_text(derived->result, "error"), sandbox->bundle);
    return result < 0 ? fail("%s (bundle: %s)", reason.text, sandbox->bundle) : 0;
}

static int build(const State *state, const Derivation *derivation, const Image *base, json_t *setup,
                 Derived *derived) {
    AUTO_COMMAND Command command = {0};
    AUTO_IMAGE_DRAFT ImageDraft draft = {0};
    AUTO_JSON json_t *manifest = NULL;
    AUTO_JSON json_t *inherited = image_manifest(base);
    SandboxSpec spec = derivation->spec;
    STRINGS_ADD(&command.arguments, "sh", "-c", derivation->command);
    spec.command = &command.arguments;
    notify("setting up the image %s in a sandbox of %s", derivation->name, spec.policy->image);
    if (!inherited || sandbox_create(state, &spec, &derived->sandbox) < 0)
        return -1;
    /* The key was made before the workspace was copied, perhaps long before. */
    AUTO_JSON json_t *locks = find_locks(derivation);
    if (!json_equal(locks, json_object_get(setup, "locks")))
        fail("the lock files changed just now; try again");
    else if (!equal(json_get_text(json_object_get(derived->sandbox.record, "image"), "id"), base->id))
        fail("the image %s was replaced just now; try again", spec.policy->image);
    else if (run_command(derived, &command, spec.policy->timeout_ms) == 0)
        manifest = capture(state, &derived->sandbox, base, setup, &draft);
    if (finish(state, derived, manifest ? 0 : -1) < 0)
        return -1;
    /* The outputs are still those of the base. */
    if (!spec.workspace)
        json_object_set(setup, "locks", json_object_get(json_object_get(inherited, "setup"), "locks"));
    json_object_set(manifest, "setup", setup);
    json_object_update_missing(manifest, inherited);
    return image_draft_publish(state, &draft, manifest, derivation->name);
}

int derive_image(const State *state, const Derivation *derivation, Derived *derived) {
    AUTO_IMAGE Image base = {0};
    if (check_name("image", derivation->name) < 0 ||
        image_open(state, derivation->spec.policy->image, &base) < 0)
        return -1;
    AUTO_JSON json_t *setup = describe(derivation, &base);
    const char *key = json_get_text(setup, "key");
    AUTO_CLOSE int turn = setup ? await_turn(state, key) : -1;
    int found = turn < 0 ? -1 : derivation->force ? 0 : image_reuse(state, setup, derivation->name);
    derived->reused = found > 0;
    if (found < 0 || (!found && build(state, derivation, &base, setup, derived) < 0))
        return fail_context("cannot build the image %s", derivation->name);
    return 0;
}

int derive_as_root(const State *state, const Policy *policy, const char *name, const char *command) {
    AUTO_DERIVED Derived derived = {0};
    AUTO_POLICY Policy own = {0};
    policy_copy(&own, policy);
    own.root = true;
    return derive_image(state, &(Derivation){.name = name, .command = command, .spec.policy = &own},
                        &derived);
}

void derive_warn_if_stale(const State *state, const Sandbox *sandbox) {
    const json_t *image = json_object_get(sandbox->record, "image");
    const char *place = json_get_text(json_object_get(sandbox->record, "workspace"), "path");
    AUTO_JSON json_t *setup = *place ? image_setup(state, json_get_text(image, "id")) : NULL;
    const json_t *locks = json_object_get(setup, "locks");
    AUTO_CLOSE int workspace = json_array_size(locks) ? open_folder(AT_FDCWD, place) : -1;
    for (size_t i = 0; workspace >= 0 && i < smaller(json_array_size(locks), LOCKS_LIMIT); i++) {
        AUTO_FREE char *path = json_get_path(json_array_get(locks, i), "path");
        Digest digest;
        if (path && lock_file_digest(workspace, path, &digest) == 0 &&
            equal(digest.digits, json_get_text(json_array_get(locks, i), "sha256")))
            continue;
        notify(
            "%s is not as it was when the image %s was set up; build that again to update its dependencies",
            json_get_text(json_array_get(locks, i), "path"), json_get_text(image, "name"));
        return;
    }
}
