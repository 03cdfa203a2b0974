/* Making the configuration. It is apart from config.c so that supervisors need not load the policy's parsers.
 */
#include "forge/config.h"

#include <ctype.h>

#include "base/error.h"
#include "base/file.h"
#include "base/message.h"
#include "egress/config.h"
#include "forge/gateway.h"
#include "forge/packs.h"
#include "policy/refs.h"
#include "policy/remote.h"
#include "policy/rule.h"

#define APP_KEY_LIMIT (32 * KIB)

static int check_token(const Policy *policy, const char *token) {
    for (const char *next = token; *next; next++)
        if (!isgraph((uint8_t)*next))
            return fail("%s holds a space, a line break or another character that no token has",
                        policy->git_token);
    if (*token && (strlen(token) < SECRET_MIN_LENGTH || strlen(token) > SECRET_MAX_LENGTH))
        return fail("%s must have from %d to %d characters", policy->git_token, SECRET_MIN_LENGTH,
                    SECRET_MAX_LENGTH);
    return 0;
}

/* As a secret, it would let the guest push past the gateway. */
static int check_no_secret(const Policy *policy, const char *token) {
    for (size_t i = 0; *token && i < policy->secrets.count; i++) {
        AUTO_STRINGS Strings hosts = {0};
        AUTO_FREE char *name = secret_parse(policy->secrets.items[i], &hosts);
        const char *value = name ? getenv(name) : NULL;
        if (value && strstr(value, token))
            return fail("the secret %s is the repository's token, with which the guest could push past the "
                        "gateway. Give the secret a token of its own",
                        name);
    }
    return 0;
}

static int check_not_denied(const Policy *policy, const RemoteAddress *address) {
    if (host_is_metadata(address->host.name))
        return fail("a cloud's metadata service is never allowed");
    for (size_t i = 0; i < policy->deny.count; i++) {
        AUTO_RULE Rule rule = {0};
        if (rule_parse(policy->deny.items[i], &rule) == 0 && !rule_is_limited(&rule) &&
            rule_matches_host(&rule, address->host.name, address->port, true))
            return fail("the rule '%s' denies the repository's host", policy->deny.items[i]);
    }
    return 0;
}

static int read_app_key(const Policy *policy, const char *workspace, Buffer *key) {
    if (equal(policy->app_id, "none") != equal(policy->app_key_file, "none"))
        return fail("a GitHub App needs both git.app_id and git.app_key_file");
    if (equal(policy->app_id, "none"))
        return 0;
    if (workspace && path_is_within(policy->app_key_file, workspace))
        return fail("the App's key %s is in the workspace, where the guest could get it",
                    policy->app_key_file);
    if (read_file(AT_FDCWD, policy->app_key_file, key, APP_KEY_LIMIT) < 0)
        return fail_context("git.app_key_file");
    return strstr(buffer_text(key), "PRIVATE KEY-----")
               ? 0
               : fail("%s holds no private key in PEM form", policy->app_key_file);
}

static char *api_of(const Policy *policy, const RemoteAddress *address) {
    const char *host = address->host.name;
    AUTO_FREE char *origin = remote_origin(address);
    if (!equal(policy->git_api, "auto"))
        return string_copy(policy->git_api);
    return equal(host, "github.com") || host_is_under(host, "ghe.com") ? string_format("https://api.%s", host)
                                                                       : string_format("%s/api/v3", origin);
}

json_t *forge_config_new(const Policy *policy, const char *url, const char *workspace) {
    RemoteAddress address;
    AUTO_BUFFER Buffer key = {0};
    AUTO_BUFFER Buffer certificates = {0};
    AUTO_FREE char *bundle = NULL;
    const char *token = equal(policy->app_id, "none") ? getenv(policy->git_token) : NULL;
    token = token ? token : "";
    if (remote_parse(url, &address) < 0 || check_not_denied(policy, &address) < 0 ||
        check_token(policy, token) < 0 || check_no_secret(policy, token) < 0 ||
        read_app_key(policy, workspace, &key) < 0 || egress_authorities(policy, &certificates, &bundle) < 0)
        return NULL;
    if (!ref_is_protected(&policy->protected_branches, "refs/heads/main") &&
        !ref_is_protected(&policy->protected_branches, "refs/heads/master"))
        notify("git.protected covers neither main nor master, so a push to them needs no approval: a "
               "policy's list replaces the default");
    AUTO_FREE char *normal = remote_url(&address);
    AUTO_FREE char *identity = remote_identity(&address);
    AUTO_FREE char *api = api_of(policy, &address);
    AUTO_JSON json_t *upstream = egress_upstream(policy);
    return json_pack("{ss ss so ss ss si ss so so so so ss ss so sI sb}", "repository", normal, "identity",
                     identity, "api", json_text(api), "user", policy->git_user, "token", token,
                     "token_expires", 0, "app_id", key.length ? policy->app_id : "", "app_key",
                     json_text(buffer_text(&key)), "certificates", json_text(buffer_text(&certificates)),
                     "bundle", json_text(bundle ? bundle : ""), "resolve", json_texts(&policy->resolve),
                     "proxy", json_get_text(upstream, "https"), "no_proxy", json_get_text(upstream, "direct"),
                     "protected", json_texts(&policy->protected_branches), "push_size",
                     (json_int_t)policy->push_size, "evidence", policy->push_evidence != 0);
}

/* After those that the user gave. */
static void configure_git(Strings *environment, const char *key, const char *value) {
    static const char counter[] = "GIT_CONFIG_COUNT=";
    unsigned long count = 0;
    for (size_t i = 0; i < environment->count; i++)
        if (starts_with(environment->items[i], counter))
            count = strtoul(environment->items[i] + strlen(counter), NULL, 10);
    strings_add_owned(environment, string_format("GIT_CONFIG_KEY_%lu=%s", count, key));
    strings_add_owned(environment, string_format("GIT_CONFIG_VALUE_%lu=%s", count, value));
    strings_add_owned(environment, string_format("%s%lu", counter, count + 1));
}

int forge_admit_guest(json_t *config, const Policy *policy, Strings *environment) {
    static const char *const ssh_forms[][2] = {
        {"git@", ":"}, {"git@", ":/"}, {"ssh://git@", "/"}, {"ssh://git@", ":22/"}};
    static const char rewrite[] = "url.http://" GATEWAY_HOST GATEWAY_PATH ".insteadOf";
    RemoteAddress address;
    uint8_t random[PLACEHOLDER_RANDOM_BYTES];
    char token[2 * sizeof random + 1];
    if (remote_parse(policy->repository, &address) < 0 || random_bytes(random, sizeof random) < 0)
        return -1;
    text_hex(token, random, sizeof random);
    AUTO_FREE char *header = string_format(GATEWAY_TOKEN_HEADER ": %s", token);
    configure_git(environment, "http.http://" GATEWAY_HOST "/.extraHeader", header);
    configure_git(environment, rewrite, json_get_text(config, "identity"));
    for (size_t i = 0; i < COUNT_OF(ssh_forms); i++) {
        AUTO_FREE char *url =
            string_format("%s%s%s%s", ssh_forms[i][0], address.host.name, ssh_forms[i][1], address.path);
        configure_git(environment, rewrite, url);
    }
    json_int_t expires =
        policy->secret_lifetime_ms ? secret_clock() + (int64_t)policy->secret_lifetime_ms : 0;
    return json_object_update_new(config,
                                  json_pack("{ss sI}", "guest_token", token, "guest_expires", expires));
}
