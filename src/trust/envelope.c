#include "trust/envelope.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#define PAYLOAD_TYPE "application/vnd.in-toto+json"

/* DSSE's "pre-authentication encoding". */
static void put_signed_form(Buffer *into, const Buffer *statement) {
    buffer_printf(into, "DSSEv1 %zu %s %zu ", strlen(PAYLOAD_TYPE), PAYLOAD_TYPE, statement->length);
    buffer_append(into, buffer_text(statement), statement->length);
}

static void put_envelope(Buffer *envelope, const Buffer *statement, const PublicKey *key,
                         const uint8_t *signature) {
    AUTO_FREE char *payload = text_base64(buffer_text(statement), statement->length);
    AUTO_FREE char *digits = text_base64(signature, crypto_sign_BYTES);
    buffer_printf(envelope,
                  "{\"payloadType\":\"" PAYLOAD_TYPE
                  "\",\"payload\":\"%s\",\"signatures\":[{\"keyid\":\"%s\",\"sig\":\"%s\"}]}\n",
                  payload, public_key_id(key).digits, digits);
}

void envelope_seal(const SigningKey *key, const Buffer *statement, Buffer *envelope) {
    AUTO_BUFFER Buffer message = {0};
    uint8_t signature[crypto_sign_BYTES];
    put_signed_form(&message, statement);
    crypto_sign_detached(signature, NULL, message.data, message.length, key->secret);
    put_envelope(envelope, statement, &key->public, signature);
}

static bool decode(const char *text, Buffer *into) {
    size_t length = 0;
    bool valid = sodium_base642bin(buffer_extend(into, strlen(text)), strlen(text), text, strlen(text), NULL,
                                   &length, NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
    buffer_truncate(into, length);
    return valid;
}

int envelope_open(const Keyring *keyring, const Buffer *envelope, Buffer *statement, Digest *signer) {
    AUTO_BUFFER Buffer signature = {0};
    AUTO_BUFFER Buffer message = {0};
    AUTO_BUFFER Buffer again = {0};
    AUTO_JSON json_t *parsed =
        json_loadb(buffer_text(envelope), envelope->length, JSON_REJECT_DUPLICATES, NULL);
    const json_t *first = json_array_get(json_object_get(parsed, "signatures"), 0);
    const PublicKey *key = NULL;
    if (!decode(json_get_text(parsed, "payload"), statement) ||
        !decode(json_get_text(first, "sig"), &signature) || signature.length != crypto_sign_BYTES)
        return fail("it is not a DSSE envelope with an Ed25519 signature");
    for (size_t i = 0; i < keyring->count; i++)
        key = equal(public_key_id(&keyring->keys[i]).digits, json_get_text(first, "keyid"))
                  ? &keyring->keys[i]
                  : key;
    if (!key)
        return fail("it names a key that is not trusted here (%.16s); give the maker's public key with --key",
                    json_get_text(first, "keyid"));
    put_signed_form(&message, statement);
    if (crypto_sign_verify_detached(signature.data, message.data, message.length, key->bytes) != 0)
        return fail("its signature does not match its statement");
    put_envelope(&again, statement, key, signature.data);
    *signer = public_key_id(key);
    return buffer_equal(&again, envelope) ? 0 : fail("its envelope was changed after signing");
}
