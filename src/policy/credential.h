/* Whether a variable looks as if it holds a credential. This catches the usual, and no more. */
#pragma once

#include <stdbool.h>

bool looks_like_credential(const char *name, const char *value);
/* By the value alone: a well-known token, a private key, or a URL with a password. */
bool has_credential_shape(const char *value);
