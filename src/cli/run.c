/* The verbs that make a sandbox: run and create. */
#include <limits.h>
#include <stdio.h>

#include "cli/attach.h"
#include "cli/options.h"
#include "cli/report.h"
#include "sandbox/derive.h"
#include "trust/approval.h"

/* For a sandbox that cannot be finished. */
static int report_loss(const State *state, Sandbox *sandbox) {
    AUTO_FREE char *reason = string_copy(failure());
    bool quarantined = sandbox_was_quarantined(state, sandbox);
    sandbox_abandon(state, sandbox);
    if (!quarantined)
        return fail("%s (bundle: %s)", reason, sandbox->bundle);
    report_quarantine(sandbox->quarantine);
    notify("bundle: %s", sandbox->bundle);
    return EXIT_QUARANTINED;
}

/* Ends the sandbox. Without a `command`, that is because of a hold or of the recorded failure. */
static int conclude(const State *state, Sandbox *sandbox, const Command *command,
                    const CommandResult *ending) {
    AUTO_JSON json_t *hold = TAKE(sandbox->hold);
    bool stays = !json_is_array(json_object_get(sandbox->record, "command"));
    AUTO_JSON json_t *result =
        command || (hold && !stays) ? sandbox_finish(sandbox, NULL, true) : sandbox_give_up(sandbox);
    if (!result)
        return report_loss(state, sandbox);
    report_limits(sandbox, json_object_get(result, "limits_reached"));
    const json_t *quarantine = json_object_get(result, "quarantine");
    int status = json_is_object(quarantine) ? report_quarantine(quarantine)
                 : hold                     ? report_hold(hold)
                 : command                  ? report_command(command, ending)
                                            : -1;
    if (status == EXIT_HELD && hold && stays) {
        notify("that request has ended with its sandbox: give --wait, to have it granted in time");
        return status;
    }
    if (!command && status < 0)
        report_refusals(json_object_get(json_object_get(result, "network"), "refusals"));
    return report_bundle(sandbox, result) < 0 ? -1 : status;
}

static int make(State *state, SandboxOptions *options, Sandbox *sandbox) {
    if (state_open(state) < 0 ||
        (options->agent.kind && agent_layer(state, &options->agent, &options->policy) < 0))
        return -1;
    return sandbox_create(state, &options->spec, sandbox);
}

static int prepare(const State *state, SandboxOptions *options, Sandbox *sandbox) {
    derive_warn_if_stale(state, sandbox);
    if (options->agent.kind && agent_settle(state, &options->agent, sandbox) < 0)
        return -1;
    return services_start(state, sandbox, &options->services);
}

static int run(int count, char **arguments) {
    AUTO_SANDBOX_OPTIONS SandboxOptions options = {.for_task = true};
    AUTO_COMMAND Command command = {0};
    AUTO_STATE State state = {0};
    AUTO_SANDBOX Sandbox sandbox = {0};
    AUTO_COMMAND_RESULT CommandResult ending = {0};
    if (sandbox_options_parse(&options, count, arguments) < 0 ||
        expect_words(count, arguments, !options.agent.kind, INT_MAX, "the command to run") < 0)
        return -1;
    if (options.json)
        return fail("run has no --json, since stdout is the command's: read result.json in the bundle");
    strings_add_all(&command.arguments, (const char *const *)arguments + optind);
    command.terminal = options.terminal;
    if (!command.arguments.count)
        agent_command(&options.agent, options.spec.task, &command);
    options.spec.command = &command.arguments;
    if (make(&state, &options, &sandbox) < 0)
        return -1;
    report_published(&sandbox);
    if (prepare(&state, &options, &sandbox) < 0)
        return conclude(&state, &sandbox, NULL, NULL);
    CommandTerms terms = {.timeout_ms = options.policy.timeout_ms, .is_main = true};
    if (attach_and_run(&state, &sandbox, &command, terms, &ending) < 0 && !sandbox.hold)
        return ending.has_ended ? conclude(&state, &sandbox, NULL, NULL) : report_loss(&state, &sandbox);
    services_report_failures(&options.services);
    return conclude(&state, &sandbox, &command, &ending);
}

const Verb verb_run = {
    "run", run, "Run one command in a fresh sandbox, and keep only its bundle",
    "[OPTIONS] -- COMMAND...\n\nWith --agent and no command, it starts the agent, on --task if that is "
    "given.\n\n  -t                 give it a terminal\n" TASK_OPTIONS_HELP SANDBOX_OPTIONS_HELP};

static int create(int count, char **arguments) {
    AUTO_SANDBOX_OPTIONS SandboxOptions options = {.for_task = true};
    AUTO_STATE State state = {0};
    AUTO_SANDBOX Sandbox sandbox = {0};
    if (sandbox_options_parse(&options, count, arguments) < 0 ||
        expect_words(count, arguments, 0, 0, NULL) < 0 || make(&state, &options, &sandbox) < 0)
        return -1;
    if (prepare(&state, &options, &sandbox) < 0)
        return conclude(&state, &sandbox, NULL, NULL);
    if (options.json)
        return print_json(sandbox.record);
    report_published(&sandbox);
    puts(sandbox_id(&sandbox));
    return 0;
}

const Verb verb_create = {
    "create", create, "Make a sandbox that stays until rm or --timeout, and print its id",
    "[OPTIONS]\n\n  --json             print its record\n" TASK_OPTIONS_HELP SANDBOX_OPTIONS_HELP};
