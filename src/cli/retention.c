#include "sandbox/retention.h"

#include <ctype.h>
#include <inttypes.h>

#include "cli/cli.h"

static json_t *usage_to_json(const Usage *usage) {
    return json_pack("{sI sI}", "count", (json_int_t)usage->count, "size", (json_int_t)usage->size);
}

static void add_usage(Strings *cells, const char *label, const Usage *usage) {
    strings_add(cells, label);
    strings_add_owned(cells, string_format("%" PRIu64 " sandboxes, %" PRIu64 "M", usage->count,
                                           (usage->size + MIB - 1) / MIB));
}

static int report(int count, char **arguments, bool removes) {
    AUTO_STATE State state = {0};
    AUTO_STRINGS Strings cells = {0};
    Retention limits;
    Holdings holdings;
    bool json = false;
    if (parse_json_option(count, arguments, &json) < 0 || state_open(&state) < 0 ||
        retention_read(&state, &limits) < 0 || retention_apply(&state, removes, &holdings) < 0)
        return -1;
    AUTO_JSON json_t *all = json_pack("{sI sI so so so}", "age", (json_int_t)(limits.age_ms / 1000), "size",
                                      (json_int_t)limits.size, "kept", usage_to_json(&holdings.kept), "open",
                                      usage_to_json(&holdings.open), removes ? "removed" : "due",
                                      usage_to_json(&holdings.removed));
    if (json)
        return print_json(all);
    AUTO_FREE char *days = string_format("%gd", (double)limits.age_ms / 86400000);
    STRINGS_ADD(&cells, "age", limits.age_ms ? days : "no limit", "size",
                limits.size ? format_size(limits.size).text : "no limit");
    add_usage(&cells, "kept", &holdings.kept);
    add_usage(&cells, "open incidents", &holdings.open);
    add_usage(&cells, removes ? "removed" : "due to go", &holdings.removed);
    print_table(&cells, 2);
    return 0;
}

static int show(int count, char **arguments) {
    return report(count, arguments, false);
}

static int apply(int count, char **arguments) {
    return report(count, arguments, true);
}

static int set(int count, char **arguments) {
    static const struct option options[] = {
        {"age", required_argument, NULL, 'a'}, {"size", required_argument, NULL, 's'}, HELP_OPTION, {0}};
    AUTO_STATE State state = {0};
    const char *age = NULL, *size = NULL;
    Retention limits;
    Holdings holdings;
    int option;
    while ((option = next_option(count, arguments, "", options)) > 0)
        *(option == 'a' ? &age : &size) = optarg;
    if (option < 0 || expect_words(count, arguments, 0, 0, NULL) < 0)
        return -1;
    if (!age && !size)
        return fail("give --age, --size or both");
    /* With both, a damaged file is replaced. */
    if (state_open(&state) < 0 || ((!age || !size) && retention_read(&state, &limits) < 0))
        return -1;
    if (age && parse_duration(age, &limits.age_ms) < 0)
        return fail_context("--age");
    /* Taken for seconds, a number of days would cost every bundle. */
    if (age && limits.age_ms && !isalpha((uint8_t)age[strlen(age) - 1]))
        return fail("--age needs a unit, as in %.20sd", age);
    if (size && equal(size, "0"))
        limits.size = 0;
    else if (size &&
             (parse_size(size, &limits.size) < 0 || (limits.size > INT64_MAX && fail("it is too large"))))
        return fail_context("--size");
    if (retention_save(&state, &limits) < 0 || retention_apply(&state, false, &holdings) < 0)
        return -1;
    if (holdings.removed.count)
        notify("the bundles or evidence of %" PRIu64 " sandboxes are now due to go", holdings.removed.count);
    return 0;
}

static int retention(int count, char **arguments) {
    const Verb *const verbs[] = {
        &(Verb){"show", show, "Print the limits, and what the state folder holds", "[--json]"},
        &(Verb){"set", set, "Change the limits; 0 is for none", "[--age DURATION] [--size SIZE]"},
        &(Verb){"apply", apply, "Remove now what is beyond them", "[--json]"}, NULL};
    return run_subcommand(verbs, count, arguments);
}

const Verb verb_retention = {"retention", retention,
                             "Limit how long the state folder keeps bundles, dumps and conversations", NULL};
