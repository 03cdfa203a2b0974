#include "egress/authority.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/error.h"
#include "base/io.h"
#include "policy/host.h"

/* A pooled VM may wait long; the key ends with the sandbox anyway. */
#define AUTHORITY_DAYS 3650
#define LEAF_DAYS 90

static void certificate_free(X509 **certificate) {
    X509_free(*certificate);
}

static void key_free(EVP_PKEY **key) {
    EVP_PKEY_free(*key);
}

static void bio_free(BIO **bio) {
    BIO_free(*bio);
}

int fail_tls(const char *what) {
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    return fail("%s: %s", what, reason ? reason : "the connection was closed");
}

static bool extend(X509 *certificate, X509 *issuer, int kind, const char *value) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* Strict verifiers, such as Python 3.13's, want both key identifiers. */
static bool describe(X509 *certificate, X509 *issuer, EVP_PKEY *key, const char *name, int days) {
    uint64_t serial;
    return certificate && key && random_bytes(&serial, sizeof serial) == 0 &&
           X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial >> 1 | 1) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "O", MBSTRING_ASC,
                                      (const uint8_t *)name, -1, -1, 0) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) &&
           X509_set_pubkey(certificate, key) &&
           extend(certificate, issuer, NID_subject_key_identifier, "hash") &&
           extend(certificate, issuer, NID_authority_key_identifier, "keyid:always");
}

static void put_pem(Buffer *into, BIO *text) {
    char *bytes;
    long length = BIO_get_mem_data(text, &bytes);
    AUTO_FREE char *copy = string_from(bytes, (size_t)length);
    put_string(into, copy);
}

int authority_make(Buffer *into) {
    CLEANUP(key_free) EVP_PKEY *key = EVP_EC_gen("P-256");
    CLEANUP(certificate_free) X509 *certificate = X509_new();
    CLEANUP(bio_free) BIO *certificate_text = BIO_new(BIO_s_mem());
    CLEANUP(bio_free) BIO *key_text = BIO_new(BIO_s_mem());
    if (!describe(certificate, certificate, key, "Cordon sandbox authority", AUTHORITY_DAYS) ||
        !extend(certificate, certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") ||
        !extend(certificate, certificate, NID_key_usage, "critical,keyCertSign,cRLSign") ||
        !X509_sign(certificate, key, EVP_sha256()) || !PEM_write_bio_X509(certificate_text, certificate) ||
        !PEM_write_bio_PrivateKey(key_text, key, NULL, NULL, 0, NULL, NULL))
        return fail_tls("cannot make the sandbox's certificate authority");
    put_pem(into, certificate_text);
    put_pem(into, key_text);
    return 0;
}

int authority_load(Authority *authority, const char *certificate, const char *key) {
    CLEANUP(bio_free) BIO *certificate_text = BIO_new_mem_buf(certificate, -1);
    CLEANUP(bio_free) BIO *key_text = BIO_new_mem_buf(key, -1);
    *authority = (Authority){PEM_read_bio_PrivateKey(key_text, NULL, NULL, NULL), EVP_EC_gen("P-256"),
                             PEM_read_bio_X509(certificate_text, NULL, NULL, NULL)};
    if (!authority->key || !authority->leaf_key || !authority->certificate)
        return fail_tls("cannot load the sandbox's certificate authority");
    return 0;
}

int authority_issue(const Authority *authority, const char *host, SSL *tls) {
    struct in6_addr address;
    X509 *issuer = authority->certificate;
    CLEANUP(certificate_free) X509 *leaf = X509_new();
    /* A host has no comma, which would start another name here. */
    AUTO_FREE char *name = string_format("%s:%s", address_parse(host, &address) ? "IP" : "DNS", host);
    if (!describe(leaf, issuer, authority->leaf_key, "Cordon proxy", LEAF_DAYS) ||
        !extend(leaf, issuer, NID_basic_constraints, "critical,CA:FALSE") ||
        !extend(leaf, issuer, NID_key_usage, "critical,digitalSignature") ||
        !extend(leaf, issuer, NID_ext_key_usage, "serverAuth") ||
        !extend(leaf, issuer, NID_subject_alt_name, name) || !X509_sign(leaf, authority->key, EVP_sha256()) ||
        SSL_use_cert_and_key(tls, leaf, authority->leaf_key, NULL, 1) != 1)
        return fail_tls("cannot make a certificate");
    return 0;
}
