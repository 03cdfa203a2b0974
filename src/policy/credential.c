#include "policy/credential.h"

#include <ctype.h>
#include <strings.h>

#include "base/memory.h"

#define TOKEN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define TOKEN_MIN_LENGTH 16

static bool has_token(const char *value) {
    static const char *const prefixes[] = {
        "ghp_", "gho_",     "ghu_",     "ghs_",     "ghr_",      "github_pat_", "glpat-", "gldt-", "glrt-",
        "sk-",  "sk_live_", "sk_test_", "rk_live_", "xoxb-",     "xoxp-",       "xapp-",  "AKIA",  "ASIA",
        "AIza", "npm_",     "pypi-",    "hf_",      "dckr_pat_", "dop_v1_",     "e2b_",   "eyJ"};
    for (const char *word = value; *word;
         word += strspn(word, TOKEN_LETTERS), word += strcspn(word, TOKEN_LETTERS)) {
        size_t length = strspn(word, TOKEN_LETTERS);
        for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
            const char *rest = word + strlen(prefixes[i]);
            /* Words such as npm_config_update_notifier have no long run without a break. */
            if (starts_with(word, prefixes[i]) && length >= strlen(prefixes[i]) + TOKEN_MIN_LENGTH &&
                (strcspn(rest, "_-") >= TOKEN_MIN_LENGTH ||
                 strspn(rest, "abcdefghijklmnopqrstuvwxyz_-") < strspn(rest, TOKEN_LETTERS)))
                return true;
        }
    }
    return false;
}

static bool has_password_for_another_machine(const char *value) {
    const char *authority = strstr(value, "://");
    if (!authority)
        return false;
    authority += 3;
    const char *at = memrchr(authority, '@', strcspn(authority, "/ "));
    return at && memchr(authority, ':', (size_t)(at - authority)) && !starts_with(at, "@localhost") &&
           !starts_with(at, "@127.0.0.1");
}

bool has_credential_shape(const char *value) {
    return strstr(value, "PRIVATE KEY-----") || has_token(value) || has_password_for_another_machine(value);
}

static bool has_telling_name(const char *name) {
    static const char *const words[] = {"TOKEN",  "SECRET",     "PASSWORD", "PASSWD",     "PASSPHRASE",
                                        "APIKEY", "KEY",        "PAT",      "CREDENTIAL", "CREDENTIALS",
                                        "AUTH",   "PGPASSWORD", "AUTHTOKEN"};
    for (const char *part = name; *part; part += strcspn(part, "_"), part += strspn(part, "_"))
        for (size_t i = 0; i < COUNT_OF(words); i++)
            if (strcspn(part, "_") == strlen(words[i]) && strncasecmp(part, words[i], strlen(words[i])) == 0)
                return true;
    return false;
}

bool looks_like_credential(const char *name, const char *value) {
    bool digit = false, letter = false;
    for (const char *next = value; *next; next++) {
        digit |= isdigit((uint8_t)*next) != 0;
        letter |= isalpha((uint8_t)*next) != 0;
    }
    bool is_place =
        *value == '/' || starts_with(value, "./") || starts_with(value, "~/") || strstr(value, "://");
    return has_credential_shape(value) || (has_telling_name(name) && letter && !is_place &&
                                           !strchr(value, ' ') && strlen(value) >= (digit ? 12 : 20));
}
