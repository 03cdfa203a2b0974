/* Making a sandbox: a supervisor restores a VM while a worker packs the workspace, and then the two are
 * bound. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "sandbox/control.h"
#include "sandbox/machine.h"
#include "sandbox/sandbox.h"
#include "sandbox/template.h"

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
    AUTO_FREE char *inside = string_format("%s/", path ? path : "");
    AUTO_FREE char *state_inside = string_format("%s/", state->path);
    if (folder < 0)
        fail_errno("cannot use \"%s\" as the workspace", given);
    else if (starts_with(inside, state_inside))
        fail("cannot use %s as the workspace: it is part of Cordon's state folder", given);
    else if (equal(path, "/"))
        fail("cannot use / as the workspace: name a project's folder with --workspace, or give "
             "--no-workspace");
    else
        return TAKE(path);
    return NULL;
}

static json_t *describe(const SandboxSpec *spec, const Image *image, const Machine *machine,
                        const char *workspace) {
    const Policy *policy = spec->policy;
    return json_pack("{si sn ss? so s{ss ss} s{ss ss} s{sI sI sI sI sb} so ss}", "version", RECORD_VERSION,
                     "id", "name", spec->name, "command",
                     spec->command ? json_texts(spec->command) : json_null(), "image", "name", policy->image,
                     "id", image->id, "isolation", "vmm", vmm_driver(machine->backend)->name, "accelerator",
                     machine->kvm ? "kvm" : "emulation", "resources", "cpus", (json_int_t)machine->cpus,
                     "memory", (json_int_t)machine->memory, "disk", (json_int_t)machine->disk, "processes",
                     (json_int_t)policy->processes, "root", (int)policy->root, "workspace",
                     workspace ? json_pack("{so}", "path", json_text(workspace)) : json_null(), "created",
                     format_now().text);
}

/* `launched` gets the supervisor's first reply. */
static int launch(const State *state, const Image *image, const Machine *machine, const Template *template,
                  Sandbox *sandbox, Message *launched) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_FREE char *program = find_helper(SUPERVISOR_PROGRAM);
    AUTO_FREE char *search_path = string_format("PATH=%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    AUTO_CLOSE int theirs = -1;
    AUTO_CHILD Child starter = {0};
    put_machine(&body, machine);
    put_string(&body, state->path);
    close_fd(&sandbox->socket);
    if (!program || socket_pair(SOCK_SEQPACKET, &sandbox->socket, &theirs) < 0 ||
        message_send(sandbox->socket, CONTROL_LAUNCH, &body,
                     FDS(state->fd, image->root, template->snapshot.memory, template->snapshot.devices)) < 0)
        return -1;
    Spawn spawn = {.path = program,
                   .arguments = (char *[]){program, NULL},
                   .environment = (char *[]){search_path, "TZ=UTC0", NULL},
                   .fds = {-1, -1, -1, theirs},
                   .fd_count = WORKER_SOCKET + 1};
    if (child_start(&starter, &spawn) < 0)
        return -1;
    close_fd(&theirs);
    if (child_wait(&starter, NO_DEADLINE) < 0 || sandbox_await(sandbox, launched) < 0)
        return -1;
    json_object_set_new(sandbox->record, "id", json_string(get_string(&launched->body)));
    return 0;
}

static int pack(const State *state, const Policy *policy, const char *workspace, const Message *launched,
                Sandbox *sandbox) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_STRINGS Strings withheld = {0};
    put_string(&body, workspace);
    put_strings(&body, &policy->include);
    put_string(&body, getenv("HOME"));
    put_string(&body, getenv("XDG_CONFIG_HOME"));
    if (worker_run(WORKSPACE_WORKER, WORKSPACE_PACK, &body,
                   FDS(state->fd, message_fd(launched, 0), message_fd(launched, 1)), &reply) < 0)
        return fail_context("cannot copy the workspace %s", workspace);
    get_strings(&reply.body, &withheld);
    json_object_set_new(json_object_get(sandbox->record, "workspace"), "withheld", json_texts(&withheld));
    return 0;
}

static int start_vm(const State *state, const SandboxSpec *spec, const char *workspace, Sandbox *sandbox) {
    AUTO_IMAGE Image image = {0};
    Machine machine;
    if (image_open(state, spec->policy->image, &image) < 0 ||
        machine_choose(state, &image, spec->policy, &machine) < 0)
        return -1;
    *sandbox = (Sandbox){.record = describe(spec, &image, &machine, workspace), .socket = -1};
    for (bool last_try = false;; last_try = true) {
        AUTO_TEMPLATE Template template = {0};
        AUTO_MESSAGE Message launched = {0};
        if (template_open(state, &image, &machine, &template) < 0 ||
            launch(state, &image, &machine, &template, sandbox, &launched) < 0 ||
            (workspace && pack(state, spec->policy, workspace, &launched, sandbox) < 0))
            return -1;
        if (sandbox_await(sandbox, NULL) == 0)
            return 0;
        /* A template that was damaged on disk would otherwise fail for ever. */
        if (errno != EREMOTE || last_try)
            return fail_context("cannot start the virtual machine");
        if (template_discard(state, &template) < 0)
            return -1;
    }
}

static int bind_vm(const SandboxSpec *spec, Sandbox *sandbox) {
    static const char *const harmless[] = {"TERM", "COLORTERM", "NO_COLOR", "CI"};
    const Policy *policy = spec->policy;
    AUTO_BUFFER Buffer body = {0};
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

    bool existed = spec->bundle && access(spec->bundle, F_OK) == 0;
    AUTO_CLOSE int folder = spec->bundle ? bundle_open(spec->bundle, &sandbox->bundle) : -1;
    if (spec->bundle && folder < 0)
        return -1;
    string_set(&binding.bundle, sandbox->bundle);
    json_object_set_new(sandbox->record, "bundle", json_text(sandbox->bundle));
    binding.record = json_dumps(sandbox->record, JSON_COMPACT);
    put_binding(&body, &binding);
    if (sandbox_ask(sandbox, CONTROL_BIND, &body, spec->bundle ? FDS(folder) : NULL, NULL) == 0)
        return 0;
    if (spec->bundle && !existed)
        rmdir(spec->bundle);
    return -1;
}

int sandbox_create(const State *state, const SandboxSpec *spec, Sandbox *sandbox) {
    AUTO_FREE char *workspace = spec->workspace ? resolve_workspace(state, spec->workspace) : NULL;
    if ((spec->workspace && !workspace) || (spec->name && check_name("sandbox", spec->name) < 0) ||
        (spec->bundle && bundle_check_path(spec->bundle) < 0))
        return -1;
    if (start_vm(state, spec, workspace, sandbox) == 0 && bind_vm(spec, sandbox) == 0)
        return 0;
    /* The supervisor hangs up once it has cleared everything away. */
    AUTO_FREE char *reason = string_copy(failure());
    if (sandbox->record && shutdown(sandbox->socket, SHUT_WR) == 0)
        wait_for(sandbox->socket, POLLRDHUP, deadline_in(5000));
    sandbox_close(sandbox);
    return fail("%s", reason);
}
