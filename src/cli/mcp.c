/* `cordon mcp`: a sandbox as an agent's tools. */
#include "mcp/mcp.h"

#include <unistd.h>

#include "cli/options.h"
#include "cli/report.h"

static int check_options(SandboxOptions *options) {
    if (options->terminal || options->json)
        return fail("mcp has no -t and no --json, since stdout is the protocol's");
    if (options->spec.wait)
        return fail(
            "mcp has no --wait: a call that is held returns at once, and is made again after the grant");
    if (options->policy.trust_command)
        notify("an agent's commands are never trusted, so taint.trust_command does not count here");
    options->policy.trust_command = false;
    options->spec.is_tied = true;
    return options->spec.bundle ? bundle_check_path(options->spec.bundle) : 0;
}

/* The lock stays taken, so that a call that is still under way makes no sandbox. */
static int end_session(Session *session) {
    AUTO_SANDBOX Sandbox sandbox = {0};
    pthread_mutex_lock(&session->making);
    if (!session->sandbox.record || sandbox_connect_again(session->state, &session->sandbox, &sandbox) < 0)
        return 0;
    AUTO_JSON json_t *result = sandbox_finish(&sandbox, NULL, false);
    const json_t *quarantine = json_object_get(result, "quarantine");
    int status = json_is_object(quarantine) ? report_quarantine(quarantine) : 0;
    return !result || report_bundle(&sandbox, result) < 0 ? -1 : status;
}

static int mcp(int count, char **arguments) {
    /* Static, since threads are left behind. */
    static SandboxOptions options;
    static State state;
    static Session session = {&state, &options.spec, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    if (sandbox_options_parse(&options, count, arguments) < 0 ||
        expect_words(count, arguments, 0, 0, NULL) < 0 || check_options(&options) < 0 ||
        state_open(&state) < 0)
        return -1;
    if (isatty(STDIN_FILENO))
        notify("this speaks the Model Context Protocol, and is for an agent to start; Ctrl-D ends it");
    return mcp_serve(&session) < 0 ? -1 : end_session(&session);
}

const Verb verb_mcp = {"mcp", mcp,
                       "Give an agent tools that work in one sandbox, over the Model Context Protocol",
                       "[OPTIONS]\n\nThose of `cordon create`, without --json, --wait, --trust-command, -t, "
                       "--agent and --service"};
