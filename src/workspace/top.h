/* Finding a repository's working tree, for programs that load no git library. */
#pragma once

#include <stddef.h>

/* The length of the nearest folder at or above the absolute `path` that has a .git, or 0. */
size_t find_top(const char *path);
