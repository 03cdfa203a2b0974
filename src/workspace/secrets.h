/* Which untracked files look as if they hold credentials. This goes by name, so it catches the usual and no
 * more. */
#pragma once

#include <sys/stat.h>

#include "base/memory.h"

bool looks_secret(int folder, const char *name, mode_t mode);
