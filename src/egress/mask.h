/* Taking secrets out of what a server sends. Each is replaced by as many asterisks, so no length changes. */
#pragma once

#include "base/buffer.h"

typedef struct Mask {
    Strings patterns;
    size_t longest;
    bool letters[256]; /* those that a pattern might hold */
} Mask;

#define AUTO_MASK CLEANUP(mask_free)
void mask_free(Mask *mask);
/* Also as a server might echo it: in Base64 at any offset, in hex, and escaped for a URL, JSON or HTML. */
void mask_add(Mask *mask, const char *secret);
void mask_apply(const Mask *mask, void *bytes, size_t length);
/* For a stream: adds `bytes` to `held`, and moves all to `output` but a last, unfinished word. That waits
 * whether or not it begins a secret, since a delay that depended on it would let the guest guess one letter
 * at a time. */
void mask_stream(const Mask *mask, Buffer *held, const void *bytes, size_t length, Buffer *output);
