#include "scan/scan.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "scan/report.h"

ScanRules *scan_load_rules(const ScanOrder *order) {
    ScanRules *rules = scan_rules_new();
    for (Reader files = order->rules; rules && files.left && !files.failed;) {
        AUTO_BUFFER Buffer content = {0};
        const char *name = get_string(&files);
        Reader blob = get_blob(&files);
        buffer_append(&content, blob.next, blob.left);
        if (rules_add_file(rules, name, &content) < 0)
            return NULL;
    }
    return rules;
}

static int add_repository_rules(ScanRules *rules, const Tree *tree) {
    AUTO_STRINGS Strings names = {0};
    if (tree_list(tree, REPOSITORY_RULES, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_BUFFER Buffer content = {0};
        AUTO_FREE char *path = path_join(REPOSITORY_RULES, names.items[i]);
        if (!ends_with(path, ".yaml") && !ends_with(path, ".yml"))
            continue;
        if (tree_read(tree, path, &content) != FILE_REGULAR)
            return fail("%s is not a regular file within scan.file_size that you can read", path);
        if (rules_add_file(rules, path, &content) < 0)
            return -1;
    }
    return 0;
}

static int compare_findings(const void *a, const void *b) {
    static const char *const keys[] = {"path", "line", "column", "rule", "severity", "identity", "context"};
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_int_t one = json_get_number(first, keys[i]), other = json_get_number(second, keys[i]);
        int order = equal(keys[i], "severity") ? (int)severity_named(json_get_text(first, keys[i])) -
                                                     (int)severity_named(json_get_text(second, keys[i]))
                    : one != other ? (one > other) - (one < other)
                                   : strcmp(json_get_text(first, keys[i]), json_get_text(second, keys[i]));
        if (order)
            return order;
    }
    return 0;
}

static bool has_same_place(const json_t *first, const json_t *second) {
    static const char *const keys[] = {"path", "line", "column", "rule"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!json_equal(json_object_get(first, keys[i]), json_object_get(second, keys[i])))
            return false;
    return true;
}

/* Of the ways that lead to one sink, the worst is shown. */
static json_t *ordered(const json_t *findings, Severity block) {
    size_t count = json_array_size(findings);
    AUTO_FREE json_t **items = allocate((count + 1) * sizeof(json_t *));
    json_t *result = json_array();
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(findings, i);
    qsort(items, count, sizeof(json_t *), compare_findings);
    for (size_t i = 0; i < count; i++) {
        if (i && has_same_place(items[i - 1], items[i]) &&
            (json_array_size(json_object_get(items[i], "flow")) ||
             json_equal(json_object_get(items[i - 1], "message"), json_object_get(items[i], "message"))))
            continue;
        json_object_del(items[i], "identity");
        json_object_del(items[i], "context");
        json_object_set_new(items[i], "blocking",
                            json_boolean(severity_named(json_get_text(items[i], "severity")) <= block));
        json_array_append(result, items[i]);
    }
    return result;
}

static json_t *findings_of(const List *scans) {
    json_t *findings = json_array();
    FOR_EACH (const FileScan, scan, scans)
        json_array_extend(findings, scan->findings);
    return findings;
}

static void add_gap(json_t *report, const ScanOrder *order, const char *path, Gap gap, const char *reason) {
    static const char *const kinds[] = {"", "failed", "uncovered", "partial", "binary"};
    bool blocking = gap == GAP_FAILED || (gap != GAP_BINARY && order->block_uncovered);
    json_array_append_new(json_object_get(report, "not_scanned"),
                          json_pack("{so ss so sb}", "path", json_text(path), "kind", kinds[gap], "reason",
                                    json_text(reason), "blocking", blocking));
}

static json_t *describe_advisories(const ScanOrder *order, const Advisories *advisories, const List *scans) {
    bool needed = false, covered = advisories && advisories_count(advisories);
    FOR_EACH (const FileScan, scan, scans) {
        needed |= scan->has_dependencies;
        covered &= !scan->has_dependencies || (advisories && advisories_cover(advisories, scan->path));
    }
    uint64_t time = advisories ? advisories_time(advisories) : 0;
    bool stale = covered && time + order->advisories_age_ms < realtime_ms();
    AUTO_FREE char *message =
        stale ? string_format("the advisories are stale, from %.10s; run `cordon advisories update`",
                              format_time(time).text)
        : covered
            ? NULL
            : string_format("there are no advisories%s, so %s; run `cordon advisories update`",
                            advisories && advisories_count(advisories) ? " for an ecosystem in use" : "",
                            needed ? "dependencies were not checked" : "dependencies cannot be checked");
    return json_pack("{ss sI so sb sb so}", "state",
                     stale     ? "stale"
                     : covered ? "fresh"
                               : "missing",
                     "records", (json_int_t)(advisories ? advisories_count(advisories) : 0), "time",
                     json_text(time ? format_time(time).text : NULL), "needed", needed, "blocking",
                     needed && message && order->block_missing_advisories, "message", json_text(message));
}

static const char *verdict_of(const json_t *report) {
    AUTO_JSON json_t *all = json_copy(json_object_get(report, "findings"));
    json_t *advisories = json_object_get(report, "advisories"), *item;
    const char *verdict = "pass";
    size_t index;
    json_array_extend(all, json_object_get(report, "not_scanned"));
    if (json_is_true(json_object_get(advisories, "needed")) && *json_get_text(advisories, "message"))
        json_array_append(all, advisories);
    json_array_foreach (all, index, item) {
        if (json_is_true(json_object_get(item, "blocking")))
            return "block";
        verdict = equal(json_get_text(item, "kind"), "binary") ? verdict : "warn";
    }
    return verdict;
}

static int scan_paths(const Checks *checks, const Program *program, Strings *paths, List *scans) {
    static Arena arena;
    strings_sort(paths);
    for (size_t i = 0; i < paths->count; i++)
        if (i == 0 || !equal(paths->items[i - 1], paths->items[i]))
            list_add(&arena, scans, ARENA_NEW(&arena, FileScan, program, paths->items[i]));
    return scan_files(checks, (FileScan **)scans->items, scans->count);
}

json_t *scan_subject(const ScanOrder *order, Subject *subject, int advisories, unsigned threads) {
    static Shelf shelf = {PTHREAD_MUTEX_INITIALIZER};
    Program before = {&subject->before, &shelf}, after = {&subject->after, &shelf};
    ScanRules *rules = scan_load_rules(order);
    Checks checks = {rules, NULL, threads};
    List old_scans = {0}, scans = {0};
    if (!rules || (order->suppressions && add_repository_rules(rules, &subject->before) < 0) ||
        (advisories >= 0 && !(checks.advisories = advisories_open(advisories))) ||
        (subject->is_change ? scan_change(&checks, &before, &after, &old_scans, &scans)
                            : scan_paths(&checks, &after, &subject->paths, &scans)) < 0)
        return NULL;
    AUTO_JSON json_t *findings = findings_of(&scans);
    AUTO_JSON json_t *old = findings_of(&old_scans);
    /* Each side by itself, or a fault could leave a place where it was excused, and pass for an old one. */
    const Tree *tree = subject->is_change ? &subject->after : &subject->before;
    AUTO_JSON json_t *suppressed =
        suppress_findings(rules, order->suppressions ? tree : NULL, &subject->before, findings);
    AUTO_JSON json_t *old_suppressed =
        suppress_findings(rules, order->suppressions ? &subject->before : NULL, &subject->before, old);
    json_t *report = report_new(NULL);
    json_int_t scanned = 0;
    subtract_findings(findings, old);
    subtract_findings(suppressed, old_suppressed);
    FOR_EACH (const FileScan, scan, &scans) {
        bool is_subject = !subject->is_change || tree_override_of(&subject->before, scan->path) ||
                          tree_override_of(&subject->after, scan->path);
        scanned += scan->exists && (scan->gap == GAP_NONE || scan->gap == GAP_PARTIAL);
        /* A file that only uses what changed was as unreadable before. */
        if (scan->gap)
            add_gap(report, order, scan->path,
                    is_subject || scan->gap != GAP_FAILED ? scan->gap : GAP_UNCOVERED, scan->reason);
    }
    for (size_t i = 0; i < subject->packages.count; i++)
        add_gap(report, order, subject->packages.items[i], GAP_BINARY,
                "it holds installed packages; name it to scan it");
    json_object_update_new(report, json_pack("{sI so so so}", "scanned", scanned, "findings",
                                             ordered(findings, order->block), "suppressed",
                                             ordered(suppressed, SEVERITY_NONE), "advisories",
                                             describe_advisories(order, checks.advisories, &scans)));
    json_object_set_new(report, "verdict", json_string(verdict_of(report)));
    return report;
}
