/* Reading a policy file. The schema is strict: what is not understood is an error with its line. */
#include <yaml.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/items.h"
#include "policy/policy.h"

#define POLICY_MAX_SIZE (256 * KIB)

typedef struct Parser {
    yaml_parser_t yaml;
    yaml_event_t event;
    const char *path;
    size_t line;
    Policy *policy;
    Strings seen;
} Parser;

static void parser_free(Parser *parser) {
    yaml_event_delete(&parser->event);
    yaml_parser_delete(&parser->yaml);
    strings_free(&parser->seen);
}

static bool at(const Parser *parser, yaml_event_type_t type) {
    return parser->event.type == type;
}

static const char *scalar(const Parser *parser) {
    return (const char *)parser->event.data.scalar.value;
}

static int advance(Parser *parser) {
    yaml_event_delete(&parser->event);
    if (!yaml_parser_parse(&parser->yaml, &parser->event)) {
        parser->line = parser->yaml.problem_mark.line + 1;
        if (parser->yaml.error == YAML_SCANNER_ERROR && parser->yaml.buffer.pointer[0] == '\t')
            return fail("this is not valid YAML: indent with spaces, not tabs");
        if (parser->yaml.error == YAML_SCANNER_ERROR && parser->yaml.buffer.pointer[0] == '`')
            return fail("this is not valid YAML: remove the backticks");
        return fail("this is not valid YAML: %s",
                    parser->yaml.problem ? parser->yaml.problem : "out of memory");
    }
    parser->line = parser->event.start_mark.line + 1;
    if (at(parser, YAML_ALIAS_EVENT))
        return fail("aliases are not supported; put a value that starts with * in quotes");
    if (at(parser, YAML_SCALAR_EVENT) && strlen(scalar(parser)) != parser->event.data.scalar.length)
        return fail("a value holds a NUL character");
    return 0;
}

static bool at_null(const Parser *parser) {
    return at(parser, YAML_SCALAR_EVENT) && parser->event.data.scalar.plain_implicit &&
           (!*scalar(parser) || equal(scalar(parser), "~") || equal(scalar(parser), "null"));
}

/* Moves to the next key of a mapping and returns it under `section`. NULL at the end, and on failure. */
static char *next_key(Parser *parser, const char *section, int *result) {
    if ((*result = advance(parser)) < 0 || at(parser, YAML_MAPPING_END_EVENT))
        return NULL;
    if (!at(parser, YAML_SCALAR_EVENT)) {
        *result = fail("a key must be plain text");
        return NULL;
    }
    char *key = string_format("%s%s", section, scalar(parser));
    if (strings_contain(&parser->seen, key)) {
        *result = fail("%s is set twice", key);
        free(key);
        return NULL;
    }
    strings_add(&parser->seen, key);
    return key;
}

static int set_scalar(Parser *parser, const Setting *setting, const char *name) {
    if (!at(parser, YAML_SCALAR_EVENT) || (at_null(parser) && !name))
        return fail("%s: a single value is needed here", setting->key);
    /* Not from the current folder, which is often the workspace. */
    AUTO_FREE char *text = item_is_relative_file(setting->normalise, scalar(parser))
                               ? string_format("%.*s%s", (int)(path_name(parser->path) - parser->path),
                                               parser->path, scalar(parser))
                               : string_format("%s%s%s", name ? name : "", name ? "=" : "", scalar(parser));
    if (name && strchr(name, '='))
        return fail("%s: the name \"%s\" cannot hold =", setting->key, name);
    return policy_set(parser->policy, setting, text) < 0 ? fail_context("%s", setting->key) : 0;
}

static int read_list(Parser *parser, const Setting *setting) {
    if (!at(parser, YAML_SEQUENCE_START_EVENT))
        return fail("%s must be a list, such as [a, b]", setting->key);
    while (advance(parser) == 0) {
        if (at(parser, YAML_SEQUENCE_END_EVENT))
            return 0;
        if (set_scalar(parser, setting, NULL) < 0)
            break;
    }
    return -1;
}

static int read_map(Parser *parser, const Setting *setting) {
    AUTO_FREE char *section = string_format("%s.", setting->key);
    if (!at(parser, YAML_MAPPING_START_EVENT))
        return fail("%s must be a mapping, such as {NAME: value}", setting->key);
    for (int result;;) {
        AUTO_FREE char *key = next_key(parser, section, &result);
        if (!key)
            return result;
        if (advance(parser) < 0 || set_scalar(parser, setting, key + strlen(section)) < 0)
            return -1;
    }
}

static int read_value(Parser *parser, const Setting *setting) {
    if (!setting_is_list(setting))
        return set_scalar(parser, setting, NULL);
    policy_set(parser->policy, setting, NULL);
    /* A list that has a default is replaced. */
    if (setting->initial)
        policy_clear_list(parser->policy, setting);
    if (at_null(parser))
        return 0;
    return setting->type == SETTING_LIST ? read_list(parser, setting) : read_map(parser, setting);
}

static bool is_section(const char *prefix) {
    for (const Setting *setting = policy_settings; setting->key; setting++)
        if (starts_with(setting->key, prefix))
            return true;
    return false;
}

static int fail_unknown(const char *key, const char *name) {
    AUTO_FREE char *nearest = NULL;
    size_t best = SIZE_MAX;
    for (const Setting *setting = policy_settings; setting->key; setting++) {
        const char *dot = strchr(setting->key, '.');
        AUTO_FREE char *section = string_from(setting->key, strcspn(setting->key, "."));
        /* The key may be misspelt, or its section, or it may stand in the wrong section. */
        size_t as_key =
            smaller(text_distance(key, setting->key), text_distance(name, dot ? dot + 1 : section) + 1);
        size_t as_section = text_distance(key, section);
        if (smaller(as_key, as_section) < best) {
            best = smaller(as_key, as_section);
            string_set(&nearest, as_key <= as_section ? setting->key : section);
        }
    }
    return fail("unknown key %.200s; the nearest known key is %s", key, nearest);
}

static int read_section(Parser *parser, const char *section) {
    if (at_null(parser))
        return 0;
    if (!at(parser, YAML_MAPPING_START_EVENT))
        return fail("keys with values are needed here, such as `%s`",
                    *section ? "  key: value" : "root: false");
    for (int result;;) {
        AUTO_FREE char *key = next_key(parser, section, &result);
        if (!key)
            return result;
        AUTO_FREE char *inner = string_format("%s.", key);
        const Setting *setting = policy_find(key);
        if (!setting && !is_section(inner))
            return fail_unknown(key, key + strlen(section));
        if (advance(parser) < 0 || (setting ? read_value(parser, setting) : read_section(parser, inner)) < 0)
            return -1;
    }
}

static int read_stream(Parser *parser) {
    for (bool first = true; advance(parser) == 0;) {
        if (at(parser, YAML_STREAM_END_EVENT))
            return 0;
        if (!at(parser, YAML_DOCUMENT_START_EVENT))
            continue;
        if (advance(parser) < 0)
            break;
        if (!first && !at_null(parser))
            return fail("a policy file holds one document, and this is a second");
        if (read_section(parser, "") < 0)
            break;
        first = false;
    }
    return -1;
}

int policy_read(Policy *policy, const char *path) {
    AUTO_BUFFER Buffer text = {0};
    CLEANUP(parser_free) Parser parser = {.path = path, .policy = policy};
    if (read_file(AT_FDCWD, path, &text, POLICY_MAX_SIZE) < 0)
        return -1;
    if (!yaml_parser_initialize(&parser.yaml))
        return fail("out of memory");
    yaml_parser_set_input_string(&parser.yaml, (const uint8_t *)buffer_text(&text), text.length);
    if (read_stream(&parser) == 0)
        return 0;
    /* libyaml gives a byte offset, not a line, for text that it cannot decode. */
    if (parser.yaml.error == YAML_READER_ERROR)
        for (size_t i = 0; i < smaller(parser.yaml.problem_offset, text.length); i++)
            parser.line += text.data[i] == '\n';
    return fail_context("%s:%zu", path, parser.line);
}
