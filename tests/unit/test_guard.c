#include "policy/policy.h"
#include "sandbox/evidence.h"
#include "tests/unit/unit.h"
#include "wire/guard.h"

static bool is_accepted(GuardEvent event) {
    AUTO_BUFFER Buffer bytes = {0};
    put_guard_event(&bytes, &event);
    Reader reader = reader_of(&bytes);
    get_guard_event(&reader, &event);
    return reader_end(&reader, "event") == 0;
}

TEST(an_event_that_cannot_be_true_is_refused) {
    static const uint8_t much[GUARD_TEXT_MAX + 1];
    assert_true(is_accepted((GuardEvent){.kind = GUARD_EXEC, .texts = {(const uint8_t *)"a\0b", 4}}));
    assert_false(is_accepted((GuardEvent){.kind = GUARD_EXEC, .texts = {(const uint8_t *)"a\0b", 3}}));
    assert_false(is_accepted((GuardEvent){.texts = {much, sizeof much}}));
    assert_false(is_accepted((GuardEvent){.kind = GUARD_KINDS}));
    assert_false(is_accepted((GuardEvent){.rule = RULE_COUNT}));
    assert_false(is_accepted((GuardEvent){.action = ACTION_COUNT}));
    assert_false(is_accepted((GuardEvent){.kind = GUARD_SKIPPED, .parent = GUARD_BUDGETED}));
    assert_false(is_accepted((GuardEvent){.time_ms = UINT64_MAX}));
}

TEST(a_process_that_is_its_own_parent_gives_a_finite_chain) {
    AUTO_JSON json_t *processes = json_loads("[{\"pid\": 7, \"parent\": 7}]", 0, NULL);
    AUTO_JSON json_t *chain = process_chain(processes, 7);
    assert_int_equal(json_array_size(chain), 16);
}

static int ask(const char *key, const char *theirs, const char *wanted) {
    AUTO_POLICY Policy organisation;
    AUTO_POLICY Policy user;
    policy_init(&organisation);
    policy_init(&user);
    assert_int_equal(policy_set(&organisation, policy_find(key), theirs), 0);
    assert_int_equal(policy_set(&user, policy_find(key), wanted), 0);
    return policy_check_within(&user, &organisation);
}

TEST(users_can_only_tighten_the_organisations_guard) {
    assert_int_equal(ask("guard.hosts", "refuse", "quarantine"), 0);
    assert_fails(ask("guard.hosts", "refuse", "log"), "cannot be log");
    assert_fails(ask("profile", "strict", "default"), "cannot be default");
    assert_fails(ask("guard.allow_syscalls", NULL, "keyctl"), "not among");
    assert_fails(ask("alerts.webhook", "https://siem.example/made-up-token", "none"), "alerts.webhook");
}

RUN_TESTS(cmocka_unit_test(an_event_that_cannot_be_true_is_refused),
          cmocka_unit_test(a_process_that_is_its_own_parent_gives_a_finite_chain),
          cmocka_unit_test(users_can_only_tighten_the_organisations_guard))
