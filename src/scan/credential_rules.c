#include "scan/credential_rules.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/text.h"

#define BEFORE_MAX 256
/* What {literal} stands for. The last form is that of code inside JSON, as in a notebook. */
#define LITERAL                                                                                              \
    "(?:[bBrRuUL@]?(?|\"(?<secret>[^\"\\n]{1,512}+)\"|'(?<secret>[^'\\n]{1,512}+)'|"                         \
    "`(?<secret>[^`\\n]{1,512}+)`|\\\\\"(?<secret>[^\"\\\\\\n]{1,512}+)\\\\\"))"

CredentialRules *credential_rules_new(void) {
    return allocate(sizeof(CredentialRules));
}

void credential_rules_free(CredentialRules *rules) {
    if (!rules)
        return;
    FOR_EACH (CredentialRule, rule, &rules->all) {
        pcre2_code_free(rule->code);
        pcre2_code_free(rule->fast_code);
    }
    arena_free(&rules->arena);
    free(rules);
}

static int index_of(const char *text, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (equal(text, names[i]))
            return (int)i;
    return -1;
}

static bool is_list_of_texts(const json_t *list, size_t shortest) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_string_length(json_array_get(list, i)) < shortest)
            return false;
    return json_array_size(list) > 0;
}

static int check_shape(const json_t *entry) {
    static const char *const texts[] = {"id", "kind", "pattern", "severity", "check", "before", "fix"};
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)entry, key, value) {
        if (equal(key, "keywords") || equal(key, "files"))
            continue;
        if (index_of(key, texts, COUNT_OF(texts)) < 0)
            return fail("unknown key '%s'", key);
        if (!json_string_length(value))
            return fail("'%s' must be a text that is not empty", key);
    }
    if (!json_object_get(entry, "kind") || !json_object_get(entry, "pattern"))
        return fail("it needs a 'kind' and a 'pattern'");
    if (!is_list_of_texts(json_object_get(entry, "keywords"), KEYWORD_MIN))
        return fail("'keywords' must be a list of texts of at least %d characters", KEYWORD_MIN);
    if ((value = json_object_get(entry, "files")) && !is_list_of_texts(value, 1))
        return fail("'files' must be a list of patterns for file names");
    return 0;
}

static const char *text_or(Arena *arena, const json_t *value, const char *otherwise) {
    return value ? arena_text(arena, json_string_value(value), json_string_length(value)) : otherwise;
}

static int read_settings(Arena *arena, const json_t *entry, CredentialRule *rule) {
    static const char *const checks[] = {"token", "key", "password", "named"};
    int check = index_of(text_or(arena, json_object_get(entry, "check"), "token"), checks, COUNT_OF(checks));
    uint64_t before;
    if (check < 0)
        return fail("'check' must be token, key, password or named");
    if (!(rule->severity = severity_named(text_or(arena, json_object_get(entry, "severity"), "high"))))
        return fail("'severity' must be critical, high, medium or low");
    if (parse_count(text_or(arena, json_object_get(entry, "before"), "0"), &before) < 0 ||
        before > BEFORE_MAX)
        return fail("'before' must be a number from 0 to %d", BEFORE_MAX);
    rule->check = (Check)check;
    rule->before = before;
    rule->id = text_or(arena, json_object_get(entry, "id"), "hardcoded-credential");
    rule->kind = text_or(arena, json_object_get(entry, "kind"), NULL);
    rule->fix =
        text_or(arena, json_object_get(entry, "fix"),
                "Read it from the environment or a secret store, and replace it if it was ever shared.");
    const json_t *files = json_object_get(entry, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        list_add(arena, &rule->files, text_or(arena, json_array_get(files, i), NULL));
    return check_name("rule", rule->id);
}

static int group_named(const pcre2_code *code, const char *name) {
    int group = pcre2_substring_number_from_name(code, (PCRE2_SPTR)name);
    return group < 0 ? 0 : group;
}

/* Cheap beside the machine code, so it is done at once, and a bad pattern is known before any scan. */
static int compile(const char *pattern, CredentialRule *rule) {
    const char *mark = strstr(pattern, "{literal}");
    AUTO_FREE char *whole =
        mark ? string_format("%.*s%s%s", (int)(mark - pattern), pattern, LITERAL, mark + strlen("{literal}"))
             : string_copy(pattern);
    int error;
    size_t offset;
    rule->code =
        pcre2_compile((PCRE2_SPTR)whole, PCRE2_ZERO_TERMINATED,
                      PCRE2_ANCHORED | PCRE2_NEVER_UTF | PCRE2_NO_START_OPTIMIZE, &error, &offset, NULL);
    if (!rule->code) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(error, reason, sizeof reason);
        return fail("its pattern is not valid: %s", (char *)reason);
    }
    rule->secret_group = group_named(rule->code, "secret");
    rule->name_group = group_named(rule->code, "name");
    if (rule->check != CHECK_NAMED || (rule->name_group && rule->secret_group))
        return 0;
    pcre2_code_free(rule->code);
    return fail("with 'check: named', its pattern needs the groups 'name' and 'secret'");
}

static void add_keyword(CredentialRules *rules, CredentialRule *rule, const char *text) {
    uint32_t hash = keyword_hash(text);
    rules->used[hash] = true;
    rules->keywords[hash] =
        ARENA_NEW(&rules->arena, Keyword, text, strlen(text), rule, rules->keywords[hash]);
}

int credential_rules_add(CredentialRules *rules, const json_t *entry) {
    CredentialRule *rule = ARENA_NEW(&rules->arena, CredentialRule, .index = rules->all.count);
    const json_t *keywords = json_object_get(entry, "keywords");
    uint32_t groups;
    if (check_shape(entry) < 0 || read_settings(&rules->arena, entry, rule) < 0 ||
        compile(json_get_text(entry, "pattern"), rule) < 0)
        return fail_context("credential entry '%s'", json_get_text(entry, "kind"));
    pcre2_pattern_info(rule->code, PCRE2_INFO_CAPTURECOUNT, &groups);
    rules->groups = groups > rules->groups ? groups : rules->groups;
    list_add(&rules->arena, &rules->all, rule);
    for (size_t i = 0; i < json_array_size(keywords); i++)
        add_keyword(rules, rule, text_or(&rules->arena, json_array_get(keywords, i), NULL));
    return 0;
}

const pcre2_code *credential_rule_code(CredentialRule *rule) {
    pcre2_code *known = rule->fast_code;
    if (known)
        return known;
    /* A copy, since other threads may be matching. Where the JIT fails, the copy is interpreted. */
    pcre2_code *copy = pcre2_code_copy(rule->code);
    if (!copy)
        return rule->code;
    pcre2_jit_compile(copy, PCRE2_JIT_COMPLETE);
    if (atomic_compare_exchange_strong(&rule->fast_code, &known, copy))
        return copy;
    pcre2_code_free(copy);
    return known;
}
