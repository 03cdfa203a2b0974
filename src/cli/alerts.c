#include "alerts/finding.h"
#include "alerts/outbox.h"
#include "cli/options.h"

static int deliver(const State *state, const json_t *letter) {
    AUTO_STRINGS Strings environment = {0};
    Delivery delivery;
    alert_environment(&environment);
    if (outbox_deliver(state, letter, &environment, &delivery) < 0)
        return -1;
    if (letter && !delivery.undelivered)
        notify("the test alert was delivered");
    if (delivery.waiting)
        notify("alerts that still wait: %u. Every command tries them again", delivery.waiting);
    return letter ? delivery.undelivered : delivery.waiting > 0;
}

static int test(int count, char **arguments) {
    AUTO_SANDBOX_OPTIONS SandboxOptions options = {0};
    AUTO_STATE State state = {0};
    uint8_t random[ID_DIGITS / 2];
    char id[ID_DIGITS + 1];
    if (sandbox_options_parse(&options, count, arguments) < 0 ||
        expect_words(count, arguments, 0, 0, NULL) < 0 || state_open(&state) < 0 ||
        random_bytes(random, sizeof random) < 0)
        return -1;
    text_hex(id, random, sizeof random);
    AUTO_JSON json_t *report = json_pack("{sb ss sI s{ss}}", "test", true, "sandbox", id, "time_ms",
                                         (json_int_t)realtime_ms(), "trap", "rule", "test");
    report_add_origin(report);
    AUTO_JSON json_t *alert = finding_new(report);
    AUTO_JSON json_t *to = alert_destinations(&options.policy);
    AUTO_JSON json_t *letter = letter_new(alert, to);
    if (!json_object_size(to))
        return fail("the policy sends alerts nowhere: set alerts.webhook, alerts.syslog or alerts.file");
    if (json_object_get(to, "webhook") && equal(options.policy.webhook_key_file, "auto"))
        notify("the webhook's key is in %s/" WEBHOOK_KEY_FILE, state.path);
    return deliver(&state, letter);
}

static int flush(int count, char **arguments) {
    AUTO_STATE State state = {0};
    if (next_option(count, arguments, "", no_options) < 0 || expect_words(count, arguments, 0, 0, NULL) < 0 ||
        state_open(&state) < 0)
        return -1;
    return deliver(&state, NULL);
}

static int alerts(int count, char **arguments) {
    const Verb *const verbs[] = {
        &(Verb){"test", test, "Send a harmless alert; exits 1 if it does not arrive", "[--policy FILE]"},
        &(Verb){"flush", flush, "Try the alerts that wait; exits 1 if any is left", ""}, NULL};
    return run_subcommand(verbs, count, arguments);
}

const Verb verb_alerts = {"alerts", alerts, "Test the alerts' destinations, and empty the outbox", NULL};
