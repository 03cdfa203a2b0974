#include "workspace/git_names.h"

#include <ctype.h>
#include <strings.h>

bool is_git_name(const char *name) {
    /* NTFS has short names, drops dots and spaces at the end, and reads \ and : as separators. */
    for (const char *part = name; *part; part++) {
        if (part > name && part[-1] != '\\')
            continue;
        size_t length = strncasecmp(part, ".git", 4) == 0 ? 4 : strncasecmp(part, "git~1", 5) == 0 ? 5 : 0;
        if (length && strchr(":\\", part[length + strspn(part + length, ". ")]))
            return true;
    }
    return false;
}

bool is_gitmodules_path(const char *path) {
    /* NTFS's short names for it are gitmod~N, or the start of gi7eba, a ~ and digits up to eight characters.
     */
    for (const char *part = path; *part; part++) {
        if (part > path && !strchr("/\\", part[-1]))
            continue;
        size_t stem = strcspn(part, "~");
        if (strncasecmp(part, ".gitmodules", strlen(".gitmodules")) == 0 ||
            strncasecmp(part, "gitmod~", 7) == 0 ||
            (stem <= 6 && part[stem] && strncasecmp(part, "gi7eba", stem) == 0 &&
             isdigit((uint8_t)part[stem + 1])))
            return true;
    }
    return false;
}

unsigned repository_part(const char *name) {
    static const char *const parts[] = {"HEAD", "config", "config.worktree", "commondir", "objects",
                                        "refs", "hooks"};
    for (unsigned i = 0; i < COUNT_OF(parts); i++)
        if (equal(name, parts[i]))
            return 1U << i;
    return 0;
}

bool parts_make_repository(unsigned parts) {
    /* Less than git asks for, since the host may hold the rest among its ignored files. */
    return parts & 1 && parts > 1;
}
