/* A DSSE envelope around an in-toto statement, with one Ed25519 signature. */
#pragma once

#include "trust/keys.h"

void envelope_seal(const SigningKey *key, const Buffer *statement, Buffer *envelope);
/* Succeeds only for the very bytes that envelope_seal() wrote, with a key of the ring. `*signer` gets its id.
 */
int envelope_open(const Keyring *keyring, const Buffer *envelope, Buffer *statement, Digest *signer);
