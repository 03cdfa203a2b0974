/* The rules, applied to names and calls. */
#include <ctype.h>
#include <limits.h>

#include "scan/code/engine.h"

Matches match(Role role, const char *name, const char *other) {
    Matches *latest = &engine.latest;
    if (latest->name != name || engine.latest_language != language())
        *latest = rules_match(engine.rules, engine.latest_language = language(), role, name, other);
    return (Matches){latest->named,    &engine.rules->loose[language()][role], role, name, other,
                     latest->last_name};
}

const Value *source_value(OriginKind kind, const char *name, const Node *at) {
    static const char *const verbs[] = {"request data comes from ", "input comes from ",
                                        "outside data comes from "};
    name += *name == '?';
    name = starts_with(name, "callback.") ? "a callback's parameter" : name;
    return value_tainted(NEW(Taint, origin_root(kind, name, NULL, 0),
                             .way = step_after(NULL, site_of(at), verbs[kind], name)));
}

const Value *give_name(const Value *value, const char *name, const char *other, const Node *at) {
    Matches matches = match(ROLE_ALIAS, name, other);
    const Pattern *pattern = matches_next(&matches);
    if (pattern && !pattern->entry->conditions.count) {
        name = pattern->entry->becomes;
        other = NULL;
    }
    for (matches = match(ROLE_MENTION, name, other); (pattern = matches_next(&matches));)
        report_use(pattern->entry, site_of(at));
    for (matches = match(ROLE_SOURCE, name, other); (pattern = matches_next(&matches));)
        if (!pattern->entry->into && !value->function && !value->exact)
            return value_named(source_value((OriginKind)pattern->entry->kind, name, at), name);
    for (matches = match(ROLE_SANITISER, name, other); value->all && (pattern = matches_next(&matches));)
        if (!pattern->entry->conditions.count && !is_loose(pattern))
            value = value_cleaned(value, pattern->entry->rules);
    /* A name from "import *" is the library's, if the rules know it as that. */
    for (Role role = 0; other && !strchr(name, '.') && role < ROLE_COUNT; role++)
        for (matches = match(role, other, NULL); (pattern = matches_next(&matches));)
            name = pattern->exact ? other : name;
    return value_named(value, name);
}

static const Value *field_of(const Value *value, const char *path) {
    while (value && *path == '.') {
        size_t length = strcspn(++path, ".");
        value = value_item(value, arena_text(&engine.arena, path, length));
        path += length;
    }
    return value;
}

Argument call_argument(const Call *call, const char *selector) {
    size_t length = strcspn(selector, ".");
    const char *fields = selector + length;
    bool many = length && strchr("+*", selector[length - 1]);
    long wanted =
             isdigit((uint8_t)*selector) || *selector == '-' || many ? strtol(selector, NULL, 10) : LONG_MAX,
         position = 0;
    const Value *list = many && !*fields ? VALUE(VALUE_LIST, true) : NULL;
    if (length == strlen("receiver") && starts_with(selector, "receiver"))
        return (Argument){NULL, field_of(call->receiver.value, fields), call->receiver.node};
    wanted += wanted < 0 ? call->count : 0;
    for (const Argument *each = call->arguments; each < call->arguments + call->count;
         position += !each++->key) {
        bool chosen = each->key ? strlen(each->key) == length && strncmp(each->key, selector, length) == 0
                      : many    ? position >= wanted
                                : position == wanted;
        if (chosen && list)
            list = value_with_item(list, NULL, each->value);
        else if (chosen && field_of(each->value, fields))
            return (Argument){each->key, field_of(each->value, fields), each->node};
    }
    return (Argument){.value = list};
}

Argument entry_argument(const RuleEntry *entry, const Call *call, const char *otherwise) {
    FOR_EACH (const char, selector, &entry->arguments) {
        Argument argument = call_argument(call, selector);
        if (argument.value)
            return argument;
    }
    return entry->arguments.count ? (Argument){0} : call_argument(call, otherwise);
}

/* A callback counts as what it returns first. */
const Value *value_or_result(const Value *value) {
    if (!value->function)
        return value;
    summarise(value->function);
    const Value *result =
        value->function->running || !value->function->result ? &unknown_value : value->function->result;
    return result->kind == VALUE_LIST && result->count ? result->items[0].value : result;
}

/* Whether a regular expression lets nearly any character through. */
static bool is_open_pattern(const char *text) {
    for (bool in_class = false; *text; text++) {
        if (starts_with(text, "[^") || (*text == '\\' && text[1] && strchr("SWD", text[1])) ||
            (*text == '.' && !in_class))
            return true;
        in_class = *text == '[' || (in_class && *text != ']');
        text += *text == '\\' && text[1];
    }
    return false;
}

static bool value_matches(const Value *value, const char *pattern) {
    if (equal(pattern, "<any>") || equal(pattern, "<trusted>"))
        return equal(pattern, "<any>") || !taints_are_foreign(value->all);
    if (equal(pattern, "<normalised>")) {
        FOR_TAINTS (taint, value->all)
            if (!(taint->flags & TAINT_NORMALISED))
                return false;
        return true;
    }
    if (equal(pattern, "<quoted>")) {
        FOR_TAINTS (taint, value->all)
            if (!(taint->clean & STARTS_QUOTED))
                return false;
        return true;
    }
    if (equal(pattern, "<open>"))
        return value->kind == VALUE_TEXT && is_open_pattern(value->text);
    if (equal(pattern, "<text>") || equal(pattern, "<list>"))
        return value->kind == (equal(pattern, "<text>") ? VALUE_TEXT : VALUE_LIST);
    value = value_or_result(value);
    for (unsigned i = 0; value->kind == VALUE_LIST && i < value->count; i++)
        if (value_matches(value->items[i].value, pattern))
            return true;
    return value->text && value->kind != VALUE_LIST ? pattern_matches(pattern, value->text)
                                                    : value->name && pattern_matches(pattern, value->name);
}

bool conditions_hold(const RuleEntry *entry, const Call *call) {
    FOR_EACH (const Condition, condition, &entry->conditions) {
        const Value *value = call_argument(call, condition->argument).value;
        bool matches = false;
        if (value && entry->role == ROLE_SINK && !entry->arguments.count)
            open_files(value->all);
        FOR_EACH (const char, pattern, &condition->patterns)
            matches |= value && value_matches(value, pattern);
        if (matches != condition->wanted)
            return false;
    }
    return true;
}

static bool has_data(const Call *call) {
    for (unsigned i = 0; i < call->count; i++)
        if (call->arguments[i].value->all)
            return true;
    return call->receiver.value && call->receiver.value->all;
}

/* What holds for a resolved path holds for the path that it was resolved from. Resolving is two steps of one
 * name. So too for a text in another case. */
static const Fact *with_originals(const Fact *facts, const Value *subject, RuleSet clean) {
    FOR_TAINTS (taint, subject->all) {
        const Origin *origin = taint->origin;
        while (taint->flags & TAINT_NORMALISED && origin->depth >= 2 && origin->relation == RELATION_RESULT &&
               equal(origin->key, origin->parent->key))
            origin = origin->parent->parent;
        if (origin->parent && origin->relation != RELATION_MEMBER &&
            strcasestr(" toLowerCase toUpperCase ToLower ToUpper ", JOIN(" ", origin->key, " ")))
            origin = origin->parent;
        facts = origin == taint->origin ? facts : NEW(Fact, origin, clean, facts);
    }
    return facts;
}

static void apply_checks(const Call *call, Value *result, bool resolved) {
    Matches matches = match(ROLE_CHECK, call->name, call->spelled);
    for (const Pattern *pattern; (pattern = matches_next(&matches));) {
        const RuleEntry *check = pattern->entry;
        const Value *subject = (!resolved || pattern->exact) && conditions_hold(check, call)
                                   ? entry_argument(check, call, "0").value
                                   : NULL;
        const Fact *facts =
            subject ? with_originals(facts_about(subject, check->rules), subject, check->rules) : NULL;
        if (check->kind == CHECK_THROWS)
            assume(facts);
        else
            *(check->kind == CHECK_TRUE ? &result->if_true : &result->if_false) =
                facts_union(check->kind == CHECK_TRUE ? result->if_true : result->if_false, facts);
    }
}

/* Where a function's code is known, that decides, and a name that only sounds safe does not. */
const Value *apply_guards(const Call *call, const Value *result, bool resolved) {
    Matches matches = match(ROLE_SANITISER, call->name, call->spelled);
    const Pattern *pattern;
    while (result->all && (pattern = matches_next(&matches)))
        if ((!resolved || pattern->exact) && conditions_hold(pattern->entry, call))
            result = value_cleaned(result, pattern->entry->rules);
    for (matches = match(ROLE_SOURCE, call->name, NULL); (pattern = matches_next(&matches));) {
        Argument target = pattern->entry->into ? call_argument(call, pattern->entry->into) : (Argument){0};
        /* What opens a file is a sink for the name, and still a source of the contents. */
        if (!pattern->entry->into && !resolved && !result->all && !result->exact &&
            pattern->entry->kind == ORIGIN_ENVIRONMENT)
            result = value_with_taints(result, call->callee_taints);
        if (target.value)
            mutate(target.node,
                   value_with_taints(
                       target.value,
                       source_value((OriginKind)pattern->entry->kind, call->name, call->node)->all));
    }
    for (matches = match(ROLE_ALIAS, call->name, NULL); (pattern = matches_next(&matches));)
        if (pattern->entry->conditions.count && conditions_hold(pattern->entry, call))
            result = value_named(result, pattern->entry->becomes);
    Value checked = *result;
    if (has_data(call))
        apply_checks(call, &checked, resolved);
    return checked.if_true == result->if_true && checked.if_false == result->if_false ? result
                                                                                      : value_of(checked);
}
