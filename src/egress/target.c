#include "egress/target.h"

#include <ctype.h>
#include <strings.h>

static bool is_escape(const char *text, size_t length) {
    return length >= 3 && text[0] == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]);
}

void percent_decode(const char *text, size_t length, Buffer *into) {
    for (size_t i = 0; i < length; i++) {
        bool escape = is_escape(text + i, length - i);
        put_u8(into,
               escape ? (uint8_t)strtoul((char[]){text[i + 1], text[i + 2], 0}, NULL, 16) : (uint8_t)text[i]);
        i += escape ? 2 : 0;
    }
}

char *target_decode_path(const char *target) {
    AUTO_BUFFER Buffer decoded = {0};
    percent_decode(target, strcspn(target, "?"), &decoded);
    const char *path = buffer_text(&decoded);
    if (*path != '/' || strchr(target, '#'))
        return NULL;
    for (size_t i = 0; i < decoded.length; i++) {
        size_t dots = path[i] == '/' ? strspn(path + i + 1, ". ") : 0;
        if (iscntrl((uint8_t)path[i]) || path[i] == '\\' || is_escape(path + i, decoded.length - i) ||
            (dots && strchr("/;?#", path[i + 1 + dots])))
            return NULL;
    }
    Buffer kept = {0};
    for (const char *next = target, *end = next + strcspn(next, "?"); next < end;) {
        const char *slash = strcasestr(next, "%2f");
        slash = slash && slash < end ? slash : end;
        percent_decode(next, (size_t)(slash - next), &kept);
        buffer_printf(&kept, "%s", slash < end ? "%2F" : "");
        next = slash < end ? slash + 3 : end;
    }
    return (char *)kept.data;
}

char *path_loosest(const char *path) {
    Buffer loose = {0};
    for (const char *next = path; *(next += strspn(next, "/")); next += strcspn(next, "/")) {
        size_t length = strcspn(next, "/;?#");
        while (length > 0 && strchr(". ", next[length - 1]))
            length--;
        if (length)
            buffer_printf(&loose, "/%.*s", (int)length, next);
    }
    return loose.length ? (char *)loose.data : string_copy("/");
}

bool path_is_quotable(const char *path) {
    size_t length = 0;
    while (isalnum((uint8_t)path[length]) || (path[length] && strchr("/._-@+:", path[length])) ||
           starts_with(path + length, "%2F"))
        length++;
    return !path[length] && length <= 200 && !strstr(path, "//");
}

bool target_has_parameter(const char *target, const char *name) {
    for (const char *next = strchr(target, '?'); next; next = strpbrk(next + 1, "&;")) {
        AUTO_BUFFER Buffer key = {0};
        percent_decode(next + 1, strcspn(next + 1, "=&;"), &key);
        if (strcasecmp(buffer_text(&key), name) == 0)
            return true;
    }
    return false;
}
