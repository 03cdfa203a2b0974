#include "cli/options.h"

#include "policy/items.h"

/* An option whose value is OPTION_SETTING + N is setting_options[N]. */
enum {
    OPTION_WORKSPACE = 256,
    OPTION_NO_WORKSPACE,
    OPTION_NO_PRESETS,
    OPTION_OUT,
    OPTION_NAME,
    OPTION_TASK,
    OPTION_BASE,
    OPTION_POLICY,
    OPTION_JSON,
    OPTION_POOL,
    OPTION_SETTING
};

static const struct {
    const char *name, *key;
    bool decides_machine;
} setting_options[] = {
    {"image", "image", true},
    {"isolation", "isolation", true},
    {"cpus", "limits.cpus", true},
    {"memory", "limits.memory", true},
    {"disk", "limits.disk", true},
    {"timeout", "limits.timeout"},
    {"root", "root"},
    {"profile", "profile"},
    {"include", "workspace.include"},
    {"artifact", "workspace.artifacts"},
    {"expose", "environment.expose"},
    {"allow", "network.allow"},
    {"deny", "network.deny"},
    {"resolve", "network.resolve"},
    {"publish", "network.publish"},
    {"ca-file", "network.ca_files"},
    {"secret", "secrets.pass"},
    {"unrestricted", "secrets.unrestricted"},
};

static const struct option other_options[] = {{"workspace", required_argument, NULL, OPTION_WORKSPACE},
                                              {"no-workspace", no_argument, NULL, OPTION_NO_WORKSPACE},
                                              {"no-presets", no_argument, NULL, OPTION_NO_PRESETS},
                                              {"out", required_argument, NULL, OPTION_OUT},
                                              {"name", required_argument, NULL, OPTION_NAME},
                                              {"task", required_argument, NULL, OPTION_TASK},
                                              {"base", required_argument, NULL, OPTION_BASE},
                                              {"policy", required_argument, NULL, OPTION_POLICY},
                                              {"json", no_argument, NULL, OPTION_JSON},
                                              {"pool", required_argument, NULL, OPTION_POOL},
                                              HELP_OPTION,
                                              {0}};

static int next_sandbox_option(int count, char **arguments) {
    struct option all[COUNT_OF(setting_options) + COUNT_OF(other_options)];
    for (size_t i = 0; i < COUNT_OF(setting_options); i++)
        all[i] = (struct option){
            setting_options[i].name,
            policy_find(setting_options[i].key)->type == SETTING_BOOLEAN ? no_argument : required_argument,
            NULL, OPTION_SETTING + (int)i};
    memcpy(all + COUNT_OF(setting_options), other_options, sizeof other_options);
    return next_option(count, arguments, "+te:", all);
}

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
    if (policy_read_organisation(&organisation) < 0 || policy_check_within(policy, &organisation) < 0)
        return -1;
    return policy_check_variables(policy, &organisation);
}

/* The policy file lies under the options wherever it stands among them, so it is read in a pass of its own.
 */
static int read_policy_file(Policy *policy, int count, char **arguments) {
    const char *path = NULL;
    bool no_presets = false;
    int option;
    while ((option = next_sandbox_option(count, arguments)) > 0) {
        if (option == OPTION_POLICY && path)
            return fail("--policy can be given only once");
        path = option == OPTION_POLICY ? optarg : path;
        no_presets |= option == OPTION_NO_PRESETS;
    }
    optind = 0;
    if (option < 0 || policy_start(policy) < 0 || (path && policy_read(policy, path) < 0))
        return -1;
    if (no_presets)
        strings_free(&policy->presets);
    return 0;
}

static bool decides_machine(int option) {
    return option == OPTION_POOL || option == OPTION_POLICY ||
           (option >= OPTION_SETTING && setting_options[option - OPTION_SETTING].decides_machine);
}

static int set_from_option(Policy *policy, int index) {
    const char *key = setting_options[index].key;
    if (equal(key, "network.allow") && is_preset(optarg))
        key = "network.presets";
    if (policy_set(policy, policy_find(key), optarg ? optarg : "true") < 0)
        return fail_context("--%s", setting_options[index].name);
    return 0;
}

int sandbox_options_parse(SandboxOptions *options, int count, char **arguments) {
    bool no_workspace = false;
    SandboxSpec *spec = &options->spec;
    spec->policy = &options->policy;
    if (read_policy_file(&options->policy, count, arguments) < 0)
        return -1;
    for (int option; (option = next_sandbox_option(count, arguments)) > 0;) {
        int setting = option - OPTION_SETTING;
        if (options->for_pool ? !decides_machine(option) : option == OPTION_POOL)
            return fail(
                options->for_pool
                    ? "serve takes only the options that decide the machine; see `cordon serve --help`"
                    : "--pool is an option of `cordon serve`");
        options->pool = option == OPTION_POOL ? optarg : options->pool;
        if (setting >= 0 && set_from_option(&options->policy, setting) < 0)
            return -1;
        if (option == 'e' && policy_add_variable(&options->policy, optarg) < 0)
            return -1;
        spec->workspace = option == OPTION_WORKSPACE ? optarg : spec->workspace;
        spec->bundle = option == OPTION_OUT ? optarg : spec->bundle;
        spec->name = option == OPTION_NAME ? optarg : spec->name;
        spec->task = option == OPTION_TASK ? optarg : spec->task;
        spec->base = option == OPTION_BASE ? optarg : spec->base;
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
