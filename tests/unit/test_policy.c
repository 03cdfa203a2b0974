#include "base/file.h"
#include "base/io.h"
#include "policy/policy.h"
#include "tests/unit/unit.h"

static int read_text(Policy *policy, const char *text) {
    AUTO_CLOSE int file = make_memory_file("policy");
    assert_int_equal(write_all(file, text, strlen(text)), 0);
    return policy_read(policy, fd_path(file).text);
}

TEST(mistakes_are_named_with_their_line) {
    static const char *const cases[][2] = {
        {"limits:\n  memroy: 2G\n", ":2: unknown key limits.memroy; the nearest known key is limits.memory"},
        {"\n\nlimts:\n  cpus: 2\n", ":3: unknown key limts; the nearest known key is limits"},
        {"memory: 2G\n", "the nearest known key is limits.memory"},
        {"root: true\nroot: false\n", ":2: root is set twice"},
        {"root: maybe\n", "\"maybe\" is not one of false, true"},
        {"limits: {memory: 1M}\n", "out of range"},
        {"limits: {cpus: [1]}\n", "a single value is needed"},
        {"version: 2\n", "out of range"},
        {"environment: {pass: HOME}\n", "must be a list"},
        {"environment: {set: {A=B: c}}\n", "cannot hold ="},
        {"workspace: {include: [../up]}\n", "not inside the workspace"},
        {"image: &a x\nkvm: *a\n", ":2: aliases are not supported"},
        {"image: \"a\\0b\"\n", "NUL"},
        {"root: true\n---\nroot: false\n", "a second"},
        {"root: true\n\n\xff\n", ":3: this is not valid YAML"},
        {"limits:\n\tcpus: 1\n", "indent with spaces"},
        {"- a\n", "keys with values are needed"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_POLICY Policy policy;
        policy_init(&policy);
        assert_fails(read_text(&policy, cases[i][0]), cases[i][1]);
    }
}

TEST(what_is_shown_reads_back_the_same) {
    AUTO_POLICY Policy first;
    AUTO_POLICY Policy second;
    AUTO_BUFFER Buffer shown = {0};
    policy_init(&first);
    policy_init(&second);
    assert_int_equal(
        read_text(&first, "limits: {memory: 1.5G, timeout: 2m}\nenvironment:\n  set: {A: \"x: \\\"y\\n\"}\n"
                          "workspace: {artifacts: ['**/*.log']}\n"),
        0);
    assert_int_equal(first.memory, 1536 * MIB);
    policy_to_yaml(&first, false, &shown);
    assert_int_equal(read_text(&second, buffer_text(&shown)), 0);
    AUTO_JSON json_t *before = policy_to_json(&first);
    AUTO_JSON json_t *after = policy_to_json(&second);
    assert_true(json_equal(before, after));
}

TEST(the_organisation_sets_a_ceiling) {
    static const char ceiling[] =
        "root: false\nimage: blessed\nkvm: require\nlimits: {memory: 2G, timeout: 60}\n"
        "environment: {pass: [CI], set: {A: b}}\nworkspace: {include: []}\n";
    static const char *const cases[][2] = {{"limits: {memory: 1G, timeout: 5, cpus: 8}", NULL},
                                           {"environment: {pass: [CI]}", NULL},
                                           {"root: true", "root cannot be true"},
                                           {"environment: {set: {A: c}}", "A cannot be changed"},
                                           {"environment: {set: {AB: c}}", NULL},
                                           {"image: other", "image cannot be other"},
                                           {"kvm: auto", "kvm cannot be auto"},
                                           {"limits: {memory: 3G}", "limits.memory cannot be 3G"},
                                           {"limits: {timeout: 61}", "limits.timeout cannot be 61"},
                                           {"limits: {timeout: 0}", "limits.timeout cannot be 0"},
                                           {"environment: {pass: [TOKEN]}", "TOKEN is not among"},
                                           {"workspace: {include: [.env]}", ".env is not among"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_POLICY Policy organisation;
        AUTO_POLICY Policy policy;
        policy_init(&organisation);
        policy_init(&policy);
        assert_int_equal(read_text(&organisation, ceiling) | read_text(&policy, ceiling), 0);
        assert_int_equal(read_text(&policy, cases[i][0]), 0);
        if (cases[i][1])
            assert_fails(policy_check_within(&policy, &organisation), cases[i][1]);
        else
            assert_int_equal(policy_check_within(&policy, &organisation), 0);
    }
}

RUN_TESTS(cmocka_unit_test(mistakes_are_named_with_their_line),
          cmocka_unit_test(what_is_shown_reads_back_the_same),
          cmocka_unit_test(the_organisation_sets_a_ceiling))
