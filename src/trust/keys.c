#include "trust/keys.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#define HOST_KEY "host.key"
#define PUBLIC_ENDING ".pem"
#define KEYS_FILE_LIMIT MIB

/* RFC 8410: for this algorithm, all but the last 32 bytes of each structure are fixed. */
typedef struct Armour {
    const char *label, *prefix;
    size_t prefix_length;
} Armour;

#define KEY_BYTES 32
#define LONGEST_DER (16 + KEY_BYTES)
static const Armour private_armour = {"PRIVATE KEY",
                                      "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", 16};
static const Armour public_armour = {"PUBLIC KEY", "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 12};

static size_t to_der(const Armour *armour, const uint8_t *key, uint8_t der[LONGEST_DER]) {
    memcpy(mempcpy(der, armour->prefix, armour->prefix_length), key, KEY_BYTES);
    return armour->prefix_length + KEY_BYTES;
}

static void put_pem(Buffer *pem, const Armour *armour, const uint8_t *key) {
    uint8_t der[LONGEST_DER];
    AUTO_FREE char *text = text_base64(der, to_der(armour, key, der));
    buffer_printf(pem, "-----BEGIN %s-----\n%s\n-----END %s-----\n", armour->label, text, armour->label);
    sodium_memzero(der, sizeof der);
    sodium_memzero(text, strlen(text));
}

/* Reads the next block with the armour's label. Returns 1, or 0 if there is none. */
static int take_pem(const char **text, const Armour *armour, uint8_t *key) {
    AUTO_FREE char *opening = string_format("-----BEGIN %s-----", armour->label);
    const char *start = strstr(*text, opening);
    uint8_t der[LONGEST_DER];
    size_t length = 0;
    if (!start)
        return 0;
    start += strlen(opening);
    *text = start + strcspn(start, "-");
    bool fits = sodium_base642bin(der, sizeof der, start, (size_t)(*text - start), " \t\r\n", &length, NULL,
                                  sodium_base64_VARIANT_ORIGINAL) == 0 &&
                length == armour->prefix_length + KEY_BYTES &&
                memcmp(der, armour->prefix, armour->prefix_length) == 0;
    if (fits)
        memcpy(key, der + armour->prefix_length, KEY_BYTES);
    sodium_memzero(der, sizeof der);
    return fits ? 1 : fail("it is not an Ed25519 key");
}

Digest public_key_id(const PublicKey *key) {
    uint8_t der[LONGEST_DER];
    return digest_of(der, to_der(&public_armour, key->bytes, der));
}

void put_public_key(Buffer *pem, const PublicKey *key) {
    put_pem(pem, &public_armour, key->bytes);
}

void signing_key_clear(SigningKey *key) {
    sodium_memzero(key, sizeof *key);
}

int signing_key_read(int fd, SigningKey *key) {
    char text[4 * KIB] = "";
    const char *next = text;
    uint8_t seed[crypto_sign_SEEDBYTES];
    int result = pread(fd, text, sizeof text - 1, 0) < 0 ? fail_errno("it cannot be read")
                                                         : take_pem(&next, &private_armour, seed);
    if (result > 0)
        crypto_sign_seed_keypair(key->public.bytes, key->secret, seed);
    sodium_memzero(text, sizeof text);
    sodium_memzero(seed, sizeof seed);
    if (result == 0)
        fail("it is not an unencrypted private key in PEM; `openssl genpkey -algorithm ed25519` makes one");
    return result > 0 ? 0 : fail_context("cannot use the signing key");
}

/* The public half is kept first, so nothing is ever signed that could not be verified here. */
static int make_host_key(int area, PublicKey *public) {
    AUTO_SIGNING_KEY SigningKey key;
    AUTO_BUFFER Buffer pem = {0};
    uint8_t seed[crypto_sign_SEEDBYTES];
    if (random_bytes(seed, sizeof seed) < 0)
        return -1;
    crypto_sign_seed_keypair(public->bytes, key.secret, seed);
    AUTO_FREE char *name = string_format("%s" PUBLIC_ENDING, public_key_id(public).digits);
    put_public_key(&pem, public);
    int result = replace_file_durably(area, name, pem.data, pem.length, 0644);
    buffer_truncate(&pem, 0);
    put_pem(&pem, &private_armour, seed);
    result = result < 0 ? -1 : replace_file_durably(area, HOST_KEY, pem.data, pem.length, 0600);
    sodium_memzero(pem.data, pem.length);
    sodium_memzero(seed, sizeof seed);
    return result;
}

static int open_host_key(const State *state) {
    AUTO_CLOSE int area = state_area(state, AREA_KEYS);
    PublicKey public;
    int fd = area < 0 ? -1 : open_beneath(area, HOST_KEY, O_RDONLY, 0);
    if (fd >= 0 || area < 0 || errno != ENOENT)
        return fd;
    if (lock_fd(area, LOCK_EX) < 0 ||
        (faccessat(area, HOST_KEY, F_OK, 0) < 0 && make_host_key(area, &public) < 0))
        return fail_context("cannot make the host's key");
    return open_beneath(area, HOST_KEY, O_RDONLY, 0);
}

int signing_key_open(const State *state, const char *path) {
    struct stat status;
    bool own = equal(path, "auto");
    AUTO_CLOSE int fd = own ? open_host_key(state) : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0)
        return own ? -1 : fail_errno("cannot open the signing key %s", path);
    if (!S_ISREG(status.st_mode) || status.st_mode & 077)
        return fail("the signing key %s must be a file that only its owner can use: chmod 600 it",
                    own ? AREA_KEYS "/" HOST_KEY " in the state folder" : path);
    return take_fd(&fd);
}

int signing_key_rotate(const State *state, PublicKey *fresh) {
    AUTO_CLOSE int area = state_area(state, AREA_KEYS);
    return area < 0 || lock_fd(area, LOCK_EX) < 0 ? -1 : make_host_key(area, fresh);
}

void keyring_free(Keyring *keyring) {
    free(keyring->keys);
    *keyring = (Keyring){0};
}

int keyring_add_file(Keyring *keyring, int at, const char *path) {
    AUTO_BUFFER Buffer text = {0};
    size_t before = keyring->count;
    int result = read_file(at, path, &text, KEYS_FILE_LIMIT) < 0 ? -1 : 1;
    PublicKey key;
    for (const char *next = buffer_text(&text);
         result > 0 && (result = take_pem(&next, &public_armour, key.bytes)) > 0;) {
        keyring->keys = grow_array(keyring->keys, keyring->count, sizeof key);
        keyring->keys[keyring->count++] = key;
    }
    if (result == 0 && keyring->count == before)
        result = fail("it holds no public key in PEM; `cordon key show` prints one");
    return result < 0 ? fail_context("cannot use the key %s", path) : 0;
}

int keyring_add_own(Keyring *keyring, const State *state) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int area = state_area(state, AREA_KEYS);
    if (area < 0 || list_folder(area, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (ends_with(names.items[i], PUBLIC_ENDING) && keyring_add_file(keyring, area, names.items[i]) < 0)
            return -1;
    return 0;
}
