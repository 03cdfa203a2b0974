/* Telling a secret from a placeholder, a label or a path, by its letters and by the name that it is given. */
#pragma once

#include "base/memory.h"

typedef enum Secrecy { SECRECY_NONE, SECRECY_POSSIBLE, SECRECY_LIKELY, SECRECY_RANDOM } Secrecy;

/* For a text that has a provider's format: whether it is a filler or a documented example. */
bool is_sample_token(const char *text);
/* For a text whose place makes it a password, as in a URL. */
Secrecy password_secrecy(const char *value);
Secrecy named_secrecy(const char *name, const char *value);
