/* `cordon verify`, and `cordon apply`, which starts with the same. */
#include <stdio.h>

#include "cli/options.h"
#include "cli/report.h"
#include "trust/attestation.h"
#include "workspace/apply.h"

#define EXIT_REFUSED 1
#define LINES_SHOWN 50

typedef struct Checked {
    const char *workspace;
    bool json;
    int bundle;
    Verified verified;
} Checked;

static void checked_free(Checked *checked) {
    close_fd(&checked->bundle);
    verified_free(&checked->verified);
}

/* Keys that are named stand in place of this host's own. */
static int load_keys(const Policy *policy, Keyring *keyring) {
    AUTO_STATE State state = {0};
    AUTO_POLICY Policy organisation = {0};
    if (policy_read_organisation(&organisation) < 0 || policy_check_within(policy, &organisation) < 0)
        return -1;
    for (size_t i = 0; i < policy->trusted_keys.count; i++)
        if (keyring_add_file(keyring, AT_FDCWD, policy->trusted_keys.items[i]) < 0)
            return -1;
    return keyring->count ? 0 : state_open(&state) < 0 ? -1 : keyring_add_own(keyring, &state);
}

/* A key that came with the bundle says nothing about who made it. Nor does one that a link in it leads to. */
static int check_keys_apart(const Strings *keys, const char *bundle) {
    AUTO_FREE char *folder = realpath(bundle, NULL);
    for (size_t i = 0; folder && i < keys->count; i++) {
        AUTO_FREE char *above =
            string_from(keys->items[i], (size_t)(path_name(keys->items[i]) - keys->items[i]));
        AUTO_FREE char *place = realpath(*above ? above : ".", NULL);
        if (place && path_is_within(place, folder))
            return fail("%s is inside the bundle, so it is not trusted", keys->items[i]);
    }
    return 0;
}

static int check_bundle(Checked *checked, int count, char **arguments, struct option own) {
    const struct option known[] = {{"key", required_argument, NULL, 'k'},
                                   {"policy", required_argument, NULL, 'p'},
                                   own,
                                   HELP_OPTION,
                                   {0}};
    AUTO_POLICY Policy policy = {0};
    AUTO_KEYRING Keyring keyring = {0};
    AUTO_STRINGS Strings keys = {0};
    const char *policy_file = NULL;
    int option;
    while ((option = next_option(count, arguments, "", known)) > 0) {
        policy_file = option == 'p' ? optarg : policy_file;
        checked->workspace = option == 'w' ? optarg : checked->workspace;
        checked->json |= option == 'j';
        if (option == 'k')
            strings_add(&keys, optarg);
    }
    if (option < 0 || expect_words(count, arguments, 1, 1, "the bundle") < 0 || policy_start(&policy) < 0 ||
        (policy_file && policy_read(&policy, policy_file) < 0))
        return -1;
    for (size_t i = 0; i < keys.count; i++)
        if (policy_set(&policy, policy_find("attestation.trusted_keys"), keys.items[i]) < 0)
            return fail_context("--key");
    if (check_keys_apart(&keys, arguments[optind]) < 0 ||
        check_keys_apart(&policy.trusted_keys, arguments[optind]) < 0 || load_keys(&policy, &keyring) < 0 ||
        (checked->bundle = open_folder(AT_FDCWD, arguments[optind])) < 0)
        return -1;
    return attestation_verify(checked->bundle, &keyring, EVENTS_FILE, &checked->verified);
}

static int refuse(const Strings *reasons, const char *conclusion) {
    for (size_t i = 0; i < smaller(reasons->count, LINES_SHOWN); i++)
        notify("%s", reasons->items[i]);
    if (reasons->count > LINES_SHOWN)
        notify("and %zu more", reasons->count - LINES_SHOWN);
    notify("%s", conclusion);
    return EXIT_REFUSED;
}

static const char *text_or_none(const json_t *object, const char *key) {
    return *json_get_text(object, key) ? json_get_text(object, key) : "none";
}

static void print_summary(const Verified *verified) {
    const json_t *predicate = verified_predicate(verified), *base = json_object_get(predicate, "base"),
                 *isolation = json_object_get(predicate, "isolation");
    AUTO_STRINGS Strings cells = {0};
    AUTO_FREE char *machine =
        string_format("%s, %s", json_get_text(isolation, "vmm"), json_get_text(isolation, "accelerator"));
    AUTO_FREE char *files = string_format("%zu", json_array_size(json_object_get(predicate, "files")));
    STRINGS_ADD(&cells, "verified, signed by", verified->signer.digits, "sandbox",
                json_get_text(predicate, "sandbox"), "finished", json_get_text(predicate, "finished"),
                "outcome", json_get_text(predicate, "outcome"), "isolation", machine, "base commit",
                text_or_none(base, "commit"), "base tree", text_or_none(base, "tree"), "changed files", files,
                "scan", text_or_none(json_object_get(predicate, "scan"), "verdict"));
    print_table(&cells, 2);
}

static int verify(int count, char **arguments) {
    CLEANUP(checked_free) Checked checked = {.bundle = -1};
    const Verified *verified = &checked.verified;
    if (check_bundle(&checked, count, arguments, (struct option){"json", no_argument, NULL, 'j'}) < 0)
        return -1;
    bool passed = !verified->problems.count;
    AUTO_JSON json_t *report =
        json_pack("{sb so ss? sO?}", "verified", passed, "problems", json_texts(&verified->problems), "key",
                  passed ? verified->signer.digits : NULL, "statement", passed ? verified->statement : NULL);
    if (checked.json)
        print_json(report);
    else if (passed)
        print_summary(verified);
    return passed ? 0 : refuse(&verified->problems, "the bundle is NOT verified");
}

/* Goes by what was signed, never by result.json. */
static int check_verdicts(const json_t *predicate) {
    AUTO_STRINGS Strings reasons = {0};
    const json_t *scan = json_object_get(predicate, "scan");
    if (!json_is_null(json_object_get(predicate, "quarantine")) ||
        equal(json_get_text(predicate, "outcome"), outcome_name(OUTCOME_QUARANTINED)))
        return refuse(&reasons, "not applied: the sandbox was quarantined");
    if (!json_is_array(json_object_get(predicate, "files")))
        return refuse(&reasons, "not applied: the sandbox failed, and left no patch");
    json_get_texts(json_object_get(scan, "reasons"), &reasons);
    if (!equal(json_get_text(scan, "verdict"), "pass") && !equal(json_get_text(scan, "verdict"), "warn"))
        return refuse(&reasons, "not applied: the scan blocks this patch; see " SCAN_FILE);
    if (equal(json_get_text(scan, "verdict"), "warn"))
        notify("the scan warns; see " SCAN_FILE);
    report_left_out(json_object_get(predicate, "patch"));
    return 0;
}

static int apply(int count, char **arguments) {
    CLEANUP(checked_free) Checked checked = {".", .bundle = -1};
    AUTO_LEDGER Ledger ledger = {0};
    AUTO_BUFFER Buffer patch = {0};
    AUTO_STRINGS Strings conflicts = {0};
    if (check_bundle(&checked, count, arguments, (struct option){"workspace", required_argument, NULL, 'w'}) <
        0)
        return -1;
    if (checked.verified.problems.count)
        return refuse(&checked.verified.problems, "not applied: the bundle is NOT verified");
    const json_t *predicate = verified_predicate(&checked.verified);
    if (check_verdicts(predicate) != 0)
        return EXIT_REFUSED;
    /* However the patch is changed from here on, only the ledger's digests can reach the checkout. */
    AUTO_CLOSE int checkout = open_folder(AT_FDCWD, checked.workspace);
    AUTO_STATE State state = {0};
    AUTO_CLOSE int journals = checkout < 0 || state_open(&state) < 0 ? -1 : state_area(&state, AREA_JOURNALS);
    if (journals < 0 || ledger_from_json(json_object_get(predicate, "files"), &ledger) < 0 ||
        read_file_beneath(checked.bundle, PATCH_FILE, &patch, APPLY_PATCH_LIMIT) < 0 ||
        apply_patch(checkout, journals, &patch, &ledger, &conflicts) < 0)
        return -1;
    if (conflicts.count)
        return refuse(&conflicts, "not applied: the checkout is not as the sandbox got it");
    for (size_t i = 0; i < ledger.count; i++) {
        const char *reason = runs_by_itself(&ledger.entries[i]);
        if (reason)
            notify("read %s now: %s", ledger.entries[i].path, reason);
    }
    notify("applied; files changed: %zu", ledger.count);
    return 0;
}

#define KEY_HELP                                                                                             \
    "  --key FILE       trust the public keys in it, in place of this host's; may be repeated\n"             \
    "  --policy FILE    its attestation.trusted_keys do the same\n"

const Verb verb_verify = {"verify", verify,
                          "Check a bundle's signature and every file in it; exits 1 if it fails",
                          "BUNDLE\n" KEY_HELP "  --json           print the signed statement"};
const Verb verb_apply = {"apply", apply,
                         "Verify a bundle, and apply all of its patch or none; exits 1 if it is refused",
                         "BUNDLE\n" KEY_HELP "  --workspace DIR  the checkout (default: .)"};
