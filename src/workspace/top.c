#include "workspace/top.h"

#include <sys/stat.h>

#include "base/memory.h"

size_t find_top(const char *path) {
    for (size_t length = strlen(path); length > 0; length--) {
        struct stat status;
        if (path[length] != '/' && path[length] != 0)
            continue;
        AUTO_FREE char *git = string_format("%.*s/.git", (int)length, path);
        if (lstat(git, &status) == 0)
            return length;
    }
    return 0;
}
