#include "egress/forge.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "base/error.h"
#include "base/json.h"
#include "egress/graphql.h"
#include "egress/target.h"
#include "policy/rule.h"

typedef enum Call { CALL_OTHER, CALL_FETCH, CALL_TEXT, CALL_REVIEW, CALL_GRAPHQL } Call;

/* POST requests. In a path, * is one name and # a number; on GitHub Enterprise Server, /api/v3 comes first.
 */
static const struct {
    Forge forge;
    const char *path;
    Call call;
} calls[] = {
    {FORGE_GITHUB, "/graphql", CALL_GRAPHQL},
    {FORGE_GITHUB, "/api/graphql", CALL_GRAPHQL},
    {FORGE_GITHUB, "/*/*/git-upload-pack", CALL_FETCH},
    {FORGE_GITHUB, "/repos/*/*/pulls", CALL_TEXT},
    {FORGE_GITHUB, "/repos/*/*/pulls/#/comments", CALL_TEXT},
    {FORGE_GITHUB, "/repos/*/*/pulls/#/comments/#/replies", CALL_TEXT},
    {FORGE_GITHUB, "/repos/*/*/pulls/#/reviews", CALL_REVIEW},
    {FORGE_GITHUB, "/repos/*/*/issues/#/comments", CALL_TEXT},
    {FORGE_GITHUB, "/repos/*/*/commits/*/comments", CALL_TEXT},
    {FORGE_GITLAB, "/api/graphql", CALL_GRAPHQL},
    {FORGE_GITLAB, "/api/v4/projects/*/merge_requests", CALL_TEXT},
    {FORGE_GITLAB, "/api/v4/projects/*/merge_requests/#/notes", CALL_TEXT},
    {FORGE_GITLAB, "/api/v4/projects/*/merge_requests/#/discussions", CALL_TEXT},
    {FORGE_GITLAB, "/api/v4/projects/*/merge_requests/#/discussions/*/notes", CALL_TEXT},
    {FORGE_GITLAB, "/api/v4/projects/*/issues/#/notes", CALL_TEXT},
    {FORGE_GITLAB, "/api/v4/projects/*/issues/#/discussions", CALL_TEXT},
    {FORGE_GITLAB, "/api/v4/projects/*/issues/#/discussions/*/notes", CALL_TEXT},
    {FORGE_GITLAB, "/api/v4/projects/*/repository/commits/*/comments", CALL_TEXT},
};

static const char *const mutations[][6] = {
    [FORGE_GITHUB] = {"addComment", "addDiscussionComment", "addPullRequestReviewThreadReply",
                      "createPullRequest", "requestReviews"},
    [FORGE_GITLAB] = {"createNote", "createDiffNote", "createDiscussion", "mergeRequestCreate"},
};

Forge forge_of(const char *host) {
    if (starts_with(host, "github.") || host_is_under(host, "github.com") || host_is_under(host, "ghe.com"))
        return FORGE_GITHUB;
    return starts_with(host, "gitlab.") || host_is_under(host, "gitlab.com") ||
                   host_is_under(host, "gitlab-dedicated.com")
               ? FORGE_GITLAB
               : FORGE_NONE;
}

/* GitLab names a project by its path, with slashes and dots encoded. */
static const char *skip_name(Forge forge, const char *text) {
    while (isalnum((uint8_t)*text) || (*text && strchr("._-", *text)) ||
           (forge == FORGE_GITLAB && (!strncasecmp(text, "%2f", 3) || !strncasecmp(text, "%2e", 3))))
        text += *text == '%' ? 3 : 1;
    return text;
}

static bool matches(Forge forge, const char *pattern, const char *path) {
    for (; *pattern; pattern++) {
        const char *after = *pattern == '*'   ? skip_name(forge, path)
                            : *pattern == '#' ? path + strspn(path, "0123456789")
                                              : path + (*path == *pattern);
        if (after == path)
            return false;
        path = after;
    }
    return !*path;
}

/* Groups nest, so this has any number of segments. All else that GitLab serves is under /api or has a /-/. */
static bool is_gitlab_fetch(const char *path) {
    const char *next = path;
    while (*next == '/' && isalnum((uint8_t)next[1]))
        next = skip_name(FORGE_NONE, next + 1);
    return !*next && ends_with(path, ".git/git-upload-pack") && !starts_with(path, "/api/");
}

/* None of them has a query, whose parameters would count beside the body's. */
static Call find_call(Forge forge, const char *target) {
    if (forge == FORGE_GITLAB && is_gitlab_fetch(target))
        return CALL_FETCH;
    if (forge == FORGE_GITHUB && starts_with(target, "/api/v3/"))
        target += strlen("/api/v3");
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i].forge == forge && matches(forge, calls[i].path, target))
            return calls[i].call;
    return CALL_OTHER;
}

/* Places on GitLab that answer with other credentials. It takes an ending such as .json on any of them. */
static bool yields_tokens(const char *path) {
    static const char *const places[] = {"*/jwt/auth", "*/api/v4/*/variables", "*/api/v4/*/triggers",
                                         "*/api/v4/*/secure_files"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_FREE char *longer = string_format("%s[./]*", places[i]);
        if (fnmatch(places[i], path, FNM_CASEFOLD) == 0 || fnmatch(longer, path, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static int check_reading(Forge forge, const char *path, const char *target) {
    AUTO_BUFFER Buffer whole = {0};
    AUTO_FREE char *parted = path_with_slashes(path);
    AUTO_FREE char *loose = path_loosest(parted);
    /* A file in a repository may have any name. */
    bool is_file =
        fnmatch("/api/v4/projects/*/repository/files/*", path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    percent_decode(target, strlen(target), &whole);
    if (strcasestr(buffer_text(&whole), "git-receive-pack"))
        return fail("it would push");
    if (forge == FORGE_GITLAB && (yields_tokens(loose) && !is_file))
        return fail("it would fetch other credentials");
    bool graphql =
        strcasestr(loose, "/api/graphql") || strncasecmp(loose, "/graphql", strlen("/graphql")) == 0;
    return graphql && strchr(target, '?') ? fail("GraphQL must come by POST") : 0;
}

int forge_check_head(Forge forge, const Head *request) {
    AUTO_FREE char *path = target_decode_path(request->target);
    if (!path)
        return fail("its path is ambiguous");
    if (equal(request->method, "GET") || equal(request->method, "HEAD"))
        return check_reading(forge, path, request->target);
    Call call = equal(request->method, "POST") ? find_call(forge, request->target) : CALL_OTHER;
    if (call == CALL_OTHER)
        return fail("%s %s does none of these", request->method,
                    path_is_quotable(path) ? path : "on that path");
    if (call == CALL_FETCH)
        return equal(head_get(request, "content-type"), "application/x-git-upload-pack-request") &&
                       head_count(request, "content-type") == 1
                   ? 0
                   : fail("it is no fetch by git");
    return head_count(request, "content-encoding") ? fail("its body is compressed") : 1;
}

/* GitLab runs a line such as "/merge" in any comment or description. It drops carriage returns first, matches
 * in any case of any script, and can fill %{...} from commit messages. */
static int check_text(Forge forge, const char *text) {
    if (forge != FORGE_GITLAB)
        return 0;
    if (strstr(text, "%{"))
        return fail("its text has a template variable, which could become a quick action");
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line != 0) {
        const char *word = line + strspn(line, " \t\r\f\v"), *end = word + 1;
        while (*word == '/' && (isalpha((uint8_t)*end) || !isascii(*end) || *end == '_' || *end == '\r'))
            end++;
        if (*word == '/' && end > word + 1 && !(*end && strchr("/.-0123456789", *end)))
            return fail("a line of its text is a quick action");
    }
    return 0;
}

static int check_value(Forge forge, const char *key, json_t *value) {
    const char *name;
    json_t *inner;
    size_t index;
    if (starts_with(key, "_method") || strcasestr(key, "auto_merge") || strcasestr(key, "automerge") ||
        strcasestr(key, "merge_when"))
        return fail("one of its parameters could merge, or change its method");
    json_object_foreach (value, name, inner)
        if (check_value(forge, name, inner) < 0)
            return -1;
    json_array_foreach (value, index, inner)
        if (check_value(forge, "", inner) < 0)
            return -1;
    return json_is_string(value) ? check_text(forge, json_string_value(value)) : 0;
}

static int check_form(Forge forge, const Buffer *body) {
    AUTO_FREE char *copy = string_copy(buffer_text(body));
    /* Servers differ on whether a semicolon ends a field. */
    if (strcspn(copy, ";") != body->length)
        return fail("its form holds a NUL or a semicolon that is not encoded");
    for (char *plus = copy; (plus = strchr(plus, '+'));)
        *plus = ' ';
    for (char *rest = copy, *pair; (pair = strsep(&rest, "&"));) {
        AUTO_BUFFER Buffer decoded = {0};
        size_t length = strcspn(pair, "=");
        percent_decode(pair, length, &decoded);
        put_u8(&decoded, 0);
        size_t start = decoded.length;
        percent_decode(pair + length + (pair[length] != 0), strlen(pair + length) - (pair[length] != 0),
                       &decoded);
        AUTO_JSON json_t *value = json_text(buffer_text(&decoded) + start);
        if (strlen(buffer_text(&decoded)) + 1 != start ||
            start + strlen(buffer_text(&decoded) + start) != decoded.length)
            return fail("its body is malformed");
        if (check_value(forge, buffer_text(&decoded) + strspn(buffer_text(&decoded), "[] "), value) < 0)
            return -1;
    }
    return 0;
}

static bool is_allowed_mutation(Forge forge, const char *field) {
    for (const char *const *known = mutations[forge]; *known; known++)
        if (equal(field, *known))
            return true;
    return equal(field, "__typename");
}

static int check_graphql(Forge forge, json_t *call) {
    AUTO_STRINGS Strings fields = {0};
    AUTO_STRINGS Strings strings = {0};
    const char *key;
    json_t *value;
    json_object_foreach (call, key, value)
        if (!(equal(key, "query") || equal(key, "operationName") ||
              (equal(key, "variables") && !json_is_string(value))))
            return fail(
                "its GraphQL call has more than a query, an object of variables and an operation's name");
    if (graphql_read(json_get_text(call, "query"), &fields, &strings) < 0)
        return fail_context("its GraphQL cannot be checked");
    for (size_t i = 0; i < fields.count; i++)
        if (!is_allowed_mutation(forge, fields.items[i]))
            return fail("the mutation %.100s does none of these", fields.items[i]);
    for (size_t i = 0; fields.count && i < strings.count; i++)
        if (forge == FORGE_GITLAB && strchr(strings.items[i], '\\'))
            return fail("some servers unescape a string in it twice: pass that text as a variable");
        else if (check_text(forge, strings.items[i]) < 0)
            return -1;
    return fields.count ? check_value(forge, "", json_object_get(call, "variables")) : 0;
}

static bool has_type(const Head *request, const char *type) {
    const char *value = head_get(request, "content-type"),
               *rest = value + smaller(strlen(type), strlen(value));
    return head_count(request, "content-type") == 1 && !strncasecmp(value, type, strlen(type)) &&
           (!*rest || !strcasecmp(rest, "; charset=utf-8") || !strcasecmp(rest, ";charset=utf-8"));
}

int forge_check_body(Forge forge, const Head *request, const Buffer *body) {
    Call call = find_call(forge, request->target);
    bool is_form = has_type(request, "application/x-www-form-urlencoded");
    if (!is_form && !has_type(request, "application/json") &&
        !has_type(request, "application/vnd.github+json"))
        return fail("its Content-Type is not application/json");
    if (is_form && forge == FORGE_GITLAB)
        return call == CALL_TEXT ? check_form(forge, body) : fail("its Content-Type is not application/json");
    /* GitHub reads JSON whatever the type, and curl's default is a form. It must not also be one. */
    if (is_form && strpbrk(buffer_text(body), "&;"))
        return fail("its body could be read as a form: send it with Content-Type application/json");
    AUTO_JSON json_t *document = json_loadb(buffer_text(body), body->length, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(document))
        return fail("its body is not one JSON object without repeated keys");
    /* An approval can set off an automatic merge. */
    if (call == CALL_REVIEW && !equal(json_get_text(document, "event"), "COMMENT"))
        return fail("its review is not a mere COMMENT");
    return call == CALL_GRAPHQL ? check_graphql(forge, document) : check_value(forge, "", document);
}
