/* `cordon image build`. It has options of its own and, for a setup, those of a sandbox. */
#include "cli/options.h"
#include "cli/report.h"
#include "image/image.h"
#include "sandbox/browser.h"
#include "sandbox/derive.h"

/* With --setup, what --packages or --from makes is kept under this name, for the next build. */
#define BASE_SUFFIX ".base"

typedef struct Build {
    Derivation derivation;
    const char *mirror, *from;
    Buffer packages;
    Strings others; /* the arguments that are for sandbox_options_parse() */
    SandboxOptions options;
} Build;

static void build_free(Build *build) {
    strings_free(&build->derivation.locks);
    buffer_free(&build->packages);
    strings_free(&build->others);
    sandbox_options_free(&build->options);
}

static int set_once(const char **slot, const char *value, const char *what) {
    if (*slot)
        return fail("%s can be given only once; see `cordon image build --help`", what);
    *slot = value;
    return 0;
}

/* Returns how many words the option takes up; 0 if it is not one of these. */
static int take_own_option(Build *build, char **words) {
    static const char *const known[] = {"--name", "--packages", "--mirror", "--from", "--setup", "--lock"};
    AUTO_FREE char *option = string_from(words[0], strcspn(words[0], "="));
    const char *attached = strchr(words[0], '='), *value = attached ? attached + 1 : words[1];
    size_t index = 0;
    if (equal(words[0], "--force"))
        return build->derivation.force = true, 1;
    while (index < COUNT_OF(known) && !equal(option, known[index]))
        index++;
    if (index == COUNT_OF(known))
        return 0;
    if (!value || !*value)
        return fail("%s needs a value", option);
    if (equal(option, "--packages"))
        buffer_printf(&build->packages, "%s,", value);
    else if (equal(option, "--lock"))
        strings_add(&build->derivation.locks, value);
    else if (set_once(equal(option, "--name")     ? &build->derivation.name
                      : equal(option, "--mirror") ? &build->mirror
                      : equal(option, "--from")   ? &build->from
                                                  : &build->derivation.command,
                      value, option) < 0)
        return -1;
    return attached ? 1 : 2;
}

static bool makes_base(const Build *build) {
    return build->packages.length || build->mirror || build->from;
}

static bool names_image(const Strings *options) {
    for (size_t i = 0; i < options->count; i++)
        if (equal(options->items[i], "--image") || starts_with(options->items[i], "--image="))
            return true;
    return false;
}

static int check(const Build *build, const char *other_option) {
    const Derivation *derivation = &build->derivation;
    if (!derivation->command && (other_option || derivation->locks.count))
        return fail("%s is only for --setup", other_option ? other_option : "--lock");
    if (build->from && (build->packages.length || build->mirror))
        return fail("--packages and --mirror are for Debian; add to a --from image with --setup");
    if (build->options.terminal || build->options.json || derivation->spec.issue)
        return fail("a setup takes none of -t, --json and --issue");
    if (derivation->locks.count && !derivation->spec.workspace)
        return fail("--lock needs a workspace");
    if (derivation->command && makes_base(build) && names_image(&build->others))
        return fail("--image names the base, and so does --packages or --from: give only one");
    return check_name("image", derivation->name);
}

static int parse(Build *build, int count, char **arguments) {
    Derivation *derivation = &build->derivation;
    Strings *others = &build->others;
    strings_add(others, arguments[0]);
    for (int i = 1, taken; i < count; i += taken ? taken : 1) {
        if ((taken = take_own_option(build, arguments + i)) < 0)
            return -1;
        if (!taken && others->count == 1 && *arguments[i] != '-' && !derivation->name)
            derivation->name = arguments[i];
        else if (!taken)
            strings_add(others, arguments[i]);
    }
    int left = (int)others->count;
    if (sandbox_options_parse(&build->options, left, others->items) < 0 ||
        expect_words(left, others->items, 0, !derivation->name, NULL) < 0)
        return -1;
    derivation->spec = build->options.spec;
    derivation->name = optind < left ? others->items[optind] : derivation->name;
    if (!derivation->name && derivation->command)
        return fail("the new image's name is missing; see `cordon image build --help`");
    derivation->name = derivation->name ? derivation->name : DEFAULT_IMAGE;
    if (equal(derivation->name, BROWSER_IMAGE) && !derivation->command && !build->from)
        browser_recipe(derivation, &build->options.policy, &build->packages);
    return check(build, optind > 1 ? others->items[1] : NULL);
}

static int make_base(const State *state, const Build *build, const char *name) {
    if (build->from)
        return image_convert(state, name, build->from);
    return image_build(state, name, buffer_text(&build->packages), build->mirror ? build->mirror : "",
                       build->derivation.command && !build->derivation.force);
}

static int set_up(const State *state, Build *build) {
    AUTO_DERIVED Derived derived = {0};
    AUTO_FREE char *base = string_format("%s" BASE_SUFFIX, build->derivation.name);
    Policy *policy = &build->options.policy;
    if (makes_base(build) && (policy_set(policy, policy_find("image"), base) < 0 ||
                              policy_check_organisation(policy) < 0 || make_base(state, build, base) < 0))
        return -1;
    int result = derive_image(state, &build->derivation, &derived);
    Failure reason = failure_copy();
    report_limits(&derived.sandbox, json_object_get(derived.result, "limits_reached"));
    report_refusals(derived.ending.refusals);
    if (result == 0) {
        const json_t *patch = json_object_get(derived.result, "patch");
        if (json_get_number(patch, "modified") || json_get_number(patch, "deleted"))
            notify("the setup changed files of the workspace, which is not kept; the patch is in %s",
                   derived.sandbox.bundle);
        notify("the image %s is %s", build->derivation.name, derived.reused ? "up to date" : "ready");
        return 0;
    }
    int status = derived.sandbox.quarantine ? report_quarantine(derived.sandbox.quarantine)
                 : derived.hold             ? report_hold(derived.hold)
                 : derived.ending.timed_out ? EXIT_TIMED_OUT
                                            : -1;
    if (status < 0)
        return fail_again(&reason);
    notify("%s", derived.hold ? "no image was built" : reason.text);
    return status;
}

static int build_image(int count, char **arguments) {
    CLEANUP(build_free) Build build = {0};
    AUTO_STATE State state = {0};
    if (parse(&build, count, arguments) < 0 || state_open(&state) < 0)
        return -1;
    if (build.derivation.command)
        return set_up(&state, &build);
    if (make_base(&state, &build, build.derivation.name) < 0)
        return -1;
    notify("the image %s is ready", build.derivation.name);
    return 0;
}

const Verb verb_image_build = {
    "build", build_image, "Build an image, in place of any of that name",
    "[NAME] [OPTIONS]\n\n"
    "  --packages A,B     add these of Debian's packages\n"
    "  --mirror URL       the Debian mirror to build from\n"
    "  --from SOURCE      start from an OCI reference, or the path of a layout or a `docker save` archive\n"
    "  --setup COMMAND    run this in a sandbox, and keep what it installs\n"
    "  --lock PATH        key the setup on this file, in place of the lock files that are found\n"
    "  --force            run the setup even if nothing has changed\n\n"
    "A setup takes the options of `cordon run` too, such as --image for its base, --root, --allow and "
    "--memory"};
