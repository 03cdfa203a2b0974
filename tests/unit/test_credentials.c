#include <pthread.h>

#include "scan/comments.h"
#include "scan/credentials.h"
#include "tests/unit/unit.h"

#define AUTO_RULES CLEANUP(rules_free)
#define ENTRY(fields) "{\"kind\": \"shop key\", \"keywords\": [\"shop_\"], " fields "}"
#define SHOP_KEY "\"pattern\": \"shop_[a-z0-9]{6}\""

static void rules_free(CredentialRules **rules) {
    credential_rules_free(*rules);
}

static int add(CredentialRules *rules, const char *text) {
    AUTO_JSON json_t *entry = json_loads(text, 0, NULL);
    assert_non_null(entry);
    return credential_rules_add(rules, entry);
}

static CredentialRules *rules_of(const char *entry) {
    CredentialRules *rules = credential_rules_new();
    assert_int_equal(add(rules, entry), 0);
    return rules;
}

static Source source_of(const char *path, const char *text) {
    Source source;
    source_decode(&source, path, &(Buffer){.data = (uint8_t *)text, .length = strlen(text)});
    return source;
}

/* The number of findings, or -1. */
static int count(const CredentialRules *rules, const char *path, const char *text) {
    AUTO_SOURCE Source source = source_of(path, text);
    AUTO_JSON json_t *findings = json_array();
    return credentials_scan(rules, &source, findings) < 0 ? -1 : (int)json_array_size(findings);
}

TEST(bad_entries_are_refused_by_name) {
    static const char *const cases[][2] = {
        {ENTRY(SHOP_KEY ", \"colour\": \"red\""), "'shop key': unknown key 'colour'"},
        {ENTRY("\"pattern\": \"shop_(\""), "'shop key': its pattern is not valid"},
        {ENTRY("\"pattern\": \"(*UTF)shop_\""), "its pattern is not valid"},
        {ENTRY("\"pattern\": [\"a\"]"), "'pattern' must be a text"},
        {ENTRY("\"fix\": \"a\""), "needs a 'kind' and a 'pattern'"},
        {ENTRY(SHOP_KEY ", \"severity\": \"none\""), "'severity' must be"},
        {ENTRY(SHOP_KEY ", \"check\": \"all\""), "'check' must be"},
        {ENTRY(SHOP_KEY ", \"check\": \"named\""), "needs the groups"},
        {ENTRY(SHOP_KEY ", \"before\": \"257\""), "'before' must be"},
        {ENTRY(SHOP_KEY ", \"files\": \"*.c\""), "'files' must be a list"},
        {ENTRY(SHOP_KEY ", \"id\": \"a b\""), "a b"},
        {"{\"kind\": \"a\", " SHOP_KEY "}", "'keywords' must be"},
        {"{\"kind\": \"a\", \"keywords\": [\"sh\"], " SHOP_KEY "}", "at least 3 characters"},
        {"[]", "needs a 'kind'"}};
    AUTO_RULES CredentialRules *rules = credential_rules_new();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(add(rules, cases[i][0]), cases[i][1]);
    assert_int_equal(count(rules, "a.c", "shop_a1b2c3"), 0);
}

TEST(placeholders_differ_from_weak_secrets) {
    EACH (text, "", "<your key>", "${KEY}", "$KEY", "{{ key }}", "%(key)s", "xxxx", "changeme", "CHANGE_ME",
          "change-this-in-production", "your-256-bit-secret", "put-key-here", "********", "TODO")
        assert_true(is_placeholder(*text));
    EACH (text, "secret", "mysecret", "supersecretkey", "hunter2", "keyboard cat", "exchange", "pa$$word",
          "shhhhh")
        assert_false(is_placeholder(*text));
}

TEST(only_the_identity_holds_the_secret) {
    AUTO_RULES CredentialRules *rules = rules_of(ENTRY("\"pattern\": \"shop_(?<secret>\\\\w+)\""));
    AUTO_SOURCE Source source = source_of("a.c", "\nx = shop_a1b2c3;");
    AUTO_JSON json_t *findings = json_array();
    assert_int_equal(credentials_scan(rules, &source, findings), 0);
    json_t *finding = json_array_get(findings, 0);
    assert_string_equal(json_get_text(finding, "identity"), "a1b2c3");
    assert_int_equal(json_integer_value(json_object_get(finding, "column")), 10);
    assert_int_equal(json_integer_value(json_object_get(finding, "end_column")), 16);
    json_object_del(finding, "identity");
    AUTO_FREE char *shown = json_dumps(finding, 0);
    assert_null(strstr(shown, "a1b"));
}

TEST(groups_that_took_no_part_are_no_finding) {
    AUTO_RULES CredentialRules *rules =
        rules_of(ENTRY("\"check\": \"named\", \"pattern\": \"shop_(?<name>password)?=(?<secret>\\\\w+)?\""));
    assert_int_equal(count(rules, "a.c", "shop_=hunter2 shop_password= shop_password=hunter2"), 1);
}

TEST(a_match_limit_fails_the_scan) {
    AUTO_RULES CredentialRules *rules = rules_of(ENTRY("\"pattern\": \"shop_(a|aa)+$\""));
    assert_fails(count(rules, "a.c", "shop_aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!"),
                 "'shop key' reached its match limit on line 1");
}

TEST(too_many_findings_fail_the_scan) {
    AUTO_RULES CredentialRules *rules = rules_of(ENTRY(SHOP_KEY));
    AUTO_BUFFER Buffer text = {0};
    for (size_t i = 1; i <= 9; i++) {
        for (size_t j = 0; j < FINDINGS_PER_FILE; j++)
            buffer_printf(&text, "shop_a1b2c3\n");
        if (i == 1)
            assert_int_equal(count(rules, "a.c", buffer_text(&text)), FINDINGS_PER_FILE);
        else
            assert_fails(count(rules, "a.c", buffer_text(&text)), "more than the limit");
    }
}

static void *scan_in_thread(void *rules) {
    return count(rules, "a.c", "shop_a1b2c3") == 1 ? rules : NULL;
}

TEST(threads_share_the_first_use_of_a_pattern) {
    for (int round = 0; round < 50; round++) {
        AUTO_RULES CredentialRules *rules = rules_of(ENTRY(SHOP_KEY));
        pthread_t threads[4];
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            assert_int_equal(pthread_create(&threads[i], NULL, scan_in_thread, rules), 0);
        for (size_t i = 0; i < COUNT_OF(threads); i++) {
            void *result;
            pthread_join(threads[i], &result);
            assert_ptr_equal(result, rules);
        }
    }
}

static bool mark_is_in_comment(const char *path, const char *text) {
    AUTO_SOURCE Source source = source_of(path, text);
    return comments_cover(&(Comments){.source = &source}, strcspn(text, "@"));
}

TEST(comments_follow_the_language) {
    static const char *const inside[][2] = {
        {"a.py", "x = 1 # @"},   {"a.py", "  '''\n@'''"}, {"a.go", "x;// @"}, {"a.js", "/*\n@"},
        {"a.xml", "<!-- @ -->"}, {"a.ini", "; @"},        {"a.sql", "-- @"},  {"a.ipynb", " \"# @\""}};
    static const char *const outside[][2] = {
        {"a.py", "' #' @"},    {"a.py", "x = '''\n@'''"}, {"a.py", "x // @"},
        {"a.js", "/* */ @"},   {"a.js", "`\n // @`"},     {"a.js", "this.#a = @"},
        {"a.yml", "a: b#c @"}, {"a.yml", "# a\n@"},       {"a.c", "\"\\\" //\" @"}};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        assert_true(mark_is_in_comment(inside[i][0], inside[i][1]));
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_false(mark_is_in_comment(outside[i][0], outside[i][1]));
    AUTO_FREE char *minified = string_format(" //%1000s", "@");
    assert_false(mark_is_in_comment("a.js", minified));
}

RUN_TESTS(cmocka_unit_test(bad_entries_are_refused_by_name),
          cmocka_unit_test(placeholders_differ_from_weak_secrets),
          cmocka_unit_test(only_the_identity_holds_the_secret),
          cmocka_unit_test(groups_that_took_no_part_are_no_finding),
          cmocka_unit_test(a_match_limit_fails_the_scan), cmocka_unit_test(too_many_findings_fail_the_scan),
          cmocka_unit_test(threads_share_the_first_use_of_a_pattern),
          cmocka_unit_test(comments_follow_the_language))
