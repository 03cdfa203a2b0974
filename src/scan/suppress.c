/* Suppressions: "cordon: ignore" on a finding's line or alone above it, and the rule files' ignore entries.
 * On a change, only those count that were there before it. */
#include <ctype.h>

#include "scan/scan.h"
#include "workspace/glob.h"

#define MARK "cordon: ignore"

typedef struct Versions {
    char *path;
    Source old, new;
} Versions;

static void versions_free(Versions *versions) {
    free(versions->path);
    source_free(&versions->old);
    source_free(&versions->new);
}

/* "cordon: ignore", or "cordon: ignore[one-rule, another]". */
static bool has_mark(Reader line, const char *rule, bool alone) {
    const char *mark = memmem(line.next, line.left, MARK, strlen(MARK));
    for (const char *next = (const char *)line.next; mark && alone && next < mark; next++)
        if (isalnum((uint8_t)*next))
            return false;
    if (!mark || mark[strlen(MARK)] != '[')
        return mark && !isalnum((uint8_t)mark[strlen(MARK)]);
    AUTO_FREE char *names = string_from(mark + strlen(MARK "["), strcspn(mark + strlen(MARK "["), "]\n"));
    for (char *rest = names, *name; (name = strsep(&rest, ", "));)
        if (equal(name, rule))
            return true;
    return false;
}

static size_t count_copies(const Source *source, const uint8_t *text, size_t length) {
    size_t count = 0;
    for (uint32_t line = 0; line < source->line_count; line++) {
        size_t start = source->lines[line];
        count += source->text.length - start >= length &&
                 memcmp(buffer_text(&source->text) + start, text, length) == 0 &&
                 strchr("\n", buffer_text(&source->text)[start + length]);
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
           count_copies(&versions->new, start, length) <= count_copies(&versions->old, start, length);
}

static bool is_exempt(const ScanRules *rules, const json_t *finding) {
    FOR_EACH (const Exemption, exemption, &rules->exemptions)
        if (pattern_matches(exemption->rule, json_get_text(finding, "rule")) &&
            glob_matches(exemption->path, json_get_text(finding, "path")))
            return true;
    return false;
}

void suppress_findings(const Subject *subject, const ScanRules *rules, bool by_comments, json_t *findings,
                       json_t *suppressed) {
    CLEANUP(versions_free) Versions versions = {0};
    AUTO_JSON json_t *left = json_array();
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding) {
        const char *path = json_get_text(finding, "path");
        if (by_comments && (!versions.path || !equal(versions.path, path))) {
            versions_free(&versions);
            versions.path = string_copy(path);
            tree_read_source(&subject->after, path, &versions.new);
            tree_read_source(&subject->before, path, &versions.old);
        }
        bool quiet =
            is_exempt(rules, finding) || (by_comments && is_marked(&versions, finding, subject->is_change));
        json_array_append(quiet ? suppressed : left, finding);
    }
    json_array_clear(findings);
    json_array_extend(findings, left);
}
