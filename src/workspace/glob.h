/* Patterns over relative paths: * ? and [] within one name, and ** for any number of names. */
#pragma once

#include "base/memory.h"

bool glob_matches(const char *pattern, const char *path);
/* Whether it could match something beneath `folder`. */
bool glob_reaches_into(const char *pattern, const char *folder);
/* What a user typed, without "./", doubled slashes or a slash at the end. "." becomes "**". */
char *glob_normalise(const char *pattern);
