/* Making a sandbox: a fresh VM comes from the pool or is restored, a worker packs the workspace, and the two
 * are bound. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "base/digest.h"
#include "base/error.h"
#include "egress/config.h"
#include "forge/config.h"
#include "sandbox/control.h"
#include "sandbox/discreet.h"
#include "sandbox/issue.h"
#include "sandbox/pool.h"
#include "sandbox/retention.h"
#include "sandbox/sandbox.h"
#include "scan/order.h"
#include "taint/checker.h"
#include "trust/approval.h"
#include "trust/keys.h"
#include "trust/strength.h"

void sandbox_environment(const Policy *policy, Strings *environment) {
    for (size_t i = 0; i < policy->pass.count; i++) {
        const char *value = getenv(policy->pass.items[i]);
        if (value)
            strings_add_owned(environment, string_format("%s=%s", policy->pass.items[i], value));
    }
    strings_add_all(environment, (const char *const *)policy->set.items);
}

static char *resolve_workspace(const State *state, const char *given) {
    AUTO_FREE char *path = realpath(given, NULL);
    AUTO_CLOSE int folder = path ? open_folder(AT_FDCWD, path) : -1;
    if (folder < 0)
        fail_errno("cannot use \"%s\" as the workspace", given);
    else if (path_is_within(path, state->path))
        fail("cannot use %s as the workspace: it is part of Cordon's state folder", given);
    else if (equal(path, "/"))
        fail("cannot use / as the workspace: name a project's folder with --workspace, or give "
             "--no-workspace");
    else
        return TAKE(path);
    return NULL;
}

typedef struct Packing {
    const State *state;
    const SandboxSpec *spec;
    const char *workspace;
    json_t *origin; /* for the record */
} Packing;

static json_t *describe(const Packing *packing, const Fresh *fresh, bool warm, json_t *digests) {
    const SandboxSpec *spec = packing->spec;
    const Policy *policy = spec->policy;
    const Machine *machine = &fresh->machine;
    json_t *isolation = json_pack("{ss ss}", "vmm", vmm_driver(machine->backend)->name, "accelerator",
                                  machine_accelerator(machine));
    json_t *resources = json_pack("{sI sI sI sI sb}", "cpus", (json_int_t)machine->cpus, "memory",
                                  (json_int_t)machine->memory, "disk", (json_int_t)machine->disk, "processes",
                                  (json_int_t)policy->processes, "root", (int)policy->root);
    return json_pack("{si ss so ss? so s{ss ss sO?} so so sO? ss ss}", "version", RECORD_VERSION, "id",
                     fresh->id, "task", json_text(spec->task), "name", spec->name, "command",
                     spec->command ? json_texts(spec->command) : json_null(), "image", "name", policy->image,
                     "id", fresh->image_id, "sha256", digests, "isolation", isolation, "resources", resources,
                     "workspace", packing->origin, "start", warm ? "pool" : "restore", "created",
                     format_now().text);
}

static int pack(const Fresh *fresh, void *context) {
    Packing *packing = context;
    AUTO_STRINGS Strings withheld = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    const char *repository = packing->spec->policy->repository, *upload = packing->spec->upload;
    const char *shown = upload ? upload : packing->workspace;
    if (!packing->workspace)
        return 0;
    put_pack_order(&body, &(PackOrder){.path = packing->workspace,
                                       .include = &packing->spec->policy->include,
                                       .is_upload = upload != NULL,
                                       .remote = equal(repository, "none") ? NULL : repository});
    if (worker_run(WORKSPACE_WORKER, WORKSPACE_PACK, &body,
                   FDS(packing->state->fd, fresh->drive, fresh->scope), &reply) < 0)
        return fail_context(PACK_FAILURE " %s", shown);
    get_strings(&reply.body, &withheld);
    const char *tree = get_string(&reply.body), *commit = get_string(&reply.body),
               *folder = get_string(&reply.body);
    json_decref(packing->origin);
    packing->origin =
        json_pack("{so so so so so so}", "path", json_text(shown), "tree", json_text(tree), "commit",
                  json_text(*commit ? commit : NULL), "folder", json_text(*folder ? folder : NULL), "base",
                  json_text(packing->spec->base), "withheld", json_texts(&withheld));
    return 0;
}

/* The placeholders come last, so that they win over any other variable of their name. */
static int plan_network(const State *state, const SandboxSpec *spec, const char *image_id, Binding *binding) {
    AUTO_JSON json_t *registries = image_registries(state, image_id);
    AUTO_JSON json_t *config =
        registries ? egress_config_new(spec->policy, registries, &binding->environment) : NULL;
    if (!config || egress_config_check_texts(config, &binding->environment) < 0 ||
        (spec->command && egress_config_check_texts(config, spec->command) < 0) ||
        (spec->task && egress_config_check_texts(config, &(Strings){(char **)&spec->task, 1}) < 0))
        return -1;
    binding->egress = json_dumps(config, JSON_COMPACT);
    strings_add_all(&binding->publish, (const char *const *)spec->policy->publish.items);
    return 0;
}

/* All that can be refused is worked out before a VM is taken. */
static int plan_gates(const State *state, const SandboxSpec *spec, const char *workspace, Binding *binding) {
    static const char *const harmless[] = {"TERM", "COLORTERM", "NO_COLOR", "CI"};
    const Policy *policy = spec->policy;
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (getenv(harmless[i]))
            strings_add_owned(&binding->environment,
                              string_format("%s=%s", harmless[i], getenv(harmless[i])));
    sandbox_environment(policy, &binding->environment);
    if (spec->issue)
        strings_add(&binding->environment, ISSUE_VARIABLE);
    AUTO_JSON json_t *terms = approval_terms(state, policy, workspace);
    if (!terms)
        return -1;
    binding->approvals = json_dumps(terms, JSON_COMPACT);
    if (equal(policy->repository, "none"))
        return 0;
    AUTO_JSON json_t *config = forge_config_new(policy, policy->repository, workspace);
    if (!config || forge_config_check_texts(config, &binding->environment) < 0 ||
        (spec->command && forge_config_check_texts(config, spec->command) < 0) ||
        (spec->task && forge_config_check_texts(config, &(Strings){(char **)&spec->task, 1}) < 0) ||
        forge_admit_guest(config, policy, &binding->environment) < 0)
        return -1;
    json_object_set_new(config, "wait", json_boolean(spec->wait));
    binding->forge = json_dumps(config, JSON_COMPACT);
    return 0;
}

static void plan_guard(const Policy *policy, Binding *binding) {
    AUTO_JSON json_t *destinations = alert_destinations(policy);
    GuardOrder *order = &binding->guard;
    for (size_t rule = 0; rule < RULE_COUNT; rule++)
        order->actions[rule] = (uint8_t)policy->actions[rule];
    order->strict = policy->strict;
    strings_add_all(&order->watched, (const char *const *)policy->watch.items);
    strings_add_all(&order->allowed_calls, (const char *const *)policy->allow_syscalls.items);
    strings_add_all(&order->denied_calls, (const char *const *)policy->deny_syscalls.items);
    binding->alerts = json_dumps(destinations, JSON_COMPACT);
    alert_environment(&binding->alert_environment);
}

/* A bundle is handed around. A webhook's address is often its credential, and a variable's value may be one.
 */
static char *attested_policy(const Policy *policy, bool for_client) {
    AUTO_STRINGS Strings paths = {0};
    AUTO_JSON json_t *all = policy_to_json(policy);
    json_t *value, *variables = json_object_get(json_object_get(all, "environment"), "set");
    const char *name;
    json_object_foreach (variables, name, value)
        json_string_set(value, "hidden");
    if (!equal(policy->webhook, "none"))
        json_string_set(json_object_get(json_object_get(all, "alerts"), "webhook"), "hidden");
    if (for_client)
        take_host_paths(all, &paths);
    return json_dumps(all, JSON_COMPACT);
}

/* The sandbox of a held `run` is gone by the time of its grant. So that is for the next of its kind: with the
 * same policy, task and workspace. */
static char *scope_of_run(const SandboxSpec *spec, const char *workspace) {
    AUTO_JSON json_t *kind = json_pack("[oooo]", policy_to_json(spec->policy), json_text(spec->task),
                                       json_text(spec->issue), json_text(workspace));
    AUTO_FREE char *text = json_dumps(kind, JSON_COMPACT | JSON_SORT_KEYS);
    return string_format("run-%.32s", digest_of(text, strlen(text)).digits);
}

/* Returns the journal. It is in memory, so that what the guest prints ends with the sandbox, as its disk
 * does. */
static int plan_taint(const SandboxSpec *spec, const char *workspace, Binding *binding) {
    const Policy *policy = spec->policy;
    AUTO_STRINGS Strings variables = {0};
    AUTO_FREE char *scope = spec->command ? scope_of_run(spec, workspace) : NULL;
    sandbox_environment(policy, &variables);
    AUTO_JSON json_t *terms =
        json_pack("{so sb sb sI so ss?}", "settings", taint_settings(policy, WORKSPACE_PATH), "holds",
                  policy->taint_holds != 0, "trust_command", policy->trust_command != 0, "text_size",
                  (json_int_t)policy->taint_text_size, "environment", json_texts(&variables), "scope", scope);
    /* A conversation's journal has the host's paths too, where this one may be somebody's home. */
    if (!spec->journal)
        json_object_set_new(json_object_get(terms, "settings"), "alias", json_string(WORKSPACE_ALIAS));
    binding->taint = json_dumps(terms, JSON_COMPACT);
    if (!spec->journal)
        return journal_new();
    int shared = fcntl(spec->journal->fd, F_DUPFD_CLOEXEC, 0);
    return shared < 0 ? fail_errno("cannot share the taint journal") : shared;
}

/* A key that the user gives is tried now, since at the end its fault would cost the run its signature. */
static int open_key(const State *state, const Policy *policy, const char *workspace) {
    AUTO_SIGNING_KEY SigningKey key = {0};
    if (workspace && path_is_within(policy->key_file, workspace))
        return fail("the signing key %s is in the workspace, where the guest could get it", policy->key_file);
    AUTO_CLOSE int fd = signing_key_open(state, policy->key_file);
    return fd < 0 || (!equal(policy->key_file, "auto") && signing_key_read(fd, &key) < 0) ? -1 : take_fd(&fd);
}

static int bind_vm(const State *state, const SandboxSpec *spec, const char *image_id, Binding *binding,
                   Fds *fds, Sandbox *sandbox) {
    const Policy *policy = spec->policy;
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    binding->stays = !spec->command;
    binding->is_tied = spec->is_tied;
    binding->root = policy->root;
    binding->processes = (uint32_t)policy->processes;
    binding->lifetime_ms = spec->command ? 0 : policy->timeout_ms;
    binding->first_lifetime_ms = spec->lifetime_ms;
    binding->collect = (CollectOrder){spec->workspace != NULL, policy->patch_file, policy->patch_total, {0}};
    strings_add_all(&binding->collect.artifacts, (const char *const *)policy->artifacts.items);
    plan_guard(policy, binding);
    binding->policy = attested_policy(policy, spec->owner != NULL);
    if (plan_network(state, spec, image_id, binding) < 0 ||
        (!equal(policy->webhook, "none") && equal(policy->webhook_key_file, "auto") &&
         webhook_make_key(state) < 0))
        return -1;

    bool existed = spec->bundle && access(spec->bundle, F_OK) == 0;
    AUTO_CLOSE int folder = spec->bundle ? bundle_open(spec->bundle, &sandbox->bundle) : -1;
    if (spec->bundle && folder < 0)
        return -1;
    string_set(&binding->bundle, sandbox->bundle);
    json_object_set_new(sandbox->record, "bundle", json_text(sandbox->bundle));
    binding->record = json_dumps(sandbox->record, JSON_COMPACT);
    put_binding(&body, binding);
    if (spec->bundle)
        fds->items[fds->count++] = folder;
    if (sandbox_ask(sandbox, CONTROL_BIND, &body, fds, &reply) == 0)
        return json_object_set_new(sandbox->record, "published",
                                   json_loads(get_string(&reply.body), 0, NULL));
    if (spec->bundle && !existed)
        rmdir(spec->bundle);
    return -1;
}

int sandbox_create(const State *state, const SandboxSpec *spec, Sandbox *sandbox) {
    int64_t begun = monotonic_us();
    /* Only the packer is told where an upload is. */
    bool is_local = spec->workspace && !spec->upload;
    AUTO_FREE char *workspace = is_local ? resolve_workspace(state, spec->workspace) : NULL;
    if ((is_local && !workspace) || (spec->name && check_name("sandbox", spec->name) < 0) ||
        (spec->bundle && bundle_check_path(spec->bundle) < 0))
        return -1;
    if (spec->task && strlen(spec->task) > TASK_MAX_LENGTH)
        return fail("the task is longer than the limit of %s", format_size(TASK_MAX_LENGTH).text);
    if (spec->base && (!workspace || !*spec->base))
        return fail("--base needs a revision, and a workspace");
    if (retention_admit_sandbox(state) < 0)
        return -1;
    AUTO_CLOSE int scan_order = scan_order_new(spec->policy);
    if (scan_order < 0 || scan_order_prepare(scan_order, spec->policy, workspace, spec->base) < 0)
        return -1;
    AUTO_CLOSE int key = open_key(state, spec->policy, workspace);
    AUTO_BINDING Binding binding = {0};
    AUTO_ISSUE Issue issue = {0};
    AUTO_CLOSE int journal = key < 0 ? -1 : plan_taint(spec, workspace, &binding);
    if (journal < 0 || plan_gates(state, spec, workspace, &binding) < 0 ||
        issue_fetch(spec, workspace, &issue) < 0)
        return -1;
    AUTO_FRESH Fresh fresh = NO_FRESH;
    Packing packing = {state, spec, is_local ? workspace : spec->workspace};
    /* A pooled VM is among the server's processes, which a scheduler counts and ends together. */
    bool warm = (spec->owner || !*state->node.text) && pool_take(state, spec->policy, &fresh);
    int result = warm ? pack(&fresh, &packing) : fresh_start(state, spec->policy, &fresh, pack, &packing);
    if (result == 0)
        failure_forget();
    AUTO_JSON json_t *digests = result == 0 ? image_digests(state, fresh.image_id) : NULL;
    if (!digests && failure_is_shortage())
        result = -1;
    if (result == 0) {
        *sandbox = (Sandbox){
            .record = describe(&packing, &fresh, warm, digests), .socket = fresh.socket, .waits = spec->wait};
        json_object_update_new(sandbox->record,
                               json_pack("{ss? sO*}", "owner", spec->owner, "client", spec->client));
        json_object_set_new(sandbox->record, "wait", json_boolean(spec->wait));
        json_object_set(sandbox->record, "issue", issue.record ? issue.record : json_null());
        result = strength_check(spec->policy, sandbox->record) < 0
                     ? -1
                     : bind_vm(state, spec, fresh.image_id, &binding, FDS(scan_order, key, journal), sandbox);
    }
    json_decref(packing.origin);
    if (result == 0 && issue_deliver(spec, &issue, sandbox) == 0) {
        take_fd(&fresh.socket);
        json_object_set_new(sandbox->record, "start_us", json_integer(monotonic_us() - begun));
        if (fresh.machine.backend == BACKEND_QEMU && !fresh.machine.kvm && spec->policy->kvm == KVM_AUTO)
            notify("KVM does not work here, so the VM runs in slower software emulation; `cordon doctor` "
                   "says why. --isolation gvisor is faster, and has a weaker guard");
        return 0;
    }
    /* The supervisor hangs up once it has cleared everything away. */
    KEEP_FAILURE;
    if (fresh.socket >= 0 && shutdown(fresh.socket, SHUT_WR) == 0)
        wait_for(fresh.socket, POLLRDHUP, deadline_in(5000));
    sandbox->socket = -1;
    sandbox_close(sandbox);
    return -1;
}
