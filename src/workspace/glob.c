#include "workspace/glob.h"

#include <fnmatch.h>
#include <limits.h>

#include "base/buffer.h"

static const char *next_part(const char *text) {
    const char *end = strchrnul(text, '/');
    return end + (*end != 0);
}

static bool is_double_star(const char *part) {
    size_t stars = strspn(part, "*");
    return stars >= 2 && (part[stars] == '/' || !part[stars]);
}

static bool part_matches(const char *pattern, const char *path) {
    char wanted[4 * NAME_MAX], name[NAME_MAX + 1];
    size_t wanted_length = strcspn(pattern, "/"), name_length = strcspn(path, "/");
    if (wanted_length >= sizeof wanted || name_length >= sizeof name)
        return false;
    *(char *)mempcpy(wanted, pattern, wanted_length) = 0;
    *(char *)mempcpy(name, path, name_length) = 0;
    return fnmatch(wanted, name, 0) == 0;
}

bool glob_matches(const char *pattern, const char *path) {
    /* Only the latest ** ever needs to take more names, so no pattern can make this slow. */
    const char *retry_pattern = NULL, *retry_path = NULL;
    while (*path) {
        if (is_double_star(pattern)) {
            retry_pattern = pattern = next_part(pattern);
            retry_path = path;
            if (!*pattern)
                return true;
        } else if (*pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (retry_pattern) {
            pattern = retry_pattern;
            path = retry_path = next_part(retry_path);
        } else {
            return false;
        }
    }
    return !*pattern;
}

bool glob_reaches_into(const char *pattern, const char *folder) {
    for (; *folder && !is_double_star(pattern); pattern = next_part(pattern), folder = next_part(folder))
        if (!*pattern || !part_matches(pattern, folder))
            return false;
    return *pattern;
}

char *glob_normalise(const char *pattern) {
    AUTO_BUFFER Buffer out = {0};
    for (; *pattern; pattern = next_part(pattern)) {
        int length = (int)strcspn(pattern, "/");
        if (length > 1 || (length == 1 && *pattern != '.'))
            buffer_printf(&out, "%s%.*s", out.length ? "/" : "", length, pattern);
    }
    return string_copy(out.length ? buffer_text(&out) : "**");
}
