/* A sandbox's life: bound to its policy and workspace, then stopped, collected and destroyed. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "sandbox/discreet.h"
#include "sandbox/records.h"
#include "sandbox/retention.h"
#include "sandbox/supervisor/supervisor.h"

#define STOP_PATIENCE_MS 60000

static int save_record(Supervisor *supervisor, const char *state) {
    json_object_set_new(supervisor->record, "state", json_string(state));
    return json_save(supervisor->folder.fd, RECORD_FILE, supervisor->record, 0600);
}

static int mark_bundle_unused(const Supervisor *supervisor) {
    return *json_get_text(supervisor->record, "bundle") ? write_file(supervisor->folder.fd, BUNDLE_UNUSED, "")
                                                        : 0;
}

static int publish_record(Supervisor *supervisor) {
    const char *name = json_get_text(supervisor->record, "name");
    json_object_set_new(supervisor->record, "pid", json_integer(supervisor->pid));
    json_object_set_new(json_object_get(supervisor->record, "isolation"), "namespaces",
                        json_boolean(supervisor->own_namespace));
    if (!*name)
        return save_record(supervisor, "running");
    AUTO_CLOSE int lock = state_area(&supervisor->state, AREA_SANDBOXES);
    if (lock < 0 || lock_fd(lock, LOCK_EX) < 0)
        return -1;
    AUTO_JSON json_t *other = records_find(&supervisor->state, name);
    return other                   ? fail("there already is a sandbox named %s", name)
           : failure_is_shortage() ? -1
                                   : save_record(supervisor, "running");
}

static void on_lifetime(int fd, short events, void *supervisor) {
    lifecycle_finish(supervisor, OUTCOME_TIMED_OUT);
}

static void set_end(Supervisor *supervisor, Deadline wanted) {
    supervisor->ends = wanted < supervisor->ends_at_most ? wanted : supervisor->ends_at_most;
    uint64_t left = supervisor->ends > monotonic_ms() ? (uint64_t)(supervisor->ends - monotonic_ms()) : 0;
    json_object_set_new(
        supervisor->record, "ends",
        supervisor->ends == NO_DEADLINE ? json_null() : json_string(format_time(realtime_ms() + left).text));
    if (supervisor->lifetime && supervisor->ends != NO_DEADLINE)
        start_timer(supervisor->lifetime, left);
}

static Deadline end_after(uint64_t milliseconds) {
    return milliseconds ? deadline_in((int64_t)milliseconds) : NO_DEADLINE;
}

int lifecycle_request_lifetime(Client *client, Message *request) {
    Supervisor *supervisor = client->supervisor;
    AUTO_BUFFER Buffer reply = {0};
    Deadline wanted = deadline_in((int64_t)get_u64(&request->body));
    if (!get_u8(&request->body) || wanted > supervisor->ends)
        set_end(supervisor, wanted);
    put_string(&reply, json_get_text(supervisor->record, "ends"));
    client_answer(client, save_record(supervisor, "running"), &reply, NULL);
    return 0;
}

int lifecycle_bind(Client *client, Message *request) {
    Supervisor *supervisor = client->supervisor;
    AUTO_BUFFER Buffer body = {0};
    AUTO_BINDING Binding binding = {0};
    get_binding(&request->body, &binding);
    supervisor->record = json_loads(binding.record, 0, NULL);
    if (client != supervisor->owner || reader_end(&request->body, "request") < 0 || !supervisor->record)
        return fail("malformed request");
    put_string(&body, supervisor->folder.name);
    put_u8(&body, binding.collect.has_workspace);
    put_u8(&body, binding.root);
    put_u32(&body, binding.processes);
    put_guard_order(&body, &binding.guard);
    guest_send(supervisor, REQUEST_BIND, &body, NULL);
    supervisor->phase = PHASE_BINDING;
    supervisor->ends_at_most = end_after(binding.lifetime_ms);
    set_end(supervisor, end_after(binding.first_lifetime_ms));
    /* The guest works on that meanwhile. */
    if (network_bind(supervisor, &binding) < 0 || (binding.stays && steps_begin(supervisor) < 0) ||
        mark_bundle_unused(supervisor) < 0 || publish_record(supervisor) < 0)
        lifecycle_fail(supervisor);
    supervisor->outcome = binding.stays ? OUTCOME_REMOVED : OUTCOME_INTERRUPTED;
    supervisor->scan_order = message_take_fd(request, 0);
    supervisor->key = message_take_fd(request, 1);
    supervisor->bound_bundle = message_take_fd(request, 3);
    supervisor->binding = binding;
    binding = (Binding){0};
    supervisor->approvals = (Approvals){json_loads(supervisor->binding.approvals, 0, NULL), json_array()};
    if (git_bind(supervisor) < 0 || taint_bind(supervisor, message_take_fd(request, 2)) < 0)
        lifecycle_fail(supervisor);
    log_event(supervisor, "created",
              json_pack("{si ss}", "version", EVENTS_VERSION, "sandbox", supervisor->folder.name));
    return 0;
}

int lifecycle_bound(Supervisor *supervisor) {
    if (supervisor->phase == PHASE_FRESH)
        return 0;
    if (supervisor->phase != PHASE_BINDING)
        return fail("it answered what was not asked");
    supervisor->phase = PHASE_RUNNING;
    supervisor->lifetime = watch(supervisor, -1, 0, on_lifetime, supervisor);
    set_end(supervisor, supervisor->ends);
    AUTO_BUFFER Buffer reply = {0};
    AUTO_FREE char *published = json_dumps(json_object_get(supervisor->record, "published"), JSON_COMPACT);
    put_string(&reply, published);
    client_answer(supervisor->owner, 0, &reply, NULL);
    return 0;
}

/* Tells those who wait, and the owner in any case, the recorded failure. */
static void fail_clients(Supervisor *supervisor) {
    Client *client;
    LIST_FOREACH (client, &supervisor->clients, link) {
        if (!client->awaiting && (client != supervisor->owner || supervisor->binding.stays))
            continue;
        if (supervisor->quarantine.report)
            client_tell_of_quarantine(client);
        else
            client_answer(client, -1, NULL, NULL);
    }
}

static int open_bundle(Supervisor *supervisor) {
    if (supervisor->bundle < 0 && supervisor->bound_bundle >= 0) {
        unlinkat(supervisor->folder.fd, BUNDLE_UNUSED, 0);
        supervisor->bundle = open_folder(supervisor->bound_bundle, ".");
        string_set(&supervisor->bundle_path, supervisor->binding.bundle);
    } else if (supervisor->bundle < 0) {
        supervisor->bundle =
            bundle_open_default(&supervisor->state, supervisor->folder.name, &supervisor->bundle_path);
    }
    return supervisor->bundle;
}

static int create_in_bundle(Supervisor *supervisor, const char *name) {
    return open_beneath(supervisor->bundle, name, O_WRONLY | O_CREAT | O_TRUNC, 0666);
}

static int keep_patch(Supervisor *supervisor) {
    return renameat(supervisor->bundle, PATCH_DRAFT, supervisor->bundle, PATCH_FILE) < 0
               ? fail_errno("cannot write " PATCH_FILE)
               : 0;
}

static int write_bundle(Supervisor *supervisor, json_t *result) {
    if (open_bundle(supervisor) < 0)
        return -1;
    if (!json_is_true(json_object_get(result, "commits")))
        unlinkat(supervisor->bundle, COMMITS_FILE, 0);
    mode_t mode = supervisor->quarantine.report ? 0600 : 0666;
    if (supervisor->quarantine.collection) {
        AUTO_CLOSE int patch = open_beneath(supervisor->quarantine.folder, PATCH_FILE, O_RDONLY, 0);
        if (copy_whole(patch, supervisor->bundle, PATCH_DRAFT, mode) < 0 || keep_patch(supervisor) < 0)
            return -1;
    }
    if (json_is_object(json_object_get(result, "patch")) &&
        json_object_set_new(result, "scan", scan_bundle(supervisor, mode)) < 0)
        return -1;
    AUTO_BUFFER Buffer text = {0};
    /* A client of the server gets the bundle as it is signed. */
    if (*json_get_text(result, "owner"))
        make_discreet(&(Strings){&supervisor->state.path, 1}, result);
    json_render(result, true, &text);
    if (copy_events(supervisor, supervisor->bundle, mode) < 0 || steps_copy(supervisor, mode) < 0 ||
        attest_bundle(supervisor, result, &text, mode) < 0)
        return -1;
    /* The result comes last, so that a bundle that has it is whole. */
    return replace_file(supervisor->bundle, RESULT_FILE, text.data, text.length, mode);
}

void stop_collecting(Supervisor *supervisor) {
    unwatch(&supervisor->collected);
    unwatch(&supervisor->deadline);
    worker_stop(&supervisor->collector);
}

static void set_failed(Supervisor *supervisor) {
    supervisor->outcome = supervisor->quarantine.report ? OUTCOME_QUARANTINED : OUTCOME_FAILED;
    if (supervisor->error)
        return;
    supervisor->error = string_copy(failure());
    supervisor->error_cause = failure_cause();
}

/* `text` gets the result. */
static int leave_bundle(Supervisor *supervisor, const Collection *collection, Buffer *text) {
    if (supervisor->taint.ends_held &&
        (supervisor->outcome == OUTCOME_EXITED || supervisor->outcome == OUTCOME_INTERRUPTED))
        supervisor->outcome = OUTCOME_HELD;
    telemetry_summarise(supervisor);
    steps_close(supervisor, collection);
    log_event(supervisor, "finished", json_pack("{ss}", "outcome", outcome_name(supervisor->outcome)));
    if (supervisor->events_lost) {
        fail("events were lost, because the state folder could not be written");
        set_failed(supervisor);
    }
    if (!collection && supervisor->bundle >= 0)
        bundle_clear(supervisor->bundle);
    AUTO_JSON json_t *result =
        result_new(supervisor->record, supervisor->outcome, supervisor->error,
                   supervisor->has_exit ? &supervisor->exit : NULL, supervisor->limits, collection);
    json_object_set_new(result, "request", json_text(supervisor->approvals.request));
    json_object_set_new(result, "taint", taint_summary(supervisor));
    json_object_set_new(result, "network", network_summary(supervisor));
    json_object_set_new(result, "guard",
                        json_pack("{sI sI}", "refusals", (json_int_t)supervisor->telemetry.refusals,
                                  "unlogged", (json_int_t)supervisor->telemetry.unlogged));
    json_object_set_new(result, "quarantine",
                        supervisor->quarantine.report ? json_deep_copy(supervisor->quarantine.report)
                                                      : json_null());
    if (write_bundle(supervisor, result) < 0)
        return fail_context("cannot write the bundle");
    json_render(result, false, text);
    return 0;
}

/* `text` is the result, or empty if there is no bundle. */
__attribute__((noreturn)) static void depart(Supervisor *supervisor, const Buffer *text) {
    AUTO_BUFFER Buffer reply = {0};
    bool written = text->length > 0;
    guest_detach(supervisor);
    quarantine_refile(supervisor);
    /* sandbox/salvage.h makes up for the bundle once there is room. */
    if (!written && supervisor->phase > PHASE_BINDING) {
        json_object_set_new(supervisor->record, "error", json_text(supervisor->error));
        save_record(supervisor, "failed");
        claim_leave(&supervisor->folder);
    } else {
        /* First, since what has a record would be salvaged. */
        unlinkat(supervisor->folder.fd, RECORD_FILE, 0);
    }
    claim_release(&supervisor->folder);
    put_string(&reply, supervisor->bundle_path);
    put_string(&reply, buffer_text(text));
    Client *client;
    LIST_FOREACH (client, &supervisor->clients, link)
        if (client->awaiting == CONTROL_FINISH && written)
            client_answer(client, 0, &reply, NULL);
    fail_because(supervisor->error_cause, "%s",
                 supervisor->error ? supervisor->error : "the sandbox was removed meanwhile");
    fail_clients(supervisor);
    /* Nobody is to wait for this. */
    LIST_FOREACH (client, &supervisor->clients, link)
        shutdown(client->socket, SHUT_RDWR);
    if (written)
        retention_apply_if_due(&supervisor->state, json_get_text(supervisor->record, "id"));
    _exit(0);
}

__attribute__((noreturn)) static void conclude(Supervisor *supervisor, const Collection *collection) {
    AUTO_BUFFER Buffer text = {0};
    reserve_draw();
    supervisor->may_resume = false;
    /* One that was asked for comes first, and ends here too. */
    if (supervisor->quarantine.freeze_due)
        quarantine_without_guest(supervisor);
    /* It dies while the bundle is written. */
    if (supervisor->vm.child.pid)
        kill(supervisor->vm.child.pid, SIGKILL);
    stop_collecting(supervisor);
    network_cut(supervisor, "the sandbox has ended");
    if (supervisor->phase > PHASE_BINDING && leave_bundle(supervisor, collection, &text) < 0)
        set_failed(supervisor);
    depart(supervisor, &text);
}

/* Forgets what was collected so far. */
static void abandon_collection(Supervisor *supervisor) {
    stop_collecting(supervisor);
    if (supervisor->patch_done)
        collection_free(supervisor->patch_done);
    free(TAKE(supervisor->patch_done));
    if (supervisor->bundle >= 0)
        bundle_clear(supervisor->bundle);
}

void lifecycle_enter_quarantine(Supervisor *supervisor) {
    steps_interrupt(supervisor, "the sandbox was quarantined");
    abandon_collection(supervisor);
    supervisor->quarantine.ends_sandbox = supervisor->phase != PHASE_RUNNING || !supervisor->binding.stays;
    supervisor->phase = PHASE_QUARANTINING;
    taint_rest(supervisor);
    supervisor->outcome = OUTCOME_QUARANTINED;
    save_record(supervisor, "quarantined");
}

void lifecycle_quarantined(Supervisor *supervisor) {
    supervisor->phase = PHASE_QUARANTINED;
    if (supervisor->quarantine.ends_sandbox)
        conclude(supervisor, supervisor->quarantine.collection);
    fail_clients(supervisor);
}

void lifecycle_fail(Supervisor *supervisor) {
    /* One that was asked for must not get lost with the guest. */
    if (supervisor->quarantine.freeze_due)
        quarantine_without_guest(supervisor);
    else if (supervisor->phase == PHASE_QUARANTINING)
        quarantine_give_up(supervisor);
    if (supervisor->phase & (PHASE_FAILED | PHASE_QUARANTINED))
        return;
    if (supervisor->patch_done) {
        strings_add_owned(
            &supervisor->patch_done->problems,
            string_format("the patch is whole, but artifacts and commits may be missing: %s", failure()));
        conclude(supervisor, supervisor->patch_done);
    }
    set_failed(supervisor);
    steps_interrupt(supervisor, "the sandbox failed");
    log_event(supervisor, "failed", json_pack("{so}", "error", json_text(supervisor->error)));
    if (supervisor->phase != PHASE_RUNNING || !supervisor->binding.stays)
        conclude(supervisor, NULL);
    supervisor->phase = PHASE_FAILED;
    taint_rest(supervisor);
    guest_detach(supervisor);
    json_object_set_new(supervisor->record, "error", json_text(supervisor->error));
    save_record(supervisor, "failed");
    fail_because(supervisor->error_cause, "%s", supervisor->error);
    fail_clients(supervisor);
}

/* Because of the recorded failure. The VM is still there, and holds the only copy of the changes. */
static void resume(Supervisor *supervisor) {
    Failure reason = failure_copy();
    abandon_collection(supervisor);
    close_fd(&supervisor->bundle);
    AUTO_FREE char *unused = path_join(AREA_BUNDLES, supervisor->folder.name);
    unlinkat(supervisor->state.fd, unused, AT_REMOVEDIR);
    unlinkat(supervisor->folder.fd, BUNDLE_LINK, 0);
    mark_bundle_unused(supervisor);
    log_event(supervisor, "kept", json_pack("{so}", "error", json_text(reason.text)));
    reserve_return();
    supervisor->phase = PHASE_RUNNING;
    supervisor->may_resume = false;
    fail_because(reason.cause,
                 "%s. The sandbox is kept%s; `cordon rm --force` removes it without its changes", reason.text,
                 supervisor->network.gate.closed ? ", with its network cut" : "");
    fail_clients(supervisor);
}

static void collection_failed(Supervisor *supervisor) {
    fail_context("cannot collect the changes");
    if (supervisor->may_resume)
        resume(supervisor);
    else
        lifecycle_fail(supervisor);
}

/* Returns only if the sandbox is kept. For that, its VM must outlast the writing of the bundle. */
static void conclude_or_resume(Supervisor *supervisor, const Collection *collection) {
    AUTO_BUFFER Buffer text = {0};
    if (!supervisor->may_resume || supervisor->quarantine.freeze_due || guest_pause(supervisor) < 0)
        conclude(supervisor, collection);
    stop_collecting(supervisor);
    network_cut(supervisor, "the sandbox was being removed");
    if (leave_bundle(supervisor, collection, &text) == 0)
        depart(supervisor, &text);
    resume(supervisor);
}

static void on_collected(int fd, short events, void *context) {
    Supervisor *supervisor = context;
    AUTO_MESSAGE Message reply = {0};
    AUTO_COLLECTION Collection collection = {0};
    if (worker_finish(&supervisor->collector, &reply, deadline_in(1000)) == 0 &&
        (supervisor->patch_done || keep_patch(supervisor) == 0)) {
        get_collection(&reply.body, &collection);
        bool more_follows = reply.body.left && get_u8(&reply.body);
        if (reader_end(&reply.body, "reply from the worker") == 0 && !more_follows) {
            conclude_or_resume(supervisor, &collection);
            return;
        }
        if (more_follows && !supervisor->patch_done) {
            supervisor->patch_done = memcpy(allocate(sizeof collection), &collection, sizeof collection);
            collection = (Collection){0};
            return;
        }
    }
    if (vm_explain_end(&supervisor->vm))
        lifecycle_fail(supervisor);
    else
        collection_failed(supervisor);
}

static void on_deadline(int fd, short events, void *context) {
    Supervisor *supervisor = context;
    fail("the guest took too long to %s", supervisor->phase == PHASE_STOPPING ? "stop" : "send them");
    if (supervisor->phase == PHASE_STOPPING)
        lifecycle_fail(supervisor);
    else
        collection_failed(supervisor);
}

static int start_collector(Supervisor *supervisor, bool untouched) {
    const CollectOrder *order = &supervisor->binding.collect;
    AUTO_BUFFER Buffer body = {0};
    AUTO_CLOSE int patch = open_bundle(supervisor) < 0 ? -1 : create_in_bundle(supervisor, PATCH_DRAFT);
    if (patch < 0)
        return -1;
    close_fd(&supervisor->ledger);
    if (untouched && !order->artifacts.count)
        return keep_patch(supervisor) < 0 ? -1 : (conclude_or_resume(supervisor, &(Collection){0}), 0);
    AUTO_CLOSE int commits = create_in_bundle(supervisor, COMMITS_FILE);
    AUTO_CLOSE int artifacts =
        order->artifacts.count ? make_folder(supervisor->bundle, ARTIFACTS_FOLDER, 0777) : -1;
    AUTO_CLOSE int files = guest_open_files(supervisor, RIGHTS_INIT);
    Fds *fds = FDS(files, supervisor->workspace, supervisor->scope, patch, attest_open_ledger(supervisor),
                   commits, artifacts);
    fds->count -= !order->artifacts.count;
    put_collect_order(&body, order);
    if (commits < 0 || files < 0 || supervisor->ledger < 0 || fds->items[fds->count - 1] < 0 ||
        worker_start(&supervisor->collector, WORKSPACE_WORKER, WORKSPACE_COLLECT, &body, fds) < 0)
        return -1;
    supervisor->collected =
        watch(supervisor, supervisor->collector.socket, EV_READ | EV_PERSIST, on_collected, supervisor);
    if (supervisor->outcome != OUTCOME_INTERRUPTED)
        start_timer(supervisor->deadline, COLLECTION_PATIENCE_MS);
    return 0;
}

int lifecycle_stopped(Supervisor *supervisor, Reader *report) {
    if (supervisor->phase & (PHASE_FRESH | PHASE_QUARANTINING))
        return 0;
    if (supervisor->phase != PHASE_STOPPING)
        return fail("it answered what was not asked");
    bool untouched = get_u8(report);
    supervisor->limits |= get_u8(report);
    supervisor->phase = PHASE_COLLECTING;
    if (start_collector(supervisor, untouched) < 0)
        collection_failed(supervisor);
    return 0;
}

void lifecycle_finish(Supervisor *supervisor, Outcome outcome) {
    reserve_draw();
    if (supervisor->quarantine.freeze_due)
        quarantine_without_guest(supervisor);
    if (supervisor->phase & (PHASE_FRESH | PHASE_BINDING | PHASE_FAILED | PHASE_QUARANTINED))
        conclude(supervisor, supervisor->quarantine.collection);
    if ((supervisor->quarantine.ends_sandbox = supervisor->phase == PHASE_QUARANTINING))
        return;
    supervisor->may_resume = false;
    if (supervisor->phase == PHASE_RUNNING) {
        steps_interrupt(supervisor, "the sandbox was stopped");
        supervisor->outcome = outcome;
        supervisor->phase = PHASE_STOPPING;
        supervisor->deadline = watch(supervisor, -1, 0, on_deadline, supervisor);
        guest_send(supervisor, REQUEST_STOP, NULL, NULL);
        start_timer(supervisor->deadline, STOP_PATIENCE_MS);
    }
    if (outcome == OUTCOME_INTERRUPTED)
        start_timer(supervisor->deadline, INTERRUPTED_PATIENCE_MS);
}

void lifecycle_release(Supervisor *supervisor) {
    if (supervisor->phase & (PHASE_STOPPING | PHASE_COLLECTING))
        return;
    lifecycle_finish(supervisor, OUTCOME_REMOVED);
    supervisor->may_resume = true;
}

int lifecycle_request_finish(Client *client, Message *request) {
    Supervisor *supervisor = client->supervisor;
    bool force = get_u8(&request->body);
    const char *bundle = get_string(&request->body), *given_up = get_string(&request->body);
    if (reader_end(&request->body, "request") < 0)
        return -1;
    if (*given_up && client == supervisor->owner && supervisor->phase == PHASE_RUNNING) {
        fail("%s", given_up);
        set_failed(supervisor);
    }
    if (*bundle) {
        close_fd(&supervisor->bundle);
        supervisor->bundle = message_take_fd(request, 0);
        string_set(&supervisor->bundle_path, bundle);
        unlinkat(supervisor->folder.fd, BUNDLE_LINK, 0);
        if (symlinkat(bundle, supervisor->folder.fd, BUNDLE_LINK) < 0)
            fail_errno("if this process is killed, the bundle goes to its usual place");
    }
    lifecycle_finish(supervisor, client == supervisor->owner ? supervisor->outcome : OUTCOME_REMOVED);
    supervisor->may_resume = supervisor->binding.stays && !force;
    return 0;
}
