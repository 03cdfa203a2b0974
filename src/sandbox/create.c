/* Making a sandbox: a fresh VM comes from the pool or is restored, a worker packs the workspace, and the two
 * are bound. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "base/error.h"
#include "egress/config.h"
#include "sandbox/control.h"
#include "sandbox/pool.h"
#include "sandbox/sandbox.h"
#include "scan/order.h"
#include "trust/keys.h"

#define TASK_MAX_LENGTH (8 * KIB)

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

static json_t *describe(const Packing *packing, const Fresh *fresh, bool warm) {
    const SandboxSpec *spec = packing->spec;
    const Policy *policy = spec->policy;
    const Machine *machine = &fresh->machine;
    json_t *isolation = json_pack("{ss ss}", "vmm", vmm_driver(machine->backend)->name, "accelerator",
                                  machine->kvm ? "kvm" : "emulation");
    json_t *resources = json_pack("{sI sI sI sI sb}", "cpus", (json_int_t)machine->cpus, "memory",
                                  (json_int_t)machine->memory, "disk", (json_int_t)machine->disk, "processes",
                                  (json_int_t)policy->processes, "root", (int)policy->root);
    return json_pack("{si ss so ss? so s{ss ss so?} so so sO? ss ss}", "version", RECORD_VERSION, "id",
                     fresh->id, "task", json_text(spec->task), "name", spec->name, "command",
                     spec->command ? json_texts(spec->command) : json_null(), "image", "name", policy->image,
                     "id", fresh->image_id, "sha256", image_digests(packing->state, fresh->image_id),
                     "isolation", isolation, "resources", resources, "workspace", packing->origin, "start",
                     warm ? "pool" : "restore", "created", format_now().text);
}

static int pack(const Fresh *fresh, void *context) {
    Packing *packing = context;
    AUTO_STRINGS Strings withheld = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    if (!packing->workspace)
        return 0;
    put_string(&body, packing->workspace);
    put_strings(&body, &packing->spec->policy->include);
    put_string(&body, getenv("HOME"));
    put_string(&body, getenv("XDG_CONFIG_HOME"));
    if (worker_run(WORKSPACE_WORKER, WORKSPACE_PACK, &body,
                   FDS(packing->state->fd, fresh->drive, fresh->scope), &reply) < 0)
        return fail_context("cannot copy the workspace %s", packing->workspace);
    get_strings(&reply.body, &withheld);
    const char *tree = get_string(&reply.body), *commit = get_string(&reply.body);
    json_decref(packing->origin);
    packing->origin = json_pack("{so so so so so}", "path", json_text(packing->workspace), "tree",
                                json_text(tree), "commit", json_text(*commit ? commit : NULL), "base",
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
static char *attested_policy(const Policy *policy) {
    AUTO_JSON json_t *all = policy_to_json(policy);
    json_t *value, *variables = json_object_get(json_object_get(all, "environment"), "set");
    const char *name;
    json_object_foreach (variables, name, value)
        json_string_set(value, "hidden");
    if (!equal(policy->webhook, "none"))
        json_string_set(json_object_get(json_object_get(all, "alerts"), "webhook"), "hidden");
    return json_dumps(all, JSON_COMPACT);
}

/* A key that the user gives is tried now, since at the end its fault would cost the run its signature. */
static int open_key(const State *state, const Policy *policy, const char *workspace) {
    AUTO_SIGNING_KEY SigningKey key = {0};
    if (workspace && path_is_within(policy->key_file, workspace))
        return fail("the signing key %s is in the workspace, where the guest could get it", policy->key_file);
    AUTO_CLOSE int fd = signing_key_open(state, policy->key_file);
    return fd < 0 || (!equal(policy->key_file, "auto") && signing_key_read(fd, &key) < 0) ? -1 : take_fd(&fd);
}

static int bind_vm(const State *state, const SandboxSpec *spec, const char *image_id, Fds *fds,
                   Sandbox *sandbox) {
    static const char *const harmless[] = {"TERM", "COLORTERM", "NO_COLOR", "CI"};
    const Policy *policy = spec->policy;
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_BINDING Binding binding = {
        .stays = !spec->command,
        .root = policy->root,
        .processes = (uint32_t)policy->processes,
        .lifetime_ms = spec->command ? 0 : policy->timeout_ms,
        .collect = {spec->workspace != NULL, policy->patch_file, policy->patch_total, {0}}};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (getenv(harmless[i]))
            strings_add_owned(&binding.environment, string_format("%s=%s", harmless[i], getenv(harmless[i])));
    sandbox_environment(policy, &binding.environment);
    strings_add_all(&binding.collect.artifacts, (const char *const *)policy->artifacts.items);
    plan_guard(policy, &binding);
    binding.policy = attested_policy(policy);
    if (plan_network(state, spec, image_id, &binding) < 0 ||
        (!equal(policy->webhook, "none") && equal(policy->webhook_key_file, "auto") &&
         webhook_make_key(state) < 0))
        return -1;

    bool existed = spec->bundle && access(spec->bundle, F_OK) == 0;
    AUTO_CLOSE int folder = spec->bundle ? bundle_open(spec->bundle, &sandbox->bundle) : -1;
    if (spec->bundle && folder < 0)
        return -1;
    string_set(&binding.bundle, sandbox->bundle);
    json_object_set_new(sandbox->record, "bundle", json_text(sandbox->bundle));
    binding.record = json_dumps(sandbox->record, JSON_COMPACT);
    put_binding(&body, &binding);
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
    AUTO_FREE char *workspace = spec->workspace ? resolve_workspace(state, spec->workspace) : NULL;
    if ((spec->workspace && !workspace) || (spec->name && check_name("sandbox", spec->name) < 0) ||
        (spec->bundle && bundle_check_path(spec->bundle) < 0))
        return -1;
    if (spec->task && strlen(spec->task) > TASK_MAX_LENGTH)
        return fail("the task is longer than the limit of %s", format_size(TASK_MAX_LENGTH).text);
    if (spec->base && (!workspace || !*spec->base))
        return fail("--base needs a revision, and a workspace");
    AUTO_CLOSE int scan_order = scan_order_new(spec->policy);
    if (scan_order < 0 || scan_order_prepare(scan_order, spec->policy, workspace, spec->base) < 0)
        return -1;
    AUTO_CLOSE int key = open_key(state, spec->policy, workspace);
    if (key < 0)
        return -1;
    AUTO_FRESH Fresh fresh = NO_FRESH;
    Packing packing = {state, spec, workspace};
    bool warm = pool_take(state, spec->policy, &fresh);
    int result = warm ? pack(&fresh, &packing) : fresh_start(state, spec->policy, &fresh, pack, &packing);
    if (result == 0) {
        *sandbox = (Sandbox){.record = describe(&packing, &fresh, warm), .socket = fresh.socket};
        result = bind_vm(state, spec, fresh.image_id, FDS(scan_order, key), sandbox);
    }
    json_decref(packing.origin);
    if (result == 0) {
        take_fd(&fresh.socket);
        json_object_set_new(sandbox->record, "start_us", json_integer(monotonic_us() - begun));
        if (!fresh.machine.kvm && spec->policy->kvm == KVM_AUTO)
            notify("KVM does not work here, so the VM runs in slower software emulation; `cordon doctor` "
                   "says why");
        return 0;
    }
    /* The supervisor hangs up once it has cleared everything away. */
    AUTO_FREE char *reason = string_copy(failure());
    if (fresh.socket >= 0 && shutdown(fresh.socket, SHUT_WR) == 0)
        wait_for(fresh.socket, POLLRDHUP, deadline_in(5000));
    sandbox->socket = -1;
    sandbox_close(sandbox);
    return fail("%s", reason);
}
