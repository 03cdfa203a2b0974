#include "scan/file_scan.h"

#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "scan/dependencies/dependencies.h"

/* Text that is no program, so that a search for credentials is all that it needs. */
#define DATA_ENDINGS                                                                                         \
    ".md.markdown.rst.txt.adoc.tex.po.pot.json.jsonl.json5.jsonc.yaml.yml.toml.ini.cfg.conf.config.env"      \
    ".properties.xml.svg.csv.tsv.lock.sum.mod.work.css.scss.less.sass.map.pem.key.crt.pub.log.in.example"    \
    ".sample.dist.snap.proto.graphql.typed.diff.patch.html.htm.local.development.production.tfvars.golden."
/* Programs whose names have no ending. */
#define SCRIPT_NAMES                                                                                         \
    " Makefile Dockerfile Containerfile Jenkinsfile Rakefile Gemfile Vagrantfile Justfile .bashrc .zshrc "   \
    ".profile .envrc "

static void set_gap(FileScan *scan, Gap gap, const char *reason) {
    if (scan->gap != GAP_FAILED) {
        scan->gap = gap;
        string_set(&scan->reason, reason);
    }
}

static bool is_data(const Source *source) {
    const char *name = path_name(source->path), *dot = strrchr(name, '.'), *text = buffer_text(&source->text);
    AUTO_FREE char *ending = string_format("%s.", dot ? dot : "");
    AUTO_FREE char *framed = string_format(" %s ", name);
    if (starts_with(text, "#!") || strcasestr(SCRIPT_NAMES, framed) ||
        (strcasestr(".html.htm.svg.", ending) && dot && strcasestr(text, "<script")))
        return false;
    return !dot || dot == name || starts_with(name, ".env") || strcasestr(DATA_ENDINGS, ending);
}

/* Python reads a file in any codec that its first two lines name, UTF-7 too. These keep ASCII as it is. */
static bool has_usual_codec(const Source *source) {
    static const char *const usual[] = {"utf-8",    "utf8",    "utf_8",    "ascii", "us-ascii",    "latin",
                                        "iso-8859", "iso8859", "iso_8859", "cp125", "windows-125", "koi8",
                                        "euc",      "gb",      "big5",     "shift", "mac"};
    for (uint32_t number = 1; number <= 2; number++) {
        Reader line = source_line(source, number);
        AUTO_FREE char *text = string_from(line.next, line.left);
        const char *name = text[strspn(text, " \t\f")] == '#' ? text : NULL;
        while (name && (name = strstr(name, "coding")) &&
               (name += strlen("coding"), *name != ':' && *name != '=')) {
        }
        for (size_t i = 0; name && i < COUNT_OF(usual); i++)
            if (strncasecmp(name + 1 + strspn(name + 1, " \t"), usual[i], strlen(usual[i])) == 0)
                return true;
        if (name)
            return false;
    }
    return true;
}

/* Java reads these before anything else, so one of them can end a comment or a text. */
static bool has_structural_escape(const char *text) {
    for (; (text = strstr(text, "\\u")); text++) {
        const char *digits = text + 1 + strspn(text + 1, "u");
        if (starts_with(digits, "00") && digits[2] && digits[3] &&
            strcasestr("0a 0d 22 2a 2f", (char[]){digits[2], digits[3], 0}))
            return true;
    }
    return false;
}

static void scan_code(const Checks *checks, FileScan *scan, const CodeFile *file) {
    AUTO_FREE char *partial =
        string_format("it has a syntax error on line %u; the code around that was scanned", file->error_line);
    int result = file->problem ? fail("%s", file->problem)
                               : code_analyse(scan->program, checks->rules, file,
                                              scan->only_outline ? NULL : scan->findings, scan->contracts);
    if (result < 0)
        set_gap(scan, GAP_FAILED, failure());
    else if (file->language == LANGUAGE_PYTHON && !has_usual_codec(&file->source))
        set_gap(scan, GAP_FAILED, "it declares an encoding that the scanner does not read");
    else if (file->language == LANGUAGE_JAVA && has_structural_escape(buffer_text(&file->source.text)))
        set_gap(scan, GAP_PARTIAL, "it has a Unicode escape that may end a comment or a text");
    else if (file->error_line || result > 0)
        set_gap(scan, GAP_PARTIAL,
                file->error_line ? partial : "its data goes through more files or calls than are followed");
}

/* Whether one of the first `count`, which come from the engine, says what this secret is used for. */
static bool is_explained(const json_t *findings, size_t count, const json_t *secret) {
    for (size_t i = 0; i < count; i++) {
        const json_t *known = json_array_get(findings, i),
                     *literal = json_array_get(json_object_get(known, "flow"), 0);
        if (json_get_number(known, "cwe") == json_get_number(secret, "cwe") &&
            json_get_number(literal, "line") == json_get_number(secret, "line") &&
            json_get_number(literal, "column") == json_get_number(secret, "column") &&
            equal(json_get_text(literal, "path"), json_get_text(secret, "path")) &&
            severity_named(json_get_text(known, "severity")) <=
                severity_named(json_get_text(secret, "severity")))
            return true;
    }
    return false;
}

static int scan_credentials(const Checks *checks, const Source *source, json_t *findings) {
    size_t known = json_array_size(findings);
    int result = credentials_scan(checks->rules->credentials, source, findings);
    for (size_t i = json_array_size(findings); i-- > known;)
        if (is_explained(findings, known, json_array_get(findings, i)))
            json_array_remove(findings, i);
    return result;
}

static void scan_text(const Checks *checks, FileScan *scan, const Source *source, bool is_covered) {
    if (scan_credentials(checks, source, scan->findings) < 0)
        set_gap(scan, GAP_FAILED, failure());
    else if (scan->has_dependencies && dependencies_scan(checks->advisories, source, scan->findings) < 0)
        set_gap(scan, may_be_prose(scan->path) ? GAP_UNCOVERED : GAP_FAILED, failure());
    else if (!is_covered && source->binary)
        set_gap(scan, GAP_BINARY, "it is binary; only credentials in plain text were looked for");
    else if (!is_covered && is_unread_dependency_file(scan->path))
        set_gap(scan, GAP_UNCOVERED, "its dependencies are not checked; only credentials were looked for");
    else if (!is_covered && !is_data(source))
        set_gap(scan, GAP_UNCOVERED, "its language is not covered; only credentials were looked for");
}

static void explain_unread(FileScan *scan, int kind, bool is_covered) {
    AUTO_FREE char *too_large = string_format("it is larger than scan.file_size, %s",
                                              format_size(scan->program->tree->ground->file_limit).text);
    if (kind == FILE_OTHER)
        set_gap(scan, is_covered ? GAP_UNCOVERED : GAP_BINARY, "it is a link, a submodule or a special file");
    else
        set_gap(scan, is_covered || kind < 0 ? GAP_FAILED : GAP_UNCOVERED,
                kind < 0                 ? failure()
                : kind == FILE_TOO_LARGE ? too_large
                                         : "the patch does not hold its content; make it with --binary");
}

static void scan_file(const Checks *checks, FileScan *scan) {
    AUTO_BUFFER Buffer bytes = {0};
    AUTO_SOURCE Source source = {0};
    Language language;
    Grammar grammar;
    int kind = tree_read(scan->program->tree, scan->path, &bytes);
    bool is_code = language_of(scan->path, buffer_text(&bytes), &language, &grammar);
    json_decref(scan->findings);
    scan->findings = json_array();
    scan->exists = kind != FILE_ABSENT;
    if (scan->only_credentials && (kind == FILE_REGULAR || kind == FILE_OTHER)) {
        source_decode(&source, scan->path, &bytes);
        if (scan_credentials(checks, &source, scan->findings) < 0)
            set_gap(scan, GAP_FAILED, failure());
        return;
    }
    scan->has_dependencies = kind == FILE_REGULAR && is_dependency_file(scan->path);
    if (kind != FILE_REGULAR) {
        if (scan->exists)
            explain_unread(scan, kind, is_code || is_dependency_file(scan->path));
        return;
    }
    const CodeFile *file = is_code ? program_file(scan->program, scan->path) : NULL;
    if (file)
        scan_code(checks, scan, file);
    if (!file && !scan->only_outline)
        source_decode(&source, scan->path, &bytes);
    if (!scan->only_outline)
        scan_text(checks, scan, file ? &file->source : &source, file || scan->has_dependencies);
    if (file)
        program_release(scan->program, file);
}

typedef struct Batch {
    const Checks *checks;
    FileScan **scans;
    size_t count, next;
} Batch;

static void *work(void *context) {
    Batch *batch = context;
    for (size_t index; (index = __atomic_fetch_add(&batch->next, 1, __ATOMIC_RELAXED)) < batch->count;)
        scan_file(batch->checks, batch->scans[index]);
    return NULL;
}

static int larger_first(const void *a, const void *b) {
    size_t first = (*(FileScan *const *)a)->size, second = (*(FileScan *const *)b)->size;
    return (first < second) - (first > second);
}

int scan_files(const Checks *checks, FileScan **scans, size_t count) {
    AUTO_FREE FileScan **sorted = allocate((count + 1) * sizeof(FileScan *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = scans[i];
    /* Or one thread is left alone with a large file at the end. */
    qsort(sorted, count, sizeof(FileScan *), larger_first);
    Batch batch = {checks, sorted, count};
    AUTO_FREE pthread_t *threads = allocate(checks->threads * sizeof *threads);
    pthread_attr_t attributes;
    size_t started = 0;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, ANALYSIS_STACK);
    while (started < smaller(checks->threads, count) &&
           pthread_create(&threads[started], &attributes, work, &batch) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    return started || !count ? 0 : fail("cannot start a thread");
}
