/* A sandbox's own certificate authority, which only its guest trusts. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"

typedef struct Authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
} Authority;

/* Appends two strings: a new certificate and its key, as PEM. */
int authority_make(Buffer *into);
int authority_load(Authority *authority, const char *certificate, const char *key);
/* Gives `tls` a certificate for `host`, which is a name or an address. */
int authority_issue(const Authority *authority, const char *host, SSL *tls);
/* Records OpenSSL's latest error as the failure. */
int fail_tls(const char *what);
