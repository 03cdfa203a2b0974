/* Names that mean something to git on the host. A repository's configuration can name programs, which git
 * runs as soon as anyone asks for its status, so nothing from a guest may become part of one. */
#pragma once

#include "base/memory.h"

/* Whether git, on any filesystem, takes the name for its own folder. */
bool is_git_name(const char *name);
/* Whether git refuses to make a link there, because it could be read as .gitmodules. */
bool is_gitmodules_path(const char *path);

/* A folder of any name is a repository if it has the right entries. Each of those has a bit; other names have
 * 0. */
unsigned repository_part(const char *name);
bool parts_make_repository(unsigned parts);
#define REPOSITORY_PART_REASON                                                                               \
    "git on the host would take its folder for a repository, and run what that names"
