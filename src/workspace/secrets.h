/* Which untracked files look as if they hold credentials. This goes by name, so it catches the usual and no
 * more. */
#pragma once

#include <sys/stat.h>

#include "base/memory.h"

/* `folder` holds the last name of `path`. */
bool looks_secret(int folder, const char *path, mode_t mode);
