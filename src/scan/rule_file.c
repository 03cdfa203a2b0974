/* Reading a rule file. The schema is strict: what is not understood is an error with its line. */
#include <yaml.h>

#include "base/error.h"
#include "base/text.h"
#include "scan/rules.h"

#define RULES_VERSION 1
#define MAX_DEPTH 8

#define EMBED_RULES(name)                                                                                    \
    __asm__(".pushsection .rodata\n" #name "_rules: .incbin \"" RULES_FOLDER "/" #name                       \
            ".yaml\"\n.byte 0\n.popsection");                                                                \
    extern const char name##_rules[]
EMBED_RULES(common);
EMBED_RULES(credentials);
EMBED_RULES(python);
EMBED_RULES(javascript);
EMBED_RULES(java);
EMBED_RULES(go);

typedef struct RuleFile {
    ScanRules *rules;
    yaml_parser_t parser;
    yaml_event_t event;
    size_t line;
    unsigned languages;
} RuleFile;

static void rule_file_free(RuleFile *file) {
    yaml_event_delete(&file->event);
    yaml_parser_delete(&file->parser);
}

static int advance(RuleFile *file) {
    yaml_event_delete(&file->event);
    bool parsed = yaml_parser_parse(&file->parser, &file->event);
    file->line = (parsed ? file->event.start_mark.line : file->parser.problem_mark.line) + 1;
    if (!parsed)
        return fail("this is not valid YAML: %s",
                    file->parser.problem ? file->parser.problem : "out of memory");
    return file->event.type == YAML_ALIAS_EVENT
               ? fail("aliases are not supported; put a name that starts with * in quotes")
               : 0;
}

/* Of the value that starts with the current event. Every scalar is a string. */
static json_t *read_value(RuleFile *file, unsigned depth) {
    if (file->event.type == YAML_SCALAR_EVENT)
        return json_text((const char *)file->event.data.scalar.value);
    bool is_map = file->event.type == YAML_MAPPING_START_EVENT;
    AUTO_JSON json_t *all = is_map ? json_object() : json_array();
    while ((depth < MAX_DEPTH ? advance(file) : fail("this is nested too deeply")) == 0) {
        if (file->event.type == YAML_MAPPING_END_EVENT || file->event.type == YAML_SEQUENCE_END_EVENT)
            return TAKE(all);
        AUTO_JSON json_t *item = read_value(file, depth + 1);
        if (item && is_map && (!json_is_string(item) || json_object_get(all, json_string_value(item))))
            return fail("a key must be plain text, and be set once"), NULL;
        if (!item || (is_map ? advance(file) < 0 || json_object_set_new(all, json_string_value(item),
                                                                        read_value(file, depth + 1)) < 0
                             : json_array_append(all, item) < 0))
            break;
    }
    return NULL;
}

/* The index of `word` among words that spaces separate. */
static int choose(const char *what, const char *word, const char *choices) {
    int index = 0;
    for (const char *next = choices; *next; next += strcspn(next, " "), next += *next != 0, index++)
        if (strlen(word) == strcspn(next, " ") && starts_with(next, word))
            return index;
    return fail("unknown %s \"%.100s\"; use one of: %s", what, word, choices);
}

static int check_keys(json_t *item, const char *known) {
    const char *key;
    json_t *value;
    if (!json_is_object(item))
        return fail("an entry must be a mapping");
    json_object_foreach (item, key, value)
        if (choose("key", key, known) < 0)
            return -1;
    return 0;
}

static const char *keep(RuleFile *file, const char *text) {
    return arena_text(&file->rules->arena, text, strlen(text));
}

static int read_text(RuleFile *file, const json_t *item, const char *key, const char **text) {
    *text = keep(file, json_get_text(item, key));
    return **text ? 0 : fail("%s is missing, or is not text", key);
}

/* One text stands for a list of one. */
static int read_texts(RuleFile *file, const json_t *value, const char *key, List *list) {
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    for (size_t i = 0; i < count; i++) {
        const char *text = json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        if (!text)
            return fail("%s must be text, or a list of texts", key);
        list_add(&file->rules->arena, list, keep(file, text));
    }
    return 0;
}

static const ScanRule *find_rule(const ScanRules *rules, const char *id) {
    FOR_EACH (const ScanRule, rule, &rules->rules)
        if (equal(rule->id, id))
            return rule;
    fail("no rule has the id \"%.100s\"", id);
    return NULL;
}

static int add_rule(RuleFile *file, json_t *item) {
    ScanRules *rules = file->rules;
    ScanRule *rule = ARENA_NEW(&rules->arena, ScanRule, .bit = UINT64_C(1) << rules->rules.count);
    json_t *severities = json_object_get(item, "severity"), *level;
    const char *cause;
    uint64_t cwe = 0;
    if (check_keys(item, "id title cwe sink fix severity") < 0 ||
        read_text(file, item, "id", &rule->id) < 0 || check_name("rule", rule->id) < 0 ||
        read_text(file, item, "title", &rule->title) < 0 || read_text(file, item, "sink", &rule->sink) < 0 ||
        read_text(file, item, "fix", &rule->fix) < 0)
        return -1;
    if (json_object_get(item, "cwe") &&
        (parse_count(json_get_text(item, "cwe"), &cwe) < 0 || cwe > UINT16_MAX))
        return fail("cwe must be a number");
    if (rules->rules.count == MAX_RULES)
        return fail("%s is past the limit of %d rules", rule->id, MAX_RULES);
    if (find_rule(rules, rule->id))
        return fail("%s is defined twice", rule->id);
    json_object_foreach (severities, cause, level) {
        int index = choose("cause", cause, "request input whole built value literal use");
        if (index < 0 || choose("severity", json_get_text(severities, cause), "critical high medium low") < 0)
            return -1;
        rule->severities[index] = severity_named(json_string_value(level));
    }
    rule->cwe = (unsigned)cwe;
    list_add(&rules->arena, &rules->rules, rule);
    return json_object_size(severities)
               ? 0
               : fail("severity must map causes to severities, as in {request: high}");
}

static int add_exemption(RuleFile *file, json_t *item) {
    Exemption *exemption = ARENA_NEW(&file->rules->arena, Exemption, "*", "**");
    const char *reason;
    if (check_keys(item, "rule path reason") < 0 || read_text(file, item, "reason", &reason) < 0 ||
        ((json_object_get(item, "rule") || !json_object_get(item, "path")) &&
         read_text(file, item, "rule", &exemption->rule) < 0) ||
        (json_object_get(item, "path") && read_text(file, item, "path", &exemption->path) < 0))
        return -1;
    list_add(&file->rules->arena, &file->rules->exemptions, exemption);
    return 0;
}

static int read_conditions(RuleFile *file, json_t *item, const char *key, RuleEntry *entry) {
    json_t *conditions = json_object_get(item, key), *patterns;
    const char *argument;
    json_object_foreach (conditions, argument, patterns) {
        Condition *condition =
            ARENA_NEW(&file->rules->arena, Condition, keep(file, argument), .wanted = equal(key, "when"));
        list_add(&file->rules->arena, &entry->conditions, condition);
        if (read_texts(file, patterns, key, &condition->patterns) < 0)
            return -1;
    }
    return conditions && !json_is_object(conditions) ? fail("%s must map arguments to values", key) : 0;
}

static int read_rule_names(RuleFile *file, json_t *item, RuleEntry *entry) {
    List ids = {0};
    bool one = entry->role == ROLE_SINK || entry->role == ROLE_MENTION;
    if (read_texts(file, json_object_get(item, one ? "rule" : "rules"), "rule", &ids) < 0)
        return -1;
    entry->rules = ids.count ? 0 : ALL_RULES;
    FOR_EACH (const char, id, &ids) {
        bool is_step = entry->role == ROLE_CHECK && equal(id, "<quoted>");
        if (!is_step && !(entry->rule = find_rule(file->rules, id)))
            return -1;
        entry->rules |= is_step ? STARTS_QUOTED : entry->rule->bit;
    }
    if (one && ids.count == 1 && !entry->arguments.count && !entry->rule->severities[CAUSE_USE])
        return fail("argument is missing");
    return one && ids.count != 1 ? fail("rule must name one rule") : 0;
}

/* One such as "0-1" would be taken for its first number. */
static int check_arguments(const List *selectors) {
    FOR_EACH (const char, selector, selectors) {
        const char *digits = selector + (*selector == '-'), *rest = digits + strspn(digits, "0123456789");
        rest += *rest == '+';
        if (rest > selector && *rest && *rest != '.')
            return fail("\"%.100s\" is not an argument, such as 0, -1, 1+ or a keyword", selector);
    }
    return 0;
}

static int add_entry(RuleFile *file, json_t *item, Role role) {
    static const struct {
        const char *keys, *kinds;
    } sections[] = {{"names kind into", "request input environment"},
                    {"names rule argument kind when unless", "any sql arguments"},
                    {"names rule", "any"},
                    {"names rules when unless", "any"},
                    {"names rules argument kind when unless", "true false throws"},
                    {"names kind argument into when unless",
                     "keep normalise concat path printf format join list record append absorb put get remove "
                     "each then equals contains mix error stop slice split fold decode insert extend clear "
                     "filter every call promise entries zip"},
                    {"names becomes when unless", "any"}};
    RuleEntry *entry = ARENA_NEW(&file->rules->arena, RuleEntry, role);
    List names = {0};
    if (check_keys(item, sections[role].keys) < 0 ||
        read_texts(file, json_object_get(item, "names"), "names", &names) < 0 ||
        read_texts(file, json_object_get(item, "argument"), "argument", &entry->arguments) < 0 ||
        check_arguments(&entry->arguments) < 0 ||
        (json_object_get(item, "kind") &&
         (entry->kind = choose("kind", json_get_text(item, "kind"), sections[role].kinds)) < 0) ||
        (json_object_get(item, "into") && read_text(file, item, "into", &entry->into) < 0) ||
        (role == ROLE_ALIAS && read_text(file, item, "becomes", &entry->becomes) < 0) ||
        read_conditions(file, item, "when", entry) < 0 || read_conditions(file, item, "unless", entry) < 0 ||
        read_rule_names(file, item, entry) < 0)
        return -1;
    if (!names.count || !file->languages)
        return fail(names.count ? "languages must come before the entries" : "names is missing");
    for (Language language = 0; language < LANGUAGE_COUNT; language++)
        FOR_EACH (const char, name, &names)
            if (file->languages >> language & 1 && rules_add_names(file->rules, language, name, entry) < 0)
                return -1;
    return 0;
}

#define SECTIONS                                                                                             \
    "sources sinks mentions sanitisers checks models aliases rules ignore credentials version languages "    \
    "example"
enum { SECTION_RULES = ROLE_COUNT, SECTION_IGNORE, SECTION_CREDENTIALS, SECTION_VERSION, SECTION_LANGUAGES };

static int read_section(RuleFile *file, int section) {
    if (file->event.type != YAML_SEQUENCE_START_EVENT)
        return fail("this must be a list of entries");
    while (advance(file) == 0) {
        size_t line = file->line;
        if (file->event.type == YAML_SEQUENCE_END_EVENT)
            return 0;
        AUTO_JSON json_t *item = read_value(file, 0);
        if (!item)
            break;
        file->line = line;
        json_object_del(item, "bad");
        json_object_del(item, "good");
        if ((section == SECTION_RULES         ? add_rule(file, item)
             : section == SECTION_IGNORE      ? add_exemption(file, item)
             : section == SECTION_CREDENTIALS ? credential_rules_add(file->rules->credentials, item)
                                              : add_entry(file, item, (Role)section)) < 0)
            break;
    }
    return -1;
}

static int read_setting(RuleFile *file, int section) {
    AUTO_JSON json_t *value = read_value(file, 0);
    List names = {0};
    if (!value || (section == SECTION_LANGUAGES && read_texts(file, value, "languages", &names) < 0))
        return -1;
    if (section == SECTION_VERSION && (!json_is_string(value) || !equal(json_string_value(value), "1")))
        return fail("this Cordon reads only version %d of rule files", RULES_VERSION);
    FOR_EACH (const char, name, &names) {
        int language =
            choose("language", equal(name, "typescript") ? "javascript" : name, "python javascript java go");
        if (language < 0)
            return -1;
        file->languages |= 1U << language;
    }
    return 0;
}

static int skip(RuleFile *file, int events) {
    return events == 0 ? 0 : advance(file) < 0 ? -1 : skip(file, events - 1);
}

static int read_document(RuleFile *file) {
    unsigned seen = 0;
    if (skip(file, 3) < 0)
        return -1;
    if (file->event.type != YAML_MAPPING_START_EVENT)
        return fail("a rule file must be a mapping that starts with \"version: %d\"", RULES_VERSION);
    while (advance(file) == 0) {
        if (file->event.type == YAML_MAPPING_END_EVENT)
            return skip(file, 2) < 0                           ? -1
                   : file->event.type == YAML_STREAM_END_EVENT ? 0
                                                               : fail("a rule file holds one document");
        int section = choose(
            "key", file->event.type == YAML_SCALAR_EVENT ? (const char *)file->event.data.scalar.value : "",
            SECTIONS);
        if (section >= 0 && seen >> section & 1)
            return fail("this key is set twice");
        if (section < 0 || advance(file) < 0 ||
            (section < SECTION_VERSION ? read_section : read_setting)(file, section) < 0)
            break;
        seen |= 1U << section;
    }
    return -1;
}

static int add_text(ScanRules *rules, const char *name, const char *text) {
    CLEANUP(rule_file_free) RuleFile file = {rules};
    if (!yaml_parser_initialize(&file.parser))
        return fail("out of memory");
    yaml_parser_set_input_string(&file.parser, (const uint8_t *)text, strlen(text));
    return read_document(&file) < 0 ? fail_context("%s:%zu", name, file.line) : 0;
}

int rules_add_file(ScanRules *rules, const char *name, const Buffer *content) {
    AUTO_SOURCE Source source = {0};
    source_decode(&source, name, content);
    return add_text(rules, name, buffer_text(&source.text));
}

ScanRules *scan_rules_new(void) {
    const char *const files[][2] = {{"common", common_rules}, {"credentials", credentials_rules},
                                    {"python", python_rules}, {"javascript", javascript_rules},
                                    {"java", java_rules},     {"go", go_rules}};
    ScanRules *rules = allocate(sizeof *rules);
    rules->credentials = credential_rules_new();
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (add_text(rules, files[i][0], files[i][1]) < 0)
            return scan_rules_free(rules), NULL;
    return rules;
}

void scan_rules_free(ScanRules *rules) {
    credential_rules_free(rules->credentials);
    arena_free(&rules->arena);
    free(rules);
}
