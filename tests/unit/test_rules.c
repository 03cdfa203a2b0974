#include "egress/dial.h"
#include "policy/credential.h"
#include "policy/items.h"
#include "policy/policy.h"
#include "policy/remote.h"
#include "tests/unit/unit.h"

static AddressKind classify(const char *text) {
    struct in6_addr address;
    assert_true(address_parse(text, &address));
    return address_classify(&address);
}

TEST(addresses_are_classified) {
    EACH (text, "1.1.1.1", "172.15.255.255", "172.32.0.0", "100.128.0.0", "223.255.255.255", "2606:4700::1",
          "::ffff:1.1.1.1", "64:ff9b::101:101")
        assert_int_equal(classify(*text), ADDRESS_PUBLIC);
    EACH (text, "0.0.0.0", "127.9.9.9", "10.0.0.1", "172.31.255.255", "192.168.0.1", "100.64.0.1",
          "169.254.1.1", "198.19.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1",
          "ff02::1", "::ffff:127.0.0.1", "::10.0.0.1", "64:ff9b::7f00:1", "2002:a00:1::", "2001::1")
        assert_int_equal(classify(*text), ADDRESS_PRIVATE);
    EACH (text, "169.254.169.254", "169.254.170.2", "168.63.129.16", "100.100.100.200", "fd00:ec2::254",
          "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::")
        assert_int_equal(classify(*text), ADDRESS_METADATA);
}

static Reason filter(const char *first, const char *second, bool named, size_t kept) {
    Addresses addresses = {.count = 2}, own = {.count = 1};
    Refusal refusal = {0};
    assert_true(address_parse(first, &addresses.items[0]) && address_parse(second, &addresses.items[1]) &&
                address_parse("2.2.2.2", &own.items[0]));
    if (addresses_filter(&addresses, &own, "site.test", 443, named, &refusal) == 0)
        assert_int_equal(addresses.count, kept);
    return refusal.reason;
}

TEST(only_a_named_host_may_be_private_and_none_the_metadata_service) {
    assert_int_equal(filter("10.0.0.1", "1.1.1.1", false, 1), REASON_NONE);
    assert_int_equal(filter("10.0.0.1", "2.2.2.2", false, 0), REASON_PRIVATE_ADDRESS);
    assert_int_equal(filter("10.0.0.1", "::1", true, 2), REASON_NONE);
    assert_int_equal(filter("1.1.1.1", "169.254.169.254", true, 0), REASON_METADATA);
    assert_null(resolve_item("site.test=169.254.169.254"));
}

TEST(a_raw_address_is_refused_in_any_spelling) {
    Permission permission;
    Refusal refusal;
    Host host;
    EACH (text, "127.0.0.1", "127.1", "2130706433", "0x7f000001", "0x7F.1", "0177.0.0.1", "127.0.0.1.",
          "[::1]", "a.0x") {
        assert_int_equal(host_normalise(*text, strlen(*text), &host), HOST_ADDRESS);
        assert_int_equal(rules_check_host(&(Rules){0}, host.name, 80, &permission, &refusal), -1);
        assert_int_equal(refusal.reason, REASON_RAW_ADDRESS);
        assert_null(allow_item(*text));
    }
    EACH (text, "", ".", "a..b", "a.b..", "a b", "a/b", "a@b", "a%2eb", "\xc3\xa9")
        assert_int_equal(host_normalise(*text, strlen(*text), &host), HOST_MALFORMED);
    assert_int_equal(host_normalise("a.test\0.b", 9, &host), HOST_MALFORMED);
    assert_int_equal(host_normalise("1.2.3.4a", 8, &host), HOST_NAME);
}

TEST(an_api_address_ends_in_no_slash) {
    AUTO_FREE char *normal = api_item("https://a.test/v3//");
    assert_string_equal(normal, "https://a.test/v3");
    assert_fails(api_item("https:///") ? 0 : -1, "https:// URL");
}

TEST(rules_have_one_normal_form) {
    static const char *const cases[][2] = {{"API.Example.", "api.example"},
                                           {"*.B\xc3\xbc"
                                            "cher.example:8443",
                                            "*.xn--bcher-kva.example:8443"},
                                           {"https://site.test/", "site.test:443"},
                                           {"get, post site.test/a/*", "GET,POST site.test/a"},
                                           {"site.test/a/**", "site.test/a"},
                                           {"site.test/*/", "site.test"},
                                           {"site.test/a/*/**", "site.test/a/*/*"},
                                           {"TCP://db.test:5432", "tcp://db.test:5432"}};
    static const char *const mistakes[][2] = {{"*", "every host"},
                                              {"a.*.test", "can only lead"},
                                              {"a.test,b.test", "several hosts"},
                                              {"a.test b.test", "not an HTTP method"},
                                              {"a.test:0", "port"},
                                              {"a.test:65536", "port"},
                                              {"tcp://*.a.test:1", "one exact host"},
                                              {"tcp://a.test", "its port"},
                                              {"ssh://a.test", "unknown scheme"},
                                              {"localhost:80", "--resolve"},
                                              {"::1", "raw address"},
                                              {"\xef\xbc\x91.1.1.1", "raw address"},
                                              {"a.test/x?y", "without a query"},
                                              {"a.test/../x", "segment"},
                                              {"a.test/**/x", "before its end"},
                                              {"metadata.google.internal", "never allowed"},
                                              {"", "not a host name"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *normal = allow_item(cases[i][0]);
        assert_string_equal(normal ? normal : failure(), cases[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        assert_fails(allow_item(mistakes[i][0]) ? 0 : -1, mistakes[i][1]);
}

TEST(a_wildcard_covers_only_what_is_below_it) {
    AUTO_RULE Rule rule = {0};
    assert_int_equal(rule_parse("*.site.test", &rule), 0);
    assert_true(rule_matches_host(&rule, "a.b.site.test", 443, false) &&
                rule_matches_host(&rule, "a.site.test", 22, true));
    assert_false(rule_matches_host(&rule, "a.site.test", 22, false));
    EACH (name, "site.test", "evilsite.test", "a.site.test.example")
        assert_false(rule_matches_host(&rule, *name, 443, false));
}

TEST(a_denied_host_is_refused_before_any_request_is_read) {
    AUTO_JSON json_t *routes =
        json_loads("{\"allow\": [\"a.site.test\"], \"deny\": [\"*.site.test\"]}", 0, NULL);
    AUTO_RULES Rules rules = {0};
    Permission permission;
    Refusal refusal;
    assert_int_equal(rules_load(&rules, routes), 0);
    assert_int_equal(rules_check_host(&rules, "a.site.test", 443, &permission, &refusal), -1);
    assert_int_equal(refusal.reason, REASON_DENIED);
}

static int ask_organisation(const char *key, const char *item) {
    AUTO_POLICY Policy organisation;
    AUTO_POLICY Policy user;
    policy_init(&organisation);
    policy_init(&user);
    EACH (rule, "*.corp.test", "GET git.corp.test/docs", "*.open.test")
        assert_int_equal(policy_set(&organisation, policy_find("network.allow"), *rule), 0);
    assert_int_equal(policy_set(&user, policy_find(key), item), 0);
    return policy_check_within(&user, &organisation);
}

TEST(the_organisations_rules_bound_the_users) {
    EACH (rule, "a.corp.test:443", "*.a.corp.test", "*.open.test", "GET git.corp.test/docs/api")
        assert_int_equal(ask_organisation("network.allow", *rule), 0);
    EACH (rule, "other.test", "*.test", "a.corp.test:22", "tcp://a.corp.test:443", "git.corp.test",
          "GET git.corp.test", "POST git.corp.test/docs")
        assert_fails(ask_organisation("network.allow", *rule), "not within");
    assert_fails(ask_organisation("network.allow", "*.corp.test"), "needs the rule");
    assert_fails(ask_organisation("network.resolve", "a.corp.test=10.0.0.1"), "not among");
    assert_fails(ask_organisation("network.proxy", "http://proxy.test:1"), "limits the hosts");
    assert_fails(ask_organisation("secrets.pass", "TOKEN@git.corp.test"), "a secret would allow");
    assert_int_equal(ask_organisation("secrets.pass", "TOKEN@a.corp.test"), 0);
}

static bool looks_so(const char *assignment) {
    AUTO_FREE char *name = string_from(assignment, strcspn(assignment, "="));
    return looks_like_credential(name, strchr(assignment, '=') + 1);
}

TEST(credentials_are_told_from_everyday_values) {
    EACH (text, "A=Bearer sk-madeup0123456789madeup", "DB_PASS=MadeUp-2024-x", "API_KEY=0123456789abcdef",
          "A=-----BEGIN PRIVATE KEY-----", "URL=postgres://me:made-up@db.test/x",
          "URL=https://me:made-up@localhost.test/",
          "AWS_SECRET_ACCESS_KEY=/madeUp0123456789/madeUp0123456789madeUp")
        assert_true(looks_so(*text));
    EACH (text, "CACHE_KEY=linux-node20-v3", "BRANCH=sk-1234-fix-login-page", "TOKENIZERS_PARALLELISM=false",
          "MAX_TOKENS=100000000000000", "KEY_FILE=/etc/ssl/private/Key1.pem",
          "URL=postgres://postgres:postgres@localhost/x", "COMMIT=0123456789abcdef0123456789abcdef01234567",
          "A=npm_config_update_notifier", "PWD=/home/Me/project1")
        assert_false(looks_so(*text));
}

RUN_TESTS(cmocka_unit_test(addresses_are_classified),
          cmocka_unit_test(only_a_named_host_may_be_private_and_none_the_metadata_service),
          cmocka_unit_test(a_raw_address_is_refused_in_any_spelling),
          cmocka_unit_test(rules_have_one_normal_form), cmocka_unit_test(an_api_address_ends_in_no_slash),
          cmocka_unit_test(a_wildcard_covers_only_what_is_below_it),
          cmocka_unit_test(a_denied_host_is_refused_before_any_request_is_read),
          cmocka_unit_test(the_organisations_rules_bound_the_users),
          cmocka_unit_test(credentials_are_told_from_everyday_values))
