/* SHA-256, as hex digits. */
#pragma once

#include "base/buffer.h"

typedef struct Digest {
    char digits[65];
} Digest;

Digest digest_of(const void *bytes, size_t length);
/* Of the whole file, whatever its position. */
int digest_of_file(int fd, Digest *digest);
