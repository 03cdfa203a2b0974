#include "base/digest.h"

#include <sodium.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

static Digest finish(crypto_hash_sha256_state *state) {
    uint8_t bytes[crypto_hash_sha256_BYTES];
    Digest digest;
    crypto_hash_sha256_final(state, bytes);
    text_hex(digest.digits, bytes, sizeof bytes);
    return digest;
}

Digest digest_of(const void *bytes, size_t length) {
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, bytes, length);
    return finish(&state);
}

int digest_of_file(int fd, Digest *digest) {
    uint8_t chunk[32 * KIB];
    crypto_hash_sha256_state state;
    ssize_t count;
    crypto_hash_sha256_init(&state);
    for (off_t offset = 0; (count = pread(fd, chunk, sizeof chunk, offset)) > 0; offset += count)
        crypto_hash_sha256_update(&state, chunk, (size_t)count);
    if (count < 0)
        return fail_errno("cannot read it");
    *digest = finish(&state);
    return 0;
}
