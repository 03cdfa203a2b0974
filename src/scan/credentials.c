/* One pass finds the keywords. A pattern is tried only at its keywords, at most once at any offset, and sees
 * a bounded stretch of text, so the time is linear. */
#include "scan/credentials.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "scan/comments.h"
#include "scan/credential_rules.h"
#include "scan/secrecy.h"

#define MATCH_WINDOW (16 * KIB)
#define MATCH_LIMIT 100000
#define NAME_REACH 64

typedef struct Candidate {
    const CredentialRule *rule;
    size_t start, end;
    Severity severity;
} Candidate;

typedef struct Search {
    const Source *source;
    const char *text;
    bool is_test, is_documentation, is_translation;
    size_t *untried; /* for each rule, the first offset that is left */
    Comments comments;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    Candidate *candidates;
    size_t count;
} Search;

static void search_free(Search *search) {
    free(search->untried);
    free(search->candidates);
    pcre2_match_data_free(search->match);
    pcre2_match_context_free(search->limits);
}

static bool has_folder(const char *path, const char *name) {
    for (const char *next = path; (next = strstr(next, name)); next++)
        if ((next == path || next[-1] == '/') && next[strlen(name)] == '/')
            return true;
    return false;
}

static bool is_documentation(const char *path) {
    return has_extension(path, " md mdx rst adoc example sample template dist ") ||
           has_folder(path, "docs") || has_folder(path, "doc") || starts_with(path_name(path), "README");
}

static bool is_translation(const char *path) {
    return has_extension(path, " po pot xlf arb strings ") || starts_with(path_name(path), "messages_") ||
           has_folder(path, "locale") || has_folder(path, "locales") || has_folder(path, "i18n") ||
           has_folder(path, "lang") || has_folder(path, "translations");
}

static bool applies_to(const CredentialRule *rule, const char *path) {
    FOR_EACH (const char, glob, &rule->files)
        if (fnmatch(glob, path_name(path), FNM_CASEFOLD) == 0)
            return true;
    return !rule->files.count;
}

/* The letter of an escape, as in \n or %3D, is no part of the word that follows. */
static bool is_inside_word(const char *text, size_t offset) {
    return offset && isalnum((uint8_t)text[offset]) && isalnum((uint8_t)text[offset - 1]) &&
           !(offset > 1 && text[offset - 2] == '\\') && !(offset > 2 && text[offset - 3] == '%');
}

/* The group starts at a keyword, which may be in the middle of the name. */
static char *whole_name(const char *text, const size_t *group) {
    size_t start = group[0];
    if (start == PCRE2_UNSET)
        return string_copy("");
    while (start && group[0] - start < NAME_REACH &&
           (isalnum((uint8_t)text[start - 1]) || strchr("_-.", text[start - 1])))
        start--;
    /* As in: hidden ? "password" : "text" */
    bool is_branch = start > 2 && strchr("\"'", text[start - 1]) && memchr(text + start - 3, '?', 2);
    return string_from(text + start, is_branch ? 0 : group[1] - start);
}

static Severity at_most_medium(Severity severity, bool capped) {
    return capped && severity < SEVERITY_MEDIUM ? SEVERITY_MEDIUM : severity;
}

static Severity judge(Search *search, const Candidate *found, size_t keyword, const size_t *groups) {
    const CredentialRule *rule = found->rule;
    AUTO_FREE char *secret = string_from(search->text + found->start, found->end - found->start);
    if (rule->check <= CHECK_KEY)
        return is_sample_token(secret)
                   ? SEVERITY_NONE
                   : at_most_medium(rule->severity, rule->check == CHECK_KEY && search->is_test);
    AUTO_FREE char *name = whole_name(search->text, groups + 2 * (size_t)rule->name_group);
    Secrecy secrecy = rule->check == CHECK_NAMED ? named_secrecy(name, secret) : password_secrecy(secret);
    if (!secrecy || (search->is_translation && rule->check == CHECK_NAMED && !strpbrk(secret, "0123456789")))
        return SEVERITY_NONE;
    bool in_comment = comments_cover(&search->comments, keyword);
    if (in_comment && rule->check == CHECK_NAMED)
        return SEVERITY_NONE;
    const char *after = search->text + found->end;
    bool is_aside = in_comment || starts_with(after, "@localhost") || starts_with(after, "@127.0.0.1");
    return at_most_medium(rule->severity, search->is_test || search->is_documentation ||
                                              secrecy == SECRECY_POSSIBLE ||
                                              (is_aside && secrecy != SECRECY_RANDOM));
}

static int take_match(Search *search, const CredentialRule *rule, size_t keyword) {
    const size_t *groups = pcre2_get_ovector_pointer(search->match);
    const size_t *secret = groups + 2 * (size_t)rule->secret_group;
    Candidate found = {rule, secret[0], secret[1]};
    if (found.start >= found.end)
        return 0;
    found.severity = judge(search, &found, keyword, groups);
    if (found.severity || rule->check <= CHECK_KEY)
        search->untried[rule->index] = found.end;
    if (!found.severity)
        return 0;
    /* Several rules may find one secret. */
    if (search->count == (size_t)8 * FINDINGS_PER_FILE)
        return fail("it has more than the limit of %d findings", FINDINGS_PER_FILE);
    search->candidates = grow_array(search->candidates, search->count, sizeof found);
    search->candidates[search->count++] = found;
    return 0;
}

static int try_rule(Search *search, CredentialRule *rule, size_t keyword) {
    size_t *untried = &search->untried[rule->index], earliest = keyword - smaller(keyword, rule->before);
    size_t end = smaller(search->source->text.length, keyword + MATCH_WINDOW);
    if (!*untried && !applies_to(rule, search->source->path))
        *untried = SIZE_MAX;
    if (*untried < earliest)
        *untried = earliest;
    while (*untried <= keyword) {
        size_t start = (*untried)++;
        if (rule->check == CHECK_TOKEN && is_inside_word(search->text, start))
            continue;
        int result = pcre2_match(credential_rule_code(rule), (PCRE2_SPTR)search->text, end, start, 0,
                                 search->match, search->limits);
        if (result < 0 && result != PCRE2_ERROR_NOMATCH)
            return fail("the pattern of credential entry '%s' reached its match limit on line %u", rule->kind,
                        source_position(search->source, start).line);
        if (result >= 0 && take_match(search, rule, keyword) < 0)
            return -1;
    }
    return 0;
}

static int try_keywords(Search *search, const CredentialRules *rules) {
    const char *text = search->text;
    for (size_t offset = 0, length = search->source->text.length; offset + KEYWORD_MIN <= length; offset++) {
        uint32_t hash = keyword_hash(text + offset);
        if (!rules->used[hash])
            continue;
        for (const Keyword *keyword = rules->keywords[hash]; keyword; keyword = keyword->next)
            if (strncasecmp(text + offset, keyword->text, keyword->length) == 0 &&
                try_rule(search, keyword->rule, offset) < 0)
                return -1;
    }
    return 0;
}

static int compare_starts(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

static bool outranks(const Candidate *a, const Candidate *b) {
    if (a->rule->check != b->rule->check)
        return a->rule->check < b->rule->check;
    return a->severity != b->severity ? a->severity < b->severity : a->rule->index < b->rule->index;
}

static int report(const Search *search, const Candidate *found, json_t *findings) {
    AUTO_FREE char *secret = string_from(search->text + found->start, found->end - found->start);
    AUTO_FREE char *message = string_format("Hardcoded credential: %s.", found->rule->kind);
    Finding finding = {.rule = found->rule->id,
                       .title = "Hardcoded credential",
                       .severity = found->severity,
                       .cwe = 798,
                       .span = {search->source, found->start, found->end},
                       .message = message,
                       .fix = found->rule->fix,
                       .identity = secret};
    return findings_add(findings, &finding) ? 0 : -1;
}

/* Of candidates that overlap, only the most specific. */
static int report_all(Search *search, json_t *findings) {
    if (search->count)
        qsort(search->candidates, search->count, sizeof(Candidate), compare_starts);
    for (size_t i = 0; i < search->count;) {
        const Candidate *best = &search->candidates[i];
        for (i++; i < search->count && search->candidates[i].start < best->end; i++)
            best = outranks(&search->candidates[i], best) ? &search->candidates[i] : best;
        if (report(search, best, findings) < 0)
            return -1;
    }
    return 0;
}

int credentials_scan(const CredentialRules *rules, const Source *source, json_t *findings) {
    CLEANUP(search_free)
    Search search = {.source = source,
                     .text = buffer_text(&source->text),
                     .is_test = is_test_path(source->path),
                     .is_documentation = is_documentation(source->path),
                     .is_translation = is_translation(source->path),
                     .untried = allocate((rules->all.count + 1) * sizeof(size_t)),
                     .comments = {.source = source},
                     .match = pcre2_match_data_create(rules->groups + 1, NULL),
                     .limits = pcre2_match_context_create(NULL)};
    if (!search.match || !search.limits)
        return fail("there is no memory for matching patterns");
    pcre2_set_match_limit(search.limits, MATCH_LIMIT);
    return try_keywords(&search, rules) < 0 ? -1 : report_all(&search, findings);
}
