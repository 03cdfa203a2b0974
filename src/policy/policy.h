/* The policy: what a sandbox may use and see. Files and flags set the same keys through one table. */
#pragma once

#include "base/json.h"

#define ORGANISATION_POLICY "/etc/cordon/policy.yaml"
#define POLICY_VERSION 1

typedef enum Isolation { ISOLATION_AUTO, ISOLATION_FIRECRACKER, ISOLATION_QEMU, ISOLATION_GVISOR } Isolation;
typedef enum KvmUse { KVM_AUTO, KVM_REQUIRE, KVM_NEVER } KvmUse;

typedef struct Policy {
    uint64_t given; /* a bit for each setting that was set */
    char *image;
    uint64_t version, isolation, kvm, root;
    uint64_t cpus, memory, disk, processes, timeout_ms, patch_file, patch_total;
    Strings pass, set, include, artifacts;
} Policy;

#define AUTO_POLICY CLEANUP(policy_free)
void policy_free(Policy *policy);

typedef enum SettingType {
    SETTING_NAME,
    SETTING_CHOICE,
    SETTING_BOOLEAN,
    SETTING_COUNT,
    SETTING_SIZE,
    SETTING_DURATION,
    SETTING_LIST,
    SETTING_MAP, /* kept as a list of NAME=VALUE */
} SettingType;

/* What the organisation's value means for everyone else's. */
typedef enum Bound { BOUND_NONE, BOUND_SAME, BOUND_AT_MOST, BOUND_SUBSET, BOUND_SAME_VALUES } Bound;

typedef struct Setting {
    const char *key; /* with a dot after its section */
    SettingType type;
    size_t offset;
    Bound bound;
    const char *initial, *help;
    uint64_t least, most;
    const char *const *choices;
    int (*check_item)(const char *item);
} Setting;

/* Ends with a NULL key. */
extern const Setting policy_settings[];
const Setting *policy_find(const char *key);

void policy_init(Policy *policy);
/* Replaces a value, or adds to a list. With a NULL `text`, only marks a list as given. */
int policy_set(Policy *policy, const Setting *setting, const char *text);
/* Lays the file's settings over those in `policy`. */
int policy_read(Policy *policy, const char *path);
/* The defaults, under the organisation's file if there is one. */
int policy_read_organisation(Policy *policy);
/* Where a user's policy starts: the same, but the organisation's lists only say what may be asked for. */
int policy_start(Policy *policy);
/* Fails, naming the key, if `policy` allows something that `organisation` rules out. */
int policy_check_within(const Policy *policy, const Policy *organisation);

/* Sizes are in bytes and durations in seconds. */
json_t *policy_to_json(const Policy *policy);
/* As a policy file. With `as_comments`, one that explains every key and sets none but the version. */
void policy_to_yaml(const Policy *policy, bool as_comments, Buffer *into);

/* For those who show a policy. */
uint64_t policy_number(const Policy *policy, const Setting *setting);
const Strings *policy_list(const Policy *policy, const Setting *setting);
char *policy_value_text(const Policy *policy, const Setting *setting);
