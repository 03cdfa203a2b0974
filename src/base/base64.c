/* Apart from text.c, so that only those who need it load libsodium. */
#include <sodium.h>

#include "base/text.h"

char *text_base64(const void *bytes, size_t length) {
    size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
    return sodium_bin2base64(allocate(size), size, bytes, length, sodium_base64_VARIANT_ORIGINAL);
}
