/* Which untracked files look as if they hold credentials. This goes by name, so it catches the usual and no
 * more. */
#pragma once

#include <sys/stat.h>

#include "base/memory.h"

/* `path` is the host's, in full, and `folder` holds its last name. */
bool looks_secret(int folder, const char *path, mode_t mode);
