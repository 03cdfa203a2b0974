#include "cli/options.h"

/* An option whose value is OPTION_SETTING + N sets policy_keys[N]. */
enum {
    OPTION_WORKSPACE = 256,
    OPTION_NO_WORKSPACE,
    OPTION_OUT,
    OPTION_NAME,
    OPTION_POLICY,
    OPTION_JSON,
    OPTION_POOL,
    OPTION_SETTING
};

static const char *const policy_keys[] = {"workspace.include", "workspace.artifacts", "image",
                                          "isolation",         "limits.cpus",         "limits.memory",
                                          "limits.disk",       "limits.timeout",      "root"};

static const struct option long_options[] = {{"include", required_argument, NULL, OPTION_SETTING},
                                             {"artifact", required_argument, NULL, OPTION_SETTING + 1},
                                             {"image", required_argument, NULL, OPTION_SETTING + 2},
                                             {"isolation", required_argument, NULL, OPTION_SETTING + 3},
                                             {"cpus", required_argument, NULL, OPTION_SETTING + 4},
                                             {"memory", required_argument, NULL, OPTION_SETTING + 5},
                                             {"disk", required_argument, NULL, OPTION_SETTING + 6},
                                             {"timeout", required_argument, NULL, OPTION_SETTING + 7},
                                             {"root", no_argument, NULL, OPTION_SETTING + 8},
                                             {"workspace", required_argument, NULL, OPTION_WORKSPACE},
                                             {"no-workspace", no_argument, NULL, OPTION_NO_WORKSPACE},
                                             {"out", required_argument, NULL, OPTION_OUT},
                                             {"name", required_argument, NULL, OPTION_NAME},
                                             {"policy", required_argument, NULL, OPTION_POLICY},
                                             {"json", no_argument, NULL, OPTION_JSON},
                                             {"pool", required_argument, NULL, OPTION_POOL},
                                             HELP_OPTION,
                                             {0}};

void sandbox_options_free(SandboxOptions *options) {
    policy_free(&options->policy);
}

int policy_add_variable(Policy *policy, const char *text) {
    bool assigned = strchr(text, '=');
    if (policy_set(policy, policy_find(assigned ? "environment.set" : "environment.pass"), text) < 0)
        return fail_context("-e");
    if (!assigned && !getenv(text))
        notify("-e %s passes nothing, since that variable is not set", text);
    return 0;
}

int policy_check_organisation(const Policy *policy) {
    AUTO_POLICY Policy organisation = {0};
    return policy_read_organisation(&organisation) < 0 ? -1 : policy_check_within(policy, &organisation);
}

/* The policy file lies under the options wherever it stands among them, so it is read in a pass of its own.
 */
static int read_policy_file(Policy *policy, int count, char **arguments) {
    const char *path = NULL;
    int option;
    while ((option = next_option(count, arguments, "+te:", long_options)) > 0) {
        if (option == OPTION_POLICY && path)
            return fail("--policy can be given only once");
        path = option == OPTION_POLICY ? optarg : path;
    }
    optind = 0;
    if (option < 0 || policy_start(policy) < 0)
        return -1;
    return path ? policy_read(policy, path) : 0;
}

static bool decides_machine(int option) {
    return option == OPTION_POOL || option == OPTION_POLICY ||
           (option >= OPTION_SETTING + 2 && option <= OPTION_SETTING + 6);
}

int sandbox_options_parse(SandboxOptions *options, int count, char **arguments) {
    bool no_workspace = false;
    SandboxSpec *spec = &options->spec;
    spec->policy = &options->policy;
    if (read_policy_file(&options->policy, count, arguments) < 0)
        return -1;
    for (int option; (option = next_option(count, arguments, "+te:", long_options)) > 0;) {
        int setting = option - OPTION_SETTING;
        if (options->for_pool ? !decides_machine(option) : option == OPTION_POOL)
            return fail(
                options->for_pool
                    ? "serve takes only the options that decide the machine; see `cordon serve --help`"
                    : "--pool is an option of `cordon serve`");
        options->pool = option == OPTION_POOL ? optarg : options->pool;
        if (setting >= 0 && policy_set(&options->policy, policy_find(policy_keys[setting]),
                                       long_options[setting].has_arg ? optarg : "true") < 0)
            return fail_context("--%s", long_options[setting].name);
        if (option == 'e' && policy_add_variable(&options->policy, optarg) < 0)
            return -1;
        spec->workspace = option == OPTION_WORKSPACE ? optarg : spec->workspace;
        spec->bundle = option == OPTION_OUT ? optarg : spec->bundle;
        spec->name = option == OPTION_NAME ? optarg : spec->name;
        no_workspace |= option == OPTION_NO_WORKSPACE;
        options->terminal |= option == 't';
        options->json |= option == OPTION_JSON;
    }
    if (no_workspace && spec->workspace)
        return fail("--workspace and --no-workspace cannot both be given");
    if (!no_workspace && !spec->workspace)
        spec->workspace = ".";
    return policy_check_organisation(&options->policy);
}
