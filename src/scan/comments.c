#include "scan/comments.h"

#include <ctype.h>

#include "base/file.h"

/* A misread quote in a minified file must not turn the rest of its one line into a comment. */
#define LINE_COMMENT_MAX 400

typedef struct Dialect {
    const char *extensions, *quotes, *line[2], *open, *close;
} Dialect;

static const Dialect dialects[] = {
    {" c h cc cpp hpp cs java kt kts scala groovy gradle go rs swift dart js jsx mjs cjs ts tsx mts cts json "
     "jsonc json5 proto ",
     "\"'`",
     {"//"},
     "/*",
     "*/"},
    {" php tf tfvars hcl ", "\"'", {"//", "#"}, "/*", "*/"},
    {" xml config html htm vue svelte ", "\"", {"//"}, "<!--", "-->"},
    {" sql lua ", "\"'", {"--"}, "/*", "*/"},
    {" ini cfg cnf ", "\"", {"#", ";"}},
    {" ipynb ", "", {"\"#"}},
    {" md rst txt adoc ", ""},
    {NULL, "\"'", {"#"}},
};

bool has_extension(const char *path, const char *extensions) {
    const char *dot = strrchr(path_name(path), '.');
    AUTO_FREE char *word = string_format(" %s ", dot ? dot + 1 : "/");
    return strcasestr(extensions, word);
}

static const char *past(const char *text, const char *closer) {
    const char *found = strstr(text, closer);
    return found ? found + strlen(closer) : text + strlen(text);
}

static const char *past_string(const char *text) {
    const char *next = text + 1;
    while (*next && *next != *text && (*next != '\n' || *text == '`'))
        next += 1 + (*next == '\\' && next[1] && *text != '`');
    return next + (*next != 0);
}

static bool starts_line(const char *text, const char *next) {
    next -= next > text && next[-1] == 'r';
    while (next > text && (next[-1] == ' ' || next[-1] == '\t'))
        next--;
    return next == text || next[-1] == '\n';
}

static bool opens(const char *next, const char *opener) {
    return opener && *next == *opener && starts_with(next, opener);
}

/* Steps over one comment, string or other byte. */
static const char *step(const Dialect *dialect, const char *text, const char *next, bool *inside) {
    int before = next > text ? (uint8_t)next[-1] : '\n';
    bool apart = isspace(before) || (*next != '#' && strchr(";{},>", before));
    *inside = true;
    if (apart && (opens(next, dialect->line[0]) || opens(next, dialect->line[1]))) {
        size_t length = strnlen(next, LINE_COMMENT_MAX);
        const char *end = memchr(next, '\n', length);
        return end ? end : next + length;
    }
    if (apart && opens(next, dialect->open))
        return past(next + 2, dialect->close);
    if (!dialect->extensions && (opens(next, "\"\"\"") || opens(next, "'''"))) {
        *inside = starts_line(text, next);
        return past(next + 3, *next == '"' ? "\"\"\"" : "'''");
    }
    *inside = false;
    return strchr(dialect->quotes, *next) ? past_string(next) : next + 1;
}

bool comments_cover(Comments *comments, size_t offset) {
    const char *text = buffer_text(&comments->source->text);
    for (const Dialect *dialect = dialects; !comments->dialect; dialect++)
        if (!dialect->extensions || has_extension(comments->source->path, dialect->extensions))
            comments->dialect = dialect;
    while (comments->next <= offset && text[comments->next])
        comments->next =
            (size_t)(step(comments->dialect, text, text + comments->next, &comments->inside) - text);
    return comments->inside;
}
