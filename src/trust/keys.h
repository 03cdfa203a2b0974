/* Ed25519 keys, as the PEM files that OpenSSL reads and writes. The state folder has the host's key, and the
 * public half of every key that it ever had. */
#pragma once

#include <sodium.h>

#include "base/digest.h"
#include "store/state.h"

typedef struct PublicKey {
    uint8_t bytes[crypto_sign_PUBLICKEYBYTES];
} PublicKey;

typedef struct SigningKey {
    PublicKey public;
    uint8_t secret[crypto_sign_SECRETKEYBYTES];
} SigningKey;

#define AUTO_SIGNING_KEY CLEANUP(signing_key_clear)
void signing_key_clear(SigningKey *key);

/* Opens `path` or, if that is "auto", the host's key, which is made on first use. Reads nothing of it. */
int signing_key_open(const State *state, const char *path);
int signing_key_read(int fd, SigningKey *key);
/* Makes a new host key, and destroys the old one's secret half. */
int signing_key_rotate(const State *state, PublicKey *fresh);

/* The digest of its DER form. */
Digest public_key_id(const PublicKey *key);
void put_public_key(Buffer *pem, const PublicKey *key);

typedef struct Keyring {
    PublicKey *keys;
    size_t count;
} Keyring;

#define AUTO_KEYRING CLEANUP(keyring_free)
void keyring_free(Keyring *keyring);
/* Adds each public key in the file, and fails if it has none. */
int keyring_add_file(Keyring *keyring, int at, const char *path);
int keyring_add_own(Keyring *keyring, const State *state);
