#include "egress/tls.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/error.h"
#include "base/file.h"
#include "egress/config.h"

#define ALPN_HTTP1 "\010http/1.1"
#define ALPN_HTTP2 "\002h2"

/* RFC 6066: a list of two bytes' length, here of one entry: type 0, two bytes of length, and the name. */
static HelloState read_server_name(const uint8_t *bytes, size_t length, Host *host) {
    if (length < 6 || (size_t)(bytes[0] << 8 | bytes[1]) != length - 2 ||
        bytes[2] != TLSEXT_NAMETYPE_host_name || (size_t)(bytes[3] << 8 | bytes[4]) != length - 5)
        return HELLO_MALFORMED;
    return host_normalise((const char *)bytes + 5, length - 5, host) == HOST_MALFORMED ? HELLO_MALFORMED
                                                                                       : HELLO_NAMED;
}

/* OpenSSL has put the records together by now, and refused an extension that comes twice. */
static int on_hello(SSL *reader, int *alert, void *unused) {
    Hello *hello = SSL_get_app_data(reader);
    const uint8_t *bytes;
    size_t length;
    hello->state = SSL_client_hello_get0_ext(reader, TLSEXT_TYPE_server_name, &bytes, &length)
                       ? read_server_name(bytes, length, &hello->host)
                       : HELLO_NAMELESS;
    return SSL_CLIENT_HELLO_RETRY;
}

void hello_free(Hello *hello) {
    SSL_free(TAKE(hello->reader));
}

HelloState hello_read(const Tls *tls, Hello *hello, const Buffer *input) {
    size_t length = smaller(input->length, HELLO_MAX_SIZE);
    if (!hello->reader) {
        if (!(hello->reader = SSL_new(tls->looking)))
            abort();
        SSL_set_bio(hello->reader, BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
        SSL_set_app_data(hello->reader, hello);
    }
    BIO_write(SSL_get_rbio(hello->reader), input->data + hello->fed, (int)(length - hello->fed));
    hello->fed = length;
    SSL_accept(hello->reader);
    if (hello->state == HELLO_INCOMPLETE && (!SSL_want_read(hello->reader) || length == HELLO_MAX_SIZE))
        hello->state = HELLO_MALFORMED;
    return hello->state;
}

static int choose_protocol(SSL *connection, const uint8_t **chosen, uint8_t *length, const uint8_t *offered,
                           unsigned size, void *unused) {
    static const uint8_t ours[] = ALPN_HTTP1 ALPN_HTTP2;
    return SSL_select_next_proto((uint8_t **)chosen, length, ours, sizeof ours - 1, offered, size) ==
                   OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

static SSL_CTX *context_new(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        abort();
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return context;
}

int tls_load(Tls *tls, const json_t *termination, const char *certificate, const char *key) {
    const char *bundle = json_get_text(termination, "bundle");
    *tls = (Tls){.looking = context_new(TLS_server_method()),
                 .answering = context_new(TLS_server_method()),
                 .lock = PTHREAD_MUTEX_INITIALIZER};
    SSL_CTX_set_client_hello_cb(tls->looking, on_hello, NULL);
    SSL_CTX_set_alpn_select_cb(tls->answering, choose_protocol, NULL);
    buffer_printf(&tls->trusted, "%s", json_get_text(termination, "certificates"));
    /* Without it, no public server verifies, and each says so. */
    read_file(AT_FDCWD, *bundle ? bundle : SYSTEM_CERTIFICATES, &tls->trusted, 8 * MIB);
    return authority_load(&tls->authority, certificate, key);
}

SSL *tls_for_guest(const Tls *tls, const char *host) {
    SSL *connection = SSL_new(tls->answering);
    if (!connection || authority_issue(&tls->authority, host, connection) < 0) {
        SSL_free(connection);
        return NULL;
    }
    SSL_set_accept_state(connection);
    return connection;
}

static SSL_CTX *verifying_context(Tls *tls) {
    pthread_mutex_lock(&tls->lock);
    if (!tls->verifying) {
        BIO *text = BIO_new_mem_buf(buffer_text(&tls->trusted), (int)tls->trusted.length);
        tls->verifying = context_new(TLS_client_method());
        SSL_CTX_set_verify(tls->verifying, SSL_VERIFY_PEER, NULL);
        for (X509 *root; text && !BIO_eof(text); X509_free(root))
            if ((root = PEM_read_bio_X509(text, NULL, NULL, NULL)))
                X509_STORE_add_cert(SSL_CTX_get_cert_store(tls->verifying), root);
        BIO_free(text);
        buffer_free(&tls->trusted);
    }
    pthread_mutex_unlock(&tls->lock);
    return tls->verifying;
}

SSL *tls_for_server(Tls *tls, const char *host, bool http2) {
    struct in6_addr address;
    const char *protocol = http2 ? ALPN_HTTP2 : ALPN_HTTP1;
    SSL *connection = SSL_new(verifying_context(tls));
    if (!connection ||
        SSL_set_alpn_protos(connection, (const uint8_t *)protocol, (unsigned)strlen(protocol)) != 0 ||
        !(address_parse(host, &address)
              ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host)
              : SSL_set_tlsext_host_name(connection, host) && SSL_set1_host(connection, host))) {
        SSL_free(connection);
        return NULL;
    }
    SSL_set_hostflags(connection, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(connection);
    return connection;
}

bool tls_chose_http2(const SSL *connection) {
    const uint8_t *name;
    unsigned length;
    SSL_get0_alpn_selected(connection, &name, &length);
    return length == 2 && memcmp(name, "h2", 2) == 0;
}
