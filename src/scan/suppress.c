/* Suppressions: "cordon: ignore" on a finding's line or alone above it, and the rule files' ignore entries.
 * On a change, only those count that were there before it. */
#include <ctype.h>

#include "scan/scan.h"
#include "workspace/glob.h"

#define MARK "cordon: ignore"

typedef struct Versions {
    char *path;
    Source old, new;
    Arena arena;
    List old_marks, new_marks;
} Versions;

static void versions_free(Versions *versions) {
    free(versions->path);
    arena_free(&versions->arena);
    source_free(&versions->old);
    source_free(&versions->new);
}

/* "cordon: ignore", or "cordon: ignore[one-rule, another]". */
static bool has_mark(Reader line, const char *rule, bool alone) {
    const char *mark = memmem(line.next, line.left, MARK, strlen(MARK));
    for (const char *next = (const char *)line.next; mark && alone && next < mark; next++)
        if (isalnum((uint8_t)*next))
            return false;
    /* A mark that is mistyped must not silence every rule. */
    const char *after = mark ? mark + strlen(MARK) : NULL, *list = mark ? after + strspn(after, " \t") : NULL;
    if (!mark || *list != '[')
        return mark && !isalnum((uint8_t)*after) && !(*after && strchr("_(:=", *after)) &&
               !(*after == '-' && isalnum((uint8_t)after[1]));
    AUTO_FREE char *names = string_from(list + 1, strcspn(list + 1, "]\n"));
    for (char *rest = names, *name; (name = strsep(&rest, ", "));)
        if (equal(name, rule))
            return true;
    return false;
}

static void find_marks(const Source *source, Arena *arena, List *marks) {
    for (const char *next = buffer_text(&source->text); (next = strstr(next, MARK)); next++)
        list_add(arena, marks, next);
}

/* Of the whole lines in `text`, which has a mark. */
static size_t count_copies(const Source *source, const List *marks, const char *text, size_t length) {
    const char *whole = buffer_text(&source->text);
    size_t count = 0, offset = (size_t)(strstr(text, MARK) - text);
    FOR_EACH (const char, mark, marks) {
        const char *start = (size_t)(mark - whole) >= offset ? mark - offset : NULL;
        count += start && (start == whole || start[-1] == '\n') && strncmp(start, text, length) == 0 &&
                 strchr("\n", start[length]);
    }
    return count;
}

static bool is_marked(const Versions *versions, const json_t *finding, bool is_change) {
    const char *rule = json_get_text(finding, "rule");
    uint32_t line = (uint32_t)json_get_number(finding, "line");
    Reader above = source_line(&versions->new, line - 1), first = source_line(&versions->new, line);
    Reader last = source_line(&versions->new, (uint32_t)json_get_number(finding, "end_line"));
    const uint8_t *start = has_mark(above, rule, true)                                   ? above.next
                           : has_mark(first, rule, false) || has_mark(last, rule, false) ? first.next
                                                                                         : NULL;
    if (!start || !is_change)
        return start;
    size_t length = (size_t)(last.next + last.left - start);
    return last.next >= start &&
           count_copies(&versions->new, &versions->new_marks, (const char *)start, length) <=
               count_copies(&versions->old, &versions->old_marks, (const char *)start, length);
}

static bool is_exempt(const ScanRules *rules, const json_t *finding) {
    FOR_EACH (const Exemption, exemption, &rules->exemptions)
        if (pattern_matches(exemption->rule, json_get_text(finding, "rule")) &&
            glob_matches(exemption->path, json_get_text(finding, "path")))
            return true;
    return false;
}

json_t *suppress_findings(const ScanRules *rules, const Tree *tree, const Tree *before, json_t *findings) {
    CLEANUP(versions_free) Versions versions = {0};
    AUTO_JSON json_t *left = json_array();
    size_t index;
    json_t *finding, *suppressed = json_array();
    json_array_foreach (findings, index, finding) {
        const char *path = json_get_text(finding, "path");
        if (tree && (!versions.path || !equal(versions.path, path))) {
            versions_free(&versions);
            versions = (Versions){string_copy(path)};
            tree_read_source(tree, path, &versions.new);
            tree_read_source(before, path, &versions.old);
            find_marks(&versions.new, &versions.arena, &versions.new_marks);
            find_marks(&versions.old, &versions.arena, &versions.old_marks);
        }
        bool quiet = is_exempt(rules, finding) ||
                     (versions.new_marks.count && is_marked(&versions, finding, tree != before));
        json_array_append(quiet ? suppressed : left, finding);
    }
    json_array_clear(findings);
    json_array_extend(findings, left);
    return suppressed;
}
