#include "scan/finding.h"

#include <fnmatch.h>

#include "base/error.h"
#include "base/file.h"

static const char *const severities[] = {"none", "critical", "high", "medium", "low"};

const char *severity_name(Severity severity) {
    return severities[severity];
}

Severity severity_named(const char *name) {
    Severity severity = SEVERITY_LOW;
    while (severity && !equal(name, severities[severity]))
        severity--;
    return severity;
}

static json_t *place_of(Span span) {
    Position start = source_position(span.source, span.start), end = source_position(span.source, span.end);
    return json_pack("{so si si si si}", "path", json_text(span.source->path), "line", start.line, "column",
                     start.column, "end_line", end.line, "end_column", end.column);
}

json_t *findings_add(json_t *findings, const Finding *finding) {
    if (json_array_size(findings) >= FINDINGS_PER_FILE) {
        fail("it has more than the limit of %d findings", FINDINGS_PER_FILE);
        return NULL;
    }
    json_t *object = json_pack("{so so ss so}", "rule", json_text(finding->rule), "title",
                               json_text(finding->title), "severity", severity_name(finding->severity), "cwe",
                               finding->cwe ? json_integer(finding->cwe) : json_null());
    json_object_update_new(object, place_of(finding->span));
    json_object_update_new(object, json_pack("{so so s[] so}", "message", json_text(finding->message), "fix",
                                             json_text(finding->fix), "flow", "identity",
                                             json_text(finding->identity)));
    json_array_append_new(findings, object);
    return object;
}

void finding_add_step(json_t *finding, Span span, const char *note) {
    json_t *step = place_of(span);
    json_object_set_new(step, "note", json_text(note));
    json_array_append_new(json_object_get(finding, "flow"), step);
}

bool is_test_path(const char *path) {
    static const char *const folders[] = {"test",     "tests",    "__tests__", "__mocks__", "spec",
                                          "testdata", "fixtures", "example",   "examples",  "e2e"};
    static const char *const names[] = {"test_*.py", "*_test.*", "tests.py",    "conftest.py",
                                        "*.test.*",  "*.spec.*", "?*Test.java", "?*Tests.java"};
    /* In Java, "example" is as often part of a package's name. */
    for (const char *next = strstr(path, "src/main/") ? "" : path, *slash; (slash = strchr(next, '/'));
         next = slash + 1)
        for (size_t i = 0; i < COUNT_OF(folders); i++)
            if (strlen(folders[i]) == (size_t)(slash - next) && starts_with(next, folders[i]))
                return true;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fnmatch(names[i], path_name(path), 0) == 0)
            return true;
    return false;
}
