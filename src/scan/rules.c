#include "scan/rules.h"

#include "base/error.h"

#define PATTERN_MAX_LENGTH 4096
#define PATTERNS_LIMIT (64 * MIB)

static const char *last_name(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

bool is_loose(const Pattern *pattern) {
    return strchr(pattern->last_name, '*');
}

static int add_pattern(ScanRules *rules, Language language, const char *text, const RuleEntry *entry) {
    Arena *arena = &rules->arena;
    const char *open = strchr(text, '{'), *close = open ? open + 1 + strcspn(open + 1, "{}") : NULL;
    if (!*text || strlen(text) > PATTERN_MAX_LENGTH || (open ? *close != '}' : strchr(text, '}') != NULL))
        return fail("\"%.200s\" is not a name with braces in pairs, one after the other", text);
    if (arena->total > PATTERNS_LIMIT)
        return fail("the names stand for too many");
    if (!open) {
        const Pattern *pattern = ARENA_NEW(arena, Pattern, text, entry, !strchr(text, '*'), last_name(text));
        if (entry->role == ROLE_SOURCE && entry->kind == ORIGIN_REQUEST && last_name(text) > text &&
            !starts_with(text, "?self"))
            *table_slot(arena, &rules->holders[language],
                        arena_text(arena, text, (size_t)(last_name(text) - text) - 1)) = rules;
        if (is_loose(pattern))
            list_add(arena, &rules->loose[language][entry->role], pattern);
        else
            table_add(arena, &rules->by_last_name[language], last_name(text), pattern);
        return 0;
    }
    const char *head = arena_text(arena, text, (size_t)(open - text));
    char *rest = arena_text(arena, open + 1, (size_t)(close - open - 1));
    for (const char *choice; (choice = strsep(&rest, ","));)
        if (add_pattern(rules, language, arena_join(arena, head, choice + strspn(choice, " \n"), close + 1),
                        entry) < 0)
            return -1;
    return 0;
}

int rules_add_names(ScanRules *rules, Language language, const char *text, const RuleEntry *entry) {
    while (*(text += strspn(text, " \n"))) {
        size_t length = 0;
        for (bool open = false; text[length] && (open || !strchr(" \n", text[length])); length++)
            open = text[length] == '{' || (open && text[length] != '}');
        if (add_pattern(rules, language, arena_text(&rules->arena, text, length), entry) < 0)
            return -1;
        text += length;
    }
    return 0;
}

static bool same_letter(char first, char second) {
    return first == second || ((first ^ second) == ' ' && (uint8_t)((first | ' ') - 'a') <= 'z' - 'a');
}

static bool glob_ignoring_case(const char *pattern, const char *text) {
    const char *star = NULL, *resume = NULL;
    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = text;
        } else if (same_letter(*pattern, *text)) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            for (text = ++resume; *text && !same_letter(*star, *text);)
                text = ++resume;
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return !*pattern;
}

bool pattern_matches(const char *pattern, const char *text) {
    return strchr(pattern, '*') ? glob_ignoring_case(pattern, text) : equal(pattern, text);
}

Matches rules_match(const ScanRules *rules, Language language, Role role, const char *name,
                    const char *other) {
    const char *last = last_name(name);
    return (Matches){table_list(&rules->by_last_name[language], last),
                     &rules->loose[language][role],
                     role,
                     name,
                     other,
                     last};
}

const Pattern *matches_next(Matches *matches) {
    uint32_t named = matches->named->count;
    while (matches->next < named + matches->loose->count) {
        uint32_t index = matches->next++;
        const Pattern *pattern =
            index < named ? matches->named->items[index] : matches->loose->items[index - named];
        if (pattern->entry->role != matches->role ||
            (index >= named && !glob_ignoring_case(pattern->last_name, matches->last_name)))
            continue;
        if (pattern_matches(pattern->text, matches->name) ||
            (matches->other && pattern_matches(pattern->text, matches->other)))
            return pattern;
    }
    return NULL;
}
