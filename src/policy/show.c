/* A policy as JSON, and as YAML that policy_read() takes back. */
#include "policy/policy.h"

static json_t *value_to_json(const Policy *policy, const Setting *setting) {
    if (setting->type == SETTING_LIST)
        return json_texts(policy_list(policy, setting));
    if (setting->type == SETTING_MAP) {
        json_t *object = json_object();
        for (char **item = policy_list(policy, setting)->items; item && *item; item++)
            json_object_setn_new(object, *item, strcspn(*item, "="), json_text(strchr(*item, '=') + 1));
        return object;
    }
    if (setting->type == SETTING_BOOLEAN)
        return json_boolean(policy_number(policy, setting));
    if (setting->type == SETTING_DURATION)
        return json_real((double)policy_number(policy, setting) / 1000);
    if (setting->type == SETTING_COUNT || setting->type == SETTING_SIZE)
        return json_integer((json_int_t)policy_number(policy, setting));
    AUTO_FREE char *text = policy_value_text(policy, setting);
    return json_string(text);
}

json_t *policy_to_json(const Policy *policy) {
    json_t *top = json_object();
    for (const Setting *setting = policy_settings; setting->key; setting++) {
        const char *dot = strchr(setting->key, '.');
        size_t length = strcspn(setting->key, ".");
        if (dot && !json_object_getn(top, setting->key, length))
            json_object_setn_new(top, setting->key, length, json_object());
        json_object_set_new(dot ? json_object_getn(top, setting->key, length) : top,
                            dot ? dot + 1 : setting->key, value_to_json(policy, setting));
    }
    return top;
}

static char *value_to_yaml(const Policy *policy, const Setting *setting) {
    if (!setting_is_list(setting))
        return policy_value_text(policy, setting);
    /* JSON is YAML, but for the surrogate pairs that ASCII output would bring. */
    AUTO_JSON json_t *value = value_to_json(policy, setting);
    return json_dumps(value, 0);
}

void policy_to_yaml(const Policy *policy, bool as_comments, Buffer *into) {
    const char *previous = "";
    for (const Setting *setting = policy_settings; setting->key; previous = setting++->key) {
        const char *dot = strchr(setting->key, '.'), *indent = dot ? "  " : "";
        int length = (int)strcspn(setting->key, ".");
        bool first = setting == policy_settings;
        AUTO_FREE char *value = value_to_yaml(policy, setting);
        if (as_comments && !first)
            buffer_printf(into, "\n");
        if (dot && strncmp(previous, setting->key, (size_t)length + 1) != 0)
            buffer_printf(into, "%.*s:\n", length, setting->key);
        if (as_comments)
            buffer_printf(into, "%s# %s\n", indent, setting->help);
        buffer_printf(into, "%s%s%s: %s\n", indent, as_comments && !first ? "# " : "",
                      dot ? dot + 1 : setting->key, value);
    }
}
