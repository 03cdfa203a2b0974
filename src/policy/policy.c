#include "policy/policy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

#define LIST_MAX_ITEMS 1000

static int check_variable(const char *name, size_t length) {
    bool valid = length > 0 && !isdigit((uint8_t)*name);
    for (size_t i = 0; i < length; i++)
        valid = valid && (isalnum((uint8_t)name[i]) || name[i] == '_');
    return valid ? 0 : fail("\"%.*s\" is not the name of an environment variable", (int)length, name);
}

static int check_passed(const char *item) {
    return check_variable(item, strlen(item));
}

static int check_assignment(const char *item) {
    return check_variable(item, strcspn(item, "="));
}

static int check_relative(const char *item) {
    if (!*item || *item == '/' || equal(item, "..") || starts_with(item, "../") || strstr(item, "/../") ||
        ends_with(item, "/.."))
        return fail("\"%s\" is not inside the workspace: give a path from its top, without ..", item);
    return 0;
}

static const char *const isolations[] = {"auto", "firecracker", "qemu", "gvisor", NULL};
static const char *const kvm_uses[] = {"auto", "require", "never", NULL};
static const char *const booleans[] = {"false", "true", NULL};

#define AT(field) offsetof(Policy, field)

const Setting policy_settings[] = {
    {"version", SETTING_COUNT, AT(version), BOUND_NONE, "1", "The format of this file.", .least = 1,
     .most = POLICY_VERSION},
    {"image", SETTING_NAME, AT(image), BOUND_SAME, "default", "The guest image; see `cordon image ls`.",
     .least = 0},
    {"isolation", SETTING_CHOICE, AT(isolation), BOUND_SAME, "auto", "The virtual machine monitor.",
     .choices = isolations},
    {"kvm", SETTING_CHOICE, AT(kvm), BOUND_SAME, "auto",
     "auto falls back to software emulation where KVM does not work; require and never do not probe.",
     .choices = kvm_uses},
    {"root", SETTING_BOOLEAN, AT(root), BOUND_AT_MOST, "false", "Run commands as the guest's root.",
     .choices = booleans},
    {"limits.cpus", SETTING_COUNT, AT(cpus), BOUND_AT_MOST, "1", "Virtual processors.", .least = 1,
     .most = 32},
    {"limits.memory", SETTING_SIZE, AT(memory), BOUND_AT_MOST, "1G",
     "The guest's memory, its kernel's included.", .least = 256 * MIB, .most = 256 * GIB},
    {"limits.disk", SETTING_SIZE, AT(disk), BOUND_AT_MOST, "8G", "Room for all that the guest writes.",
     .least = 64 * MIB, .most = 1024 * GIB},
    {"limits.processes", SETTING_COUNT, AT(processes), BOUND_AT_MOST, "1024",
     "Processes and threads at one time.", .least = 1, .most = 65536},
    {"limits.timeout", SETTING_DURATION, AT(timeout_ms), BOUND_AT_MOST, "0",
     "Seconds until the sandbox is ended; 0 for never.", .most = UINT64_C(365) * 86400000},
    {"limits.patch_file", SETTING_SIZE, AT(patch_file), BOUND_AT_MOST, "100M",
     "A larger file is left out of the patch, and named.", .least = KIB, .most = GIB},
    {"limits.patch_total", SETTING_SIZE, AT(patch_total), BOUND_AT_MOST, "1G",
     "The most that is taken from the guest for the patch, and again for artifacts and commits.",
     .least = KIB, .most = 1024 * GIB},
    {"environment.pass", SETTING_LIST, AT(pass), BOUND_SUBSET, NULL,
     "Variables to copy from the host. The guest sees their real values.", .check_item = check_passed},
    {"environment.set", SETTING_MAP, AT(set), BOUND_SAME_VALUES, NULL, "Variables to set, as NAME: value.",
     .check_item = check_assignment},
    {"workspace.include", SETTING_LIST, AT(include), BOUND_SUBSET, NULL,
     "Ignored or secret-looking paths to bring in all the same.", .check_item = check_relative},
    {"workspace.artifacts", SETTING_LIST, AT(artifacts), BOUND_SUBSET, NULL,
     "Patterns of files to copy to the bundle, such as dist/** or **/*.log.", .check_item = check_relative},
    {0},
};

static void *field(const Policy *policy, const Setting *setting) {
    return (char *)policy + setting->offset;
}

static uint64_t given_bit(const Setting *setting) {
    return UINT64_C(1) << (setting - policy_settings);
}

uint64_t policy_number(const Policy *policy, const Setting *setting) {
    return *(uint64_t *)field(policy, setting);
}

const Strings *policy_list(const Policy *policy, const Setting *setting) {
    return field(policy, setting);
}

const Setting *policy_find(const char *key) {
    for (const Setting *setting = policy_settings; setting->key; setting++)
        if (equal(setting->key, key))
            return setting;
    return NULL;
}

static char *number_text(const Setting *setting, uint64_t value) {
    if (setting->choices)
        return string_copy(setting->choices[value]);
    if (setting->type == SETTING_COUNT)
        return string_format("%" PRIu64, value);
    return string_copy((setting->type == SETTING_SIZE ? format_size(value) : format_seconds(value)).text);
}

char *policy_value_text(const Policy *policy, const Setting *setting) {
    if (setting->type == SETTING_NAME)
        return string_copy(*(char **)field(policy, setting));
    return number_text(setting, policy_number(policy, setting));
}

static int parse_choice(const Setting *setting, const char *text, uint64_t *value) {
    AUTO_BUFFER Buffer all = {0};
    for (*value = 0; setting->choices[*value]; ++*value) {
        if (strcasecmp(text, setting->choices[*value]) == 0)
            return 0;
        buffer_printf(&all, "%s%s", *value ? ", " : "", setting->choices[*value]);
    }
    return fail("\"%s\" is not one of %s", text, buffer_text(&all));
}

static int parse_number(const Setting *setting, const char *text, uint64_t *value) {
    if (setting->choices)
        return parse_choice(setting, text, value);
    if ((setting->type == SETTING_COUNT  ? parse_count(text, value)
         : setting->type == SETTING_SIZE ? parse_size(text, value)
                                         : parse_duration(text, value)) < 0)
        return -1;
    if (*value >= setting->least && *value <= setting->most)
        return 0;
    AUTO_FREE char *least = number_text(setting, setting->least);
    AUTO_FREE char *most = number_text(setting, setting->most);
    return fail("%s is out of range: it can be from %s to %s", text, least, most);
}

int policy_set(Policy *policy, const Setting *setting, const char *text) {
    uint64_t value = 0;
    policy->given |= given_bit(setting);
    if (!text)
        return 0;
    if (setting->check_item) {
        if (policy_list(policy, setting)->count >= LIST_MAX_ITEMS)
            return fail("there are more than %d items", LIST_MAX_ITEMS);
        if (setting->check_item(text) < 0)
            return -1;
        strings_add(field(policy, setting), text);
    } else if (setting->type == SETTING_NAME) {
        if (check_name(setting->key, text) < 0)
            return -1;
        string_set(field(policy, setting), text);
    } else {
        if (parse_number(setting, text, &value) < 0)
            return -1;
        *(uint64_t *)field(policy, setting) = value;
    }
    return 0;
}

void policy_init(Policy *policy) {
    *policy = (Policy){0};
    for (const Setting *setting = policy_settings; setting->key; setting++)
        policy_set(policy, setting, setting->initial);
    policy->given = 0;
}

void policy_free(Policy *policy) {
    for (const Setting *setting = policy_settings; setting->key; setting++)
        if (setting->check_item)
            strings_free(field(policy, setting));
    string_set(&policy->image, NULL);
}

int policy_read_organisation(Policy *policy) {
    struct stat status;
    policy_init(policy);
    /* One that is there but cannot be read, such as a dangling link, must not count as none. */
    if (lstat(ORGANISATION_POLICY, &status) < 0 && errno == ENOENT)
        return 0;
    return policy_read(policy, ORGANISATION_POLICY);
}

int policy_start(Policy *policy) {
    if (policy_read_organisation(policy) < 0)
        return -1;
    for (const Setting *setting = policy_settings; setting->key; setting++)
        if (setting->bound == BOUND_SUBSET)
            strings_free(field(policy, setting));
    return 0;
}

static int check_same_values(const Policy *policy, const Policy *organisation, const Setting *setting) {
    const Strings *fixed = policy_list(organisation, setting);
    for (char **item = policy_list(policy, setting)->items; item && *item; item++) {
        size_t length = strcspn(*item, "=");
        for (size_t i = 0; i < fixed->count; i++)
            if (strncmp(fixed->items[i], *item, length + 1) == 0 && !equal(fixed->items[i], *item))
                return fail("%.*s cannot be changed, because " ORGANISATION_POLICY " sets it", (int)length,
                            *item);
    }
    return 0;
}

static int check_subset(const Policy *policy, const Policy *organisation, const Setting *setting) {
    const Strings *wanted = policy_list(policy, setting);
    for (size_t i = 0; i < wanted->count; i++)
        if (!strings_contain(policy_list(organisation, setting), wanted->items[i]))
            return fail("%s is not among the %s that " ORGANISATION_POLICY " allows", wanted->items[i],
                        setting->key);
    return 0;
}

static int check_value(const Policy *policy, const Policy *organisation, const Setting *setting) {
    AUTO_FREE char *wanted = policy_value_text(policy, setting);
    AUTO_FREE char *allowed = policy_value_text(organisation, setting);
    bool within = equal(wanted, allowed) || (setting->type == SETTING_CHOICE && equal(allowed, "auto"));
    if (setting->bound == BOUND_AT_MOST) {
        /* A duration of zero is the longest; taking one away makes it so. */
        uint64_t shift = setting->type == SETTING_DURATION;
        within = policy_number(policy, setting) - shift <= policy_number(organisation, setting) - shift;
    }
    return within ? 0
                  : fail("%s cannot be %s, because " ORGANISATION_POLICY " sets it to %s", setting->key,
                         wanted, allowed);
}

int policy_check_within(const Policy *policy, const Policy *organisation) {
    for (const Setting *setting = policy_settings; setting->key; setting++)
        if (organisation->given & given_bit(setting) && setting->bound != BOUND_NONE &&
            (setting->bound == BOUND_SUBSET        ? check_subset
             : setting->bound == BOUND_SAME_VALUES ? check_same_values
                                                   : check_value)(policy, organisation, setting) < 0)
            return -1;
    return 0;
}
