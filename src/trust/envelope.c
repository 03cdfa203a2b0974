#include "trust/envelope.h"

#include "base/error.h"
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

/* Nobody's JSON is parsed before its signature holds. The envelope has one form, which is compared at the
 * end. */
static char *field_of(const Buffer *envelope, const char *key) {
    AUTO_FREE char *opening = string_format("\"%s\":\"", key);
    const char *found = strstr(buffer_text(envelope), opening), *start = found ? found + strlen(opening) : "";
    return string_from(start, strcspn(start, "\""));
}

static bool decode(const Buffer *envelope, const char *key, Buffer *into) {
    AUTO_FREE char *text = field_of(envelope, key);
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
    AUTO_FREE char *id = field_of(envelope, "keyid");
    const PublicKey *key = NULL;
    if (!decode(envelope, "payload", statement) || !decode(envelope, "sig", &signature) ||
        signature.length != crypto_sign_BYTES)
        return fail("it is not a signed envelope as Cordon writes them");
    for (size_t i = 0; i < keyring->count; i++)
        key = equal(public_key_id(&keyring->keys[i]).digits, id) ? &keyring->keys[i] : key;
    if (!key)
        return fail("it names a key that is not trusted here (%.16s); give the maker's public key with --key",
                    id);
    put_signed_form(&message, statement);
    if (crypto_sign_verify_detached(signature.data, message.data, message.length, key->bytes) != 0)
        return fail("its signature does not match its statement");
    put_envelope(&again, statement, key, signature.data);
    *signer = public_key_id(key);
    return buffer_equal(&again, envelope) ? 0 : fail("its envelope was changed after signing");
}
