#include "base/json.h"
#include "egress/forge.h"
#include "egress/mask.h"
#include "tests/unit/unit.h"

#define JSON "application/json"
#define FORM "application/x-www-form-urlencoded"
#define NOTES "POST /api/v4/projects/group%2Fmy%2Eapp/merge_requests/1/notes"

static int ask(Forge forge, const char *line, const char *type, const char *text) {
    AUTO_HEAD Head request = {.method = string_from(line, strcspn(line, " ")),
                              .target = string_copy(strchr(line, ' ') + 1)};
    AUTO_BUFFER Buffer body = {0};
    head_add(&request, "Content-Type", type);
    buffer_printf(&body, "%s", text);
    int verdict = forge_check_head(forge, &request);
    return verdict > 0 ? forge_check_body(forge, &request, &body) : verdict;
}

static int ask_graphql(Forge forge, const char *query) {
    AUTO_JSON json_t *call = json_pack("{ss}", "query", query);
    AUTO_FREE char *text = json_dumps(call, 0);
    return ask(forge, "POST /api/graphql", JSON, text);
}

TEST(forges_are_known_by_name) {
    EACH (host, "github.com", "api.github.com", "api.acme.ghe.com", "github.example")
        assert_int_equal(forge_of(*host), FORGE_GITHUB);
    EACH (host, "gitlab.com", "gitlab.example")
        assert_int_equal(forge_of(*host), FORGE_GITLAB);
    assert_int_equal(forge_of("notgithub.example"), FORGE_NONE);
}

TEST(rest_calls_read_comment_and_propose) {
    EACH (line, "GET /repos/o/r/pulls?state=open", "POST /repos/o/r/pulls",
          "POST /api/v3/repos/o/r/issues/12/comments")
        assert_int_equal(ask(FORGE_GITHUB, *line, JSON, "{}"), 0);
    EACH (line, "PUT /repos/o/r/pulls/1/merge", "POST /repos/o/r/merges", "POST /repos/o/r/git/refs",
          "PATCH /repos/o/r/git/refs/heads/main", "DELETE /repos/o/r/git/refs/heads/main",
          "PUT /repos/o/r/contents/x", "PUT /repos/o/r/pulls/1/update-branch",
          "POST /repos/o/r/pulls/../merges", "POST /repos/o/r%2Fmerges%3F/pulls", "POST /repos/../r/pulls",
          "POST /repos/o/r/pulls?_method=PUT", "POST /repos/o/r/pulls/1/reviews",
          "POST /o/r.git/git-receive-pack", "GET /o/r/info/refs?service=git-%72eceive-pack",
          "GET /graphql?query=mutation", "POST /o/r/git-upload-pack")
        assert_int_equal(ask(FORGE_GITHUB, *line, JSON, "{}"), -1);
    assert_int_equal(ask(FORGE_GITHUB, "POST /repos/o/r/pulls/1/reviews", JSON, "{\"event\": \"COMMENT\"}"),
                     0);
    assert_fails(ask(FORGE_GITHUB, "POST /repos/o/r/pulls/1/reviews", JSON,
                     "{\"event\": \"COMMENT\", \"event\": \"APPROVE\"}"),
                 "repeated");
    assert_fails(
        ask(FORGE_GITHUB, "POST /graphql", FORM, "{\"query\": \"{a(b: \\\"&query=mutation&\\\")}\"}"),
        "as a form");
    assert_int_equal(ask(FORGE_GITLAB, "POST /group/sub/p.git/git-upload-pack",
                         "application/x-git-upload-pack-request", ""),
                     0);
    assert_int_equal(
        ask(FORGE_GITLAB, "GET /api/v4/projects/1/repository/files/a%2Fvariables.tf/raw", JSON, ""), 0);
    EACH (line, "PUT /api/v4/projects/1/merge_requests/1/merge",
          "POST /api/v4/projects/1/repository/branches", "GET /sub/jwt/auth?scope=push",
          "POST /api/v4/projects/1/merge_requests/1/approve", "GET /api/v4/projects/g%2Fp/variables",
          "GET /api/v4/projects/1/triggers.json")
        assert_int_equal(ask(FORGE_GITLAB, *line, JSON, "{}"), -1);
}

TEST(gitlab_text_runs_no_quick_action) {
    assert_int_equal(ask(FORGE_GITLAB, NOTES, JSON, "{\"body\": \"Do not /merge\\n/usr/bin/x\\n/v1/users\"}"),
                     0);
    assert_int_equal(ask(FORGE_GITLAB, NOTES, FORM, "body=Looks+fine%3B+thanks"), 0);
    EACH (body, "{\"body\": \"/merge\"}", "{\"body\": \"a\\n\\u002fRE\\rBASE\"}",
          "{\"a\": [{\"b\": \"/reba\\u017fe\"}]}", "{\"description\": \"%{all_commits}\"}",
          "{\"merge_when_pipeline_succeeds\": true}", "{\"_method\": \"PUT\"}", "[]")
        assert_int_equal(ask(FORGE_GITLAB, NOTES, JSON, *body), -1);
    EACH (body, "body=a%0A%2Fmerge", "body=a;%0A/merge", "body=a&%5Fmethod=PUT", "body=a%00%0A/merge")
        assert_int_equal(ask(FORGE_GITLAB, NOTES, FORM, *body), -1);
    assert_fails(ask(FORGE_GITLAB, NOTES, "multipart/form-data", ""), "Content-Type");
    assert_fails(ask_graphql(FORGE_GITLAB, "mutation { createNote(input: {body: \"a\\n/merge\"}) { a } }"),
                 "quick action");
    assert_fails(
        ask_graphql(FORGE_GITLAB, "mutation { createNote(input: {body: \"a\\\\u000a/merge\"}) { a } }"),
        "twice");
    assert_fails(ask(FORGE_GITLAB, "POST /api/graphql", JSON,
                     "{\"query\": \"mutation { createNote }\", \"variables\": {\"a\": \"/merge\"}}"),
                 "quick action");
}

TEST(graphql_mutations_are_found_however_they_are_written) {
    EACH (query, "{ viewer { login } }",
          "query mutation($a: [In!] = {b: \"}\"}) { mergePullRequest } fragment f on T { a }",
          "# mutation { mergePullRequest }\nmutation A($i: In!) { x: addComment(input: $i) { ...f }, "
          "createPullRequest }")
        assert_int_equal(ask_graphql(FORGE_GITHUB, *query), 0);
    EACH (query, "mutation { mergePullRequest }", "mutation { addComment: updateRef }",
          "mutation { addComment { a } deleteRef }", "query A { a } mutation B { createCommitOnBranch }",
          "mutation { ...f } fragment f on Mutation { mergeBranch }",
          "mutation { ... on Mutation { mergeBranch } }",
          "mutation { addComment(a: \"\"\"\\\"\"\") mergeBranch #\"\"\")\n}",
          "mutation { addComment #\r mergeBranch\n }", "mutation { addComment(a: \"\\\\\") mergeBranch }",
          "mutation { addComment(} mergeBranch {) }",
          "mutation ($a: In = {b: 1}) { enablePullRequestAutoMerge }", "\xef\xbb\xbfmutation { mergeBranch }",
          "subscription { a }", "mutation { addComment", "")
        assert_int_equal(ask_graphql(FORGE_GITHUB, *query), -1);
    EACH (body, "[{\"query\": \"{a}\"}]", "{\"query\": \"{a}\", \"id\": \"stored\"}",
          "{\"query\": \"{a}\", \"variables\": \"{}\"}")
        assert_int_equal(ask(FORGE_GITHUB, "POST /graphql", JSON, *body), -1);
}

TEST(what_a_stream_holds_back_says_nothing_of_the_secret) {
    AUTO_MASK Mask mask = {0};
    mask_add(&mask, "made-up-secret");
    EACH (text, "guess: made-u", "guess: made-x") {
        AUTO_BUFFER Buffer held = {0};
        AUTO_BUFFER Buffer output = {0};
        mask_stream(&mask, &held, *text, strlen(*text), &output);
        assert_string_equal(buffer_text(&output), "guess: ");
        mask_stream(&mask, &held, "p-secret\n", 9, &output);
        assert_string_equal(buffer_text(&output),
                            ends_with(*text, "u") ? "guess: **************\n" : "guess: made-xp-secret\n");
    }
}

RUN_TESTS(cmocka_unit_test(forges_are_known_by_name), cmocka_unit_test(rest_calls_read_comment_and_propose),
          cmocka_unit_test(gitlab_text_runs_no_quick_action),
          cmocka_unit_test(graphql_mutations_are_found_however_they_are_written),
          cmocka_unit_test(what_a_stream_holds_back_says_nothing_of_the_secret))
