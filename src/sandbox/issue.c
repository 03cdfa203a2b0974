#include "sandbox/issue.h"

#include <strings.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "forge/jobs.h"
#include "policy/remote.h"
#include "sandbox/control.h"
#include "sandbox/provenance.h"

#define USUAL_SERVER "https://github.com/any/repository"
#define URL_FORM "--issue needs https://HOST/OWNER/NAME/issues/NUMBER, or the same with /pull/"

void issue_free(Issue *issue) {
    if (issue->record)
        close_fd(&issue->text);
    json_decref(issue->record);
    issue->record = NULL;
}

/* Returns the URL in its normal form. A link to one comment means the whole issue. */
static char *parse_url(const char *given, RemoteAddress *repository, uint64_t *number) {
    AUTO_FREE char *url = string_from(given, strcspn(given, "?#"));
    if (strncasecmp(url, "https://", strlen("https://")) != 0)
        return fail(URL_FORM), NULL;
    if (remote_parse(url, repository) < 0)
        return fail_context(URL_FORM), NULL;
    char *name = strchr(repository->path, '/'), *kind = name ? strchr(name + 1, '/') : NULL;
    if (!kind || repository->suffixed || !(starts_with(kind, "/issues/") || starts_with(kind, "/pull/")) ||
        parse_count(strchr(kind + 1, '/') + 1, number) < 0 || !*number)
        return fail(URL_FORM), NULL;
    char *normal = remote_identity(repository);
    *kind = 0;
    return normal;
}

/* The credential, and the API's address, are those of the repository's server. No other gets them, since
 * the issue's URL may be a stranger's choice. */
static json_t *config_for(const Policy *policy, const RemoteAddress *address, const char *workspace) {
    AUTO_FREE char *url = remote_url(address);
    Policy borrowed = *policy;
    RemoteAddress own;
    const char *server = !equal(policy->repository, "none") ? policy->repository
                         : equal(policy->git_api, "auto")   ? USUAL_SERVER
                                                            : url;
    if (remote_parse(server, &own) < 0)
        return NULL;
    if (!remote_same_server(&own, address)) {
        borrowed.git_token = "";
        borrowed.app_id = borrowed.app_key_file = "none";
        borrowed.git_api = "auto";
    }
    return forge_config_new(&borrowed, url, workspace);
}

int issue_fetch(const SandboxSpec *spec, const char *workspace, Issue *issue) {
    if (!spec->issue)
        return 0;
    AUTO_BUFFER Buffer body = {0};
    RemoteAddress address;
    uint64_t number = 0;
    Digest digest;
    AUTO_FREE char *url = parse_url(spec->issue, &address, &number);
    if (!url || policy_check_issue_host(&address) < 0)
        return -1;
    AUTO_JSON json_t *config = config_for(spec->policy, &address, workspace);
    AUTO_CLOSE int config_file = config ? json_to_file("forge", config) : -1;
    AUTO_CLOSE int text = config_file < 0 ? -1 : make_memory_file("issue");
    put_u64(&body, number);
    put_string(&body, url);
    if (text < 0 || worker_run(FORGE_WORKER, FORGE_ISSUE, &body, FDS(config_file, text), NULL) < 0 ||
        digest_of_file(text, &digest) < 0)
        return fail_context("cannot fetch %s", url);
    issue->record = json_pack("{ss ss sb}", "url", url, "sha256", digest.digits, "trusted", false);
    issue->text = take_fd(&text);
    return 0;
}

static int copy_in(Sandbox *sandbox, int text) {
    AUTO_BUFFER Buffer rights = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message service = {0};
    put_u8(&rights, RIGHTS_INIT);
    put_string(&body, ISSUE_PATH);
    if (fchmod(text, 0444) < 0 || lseek(text, 0, SEEK_SET) < 0)
        return fail_errno("cannot read it");
    if (sandbox_ask(sandbox, CONTROL_FILES, &rights, NULL, &service) < 0)
        return -1;
    return worker_run(WORKSPACE_WORKER, WORKSPACE_COPY_IN, &body, FDS(message_fd(&service, 0), text), NULL);
}

int issue_deliver(const SandboxSpec *spec, const Issue *issue, Sandbox *sandbox) {
    Origin origin = {false, "issue", json_get_text(issue->record, "url")};
    if (!issue->record ||
        (sandbox_record_file(sandbox, origin, issue->text) == 0 && copy_in(sandbox, issue->text) == 0))
        return 0;
    fail_context("cannot hand the issue to the sandbox");
    KEEP_FAILURE;
    if (!spec->command)
        json_decref(sandbox_finish(sandbox, NULL, true));
    return -1;
}
