/* The entries of "credentials" sections, checked, compiled and indexed by their keywords. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "scan/arena.h"
#include "scan/credentials.h"

#define KEYWORD_MIN 3
#define KEYWORD_HASH_BITS 14

/* How a match is judged, from the most specific to the least. */
typedef enum Check { CHECK_TOKEN, CHECK_KEY, CHECK_PASSWORD, CHECK_NAMED } Check;

typedef struct CredentialRule {
    const char *id, *kind, *fix;
    Severity severity;
    Check check;
    List files;
    size_t index, before;
    int secret_group, name_group; /* 0 is the whole match */
    pcre2_code *code;
    pcre2_code *_Atomic fast_code;
} CredentialRule;

typedef struct Keyword {
    const char *text;
    size_t length;
    CredentialRule *rule;
    struct Keyword *next;
} Keyword;

struct CredentialRules {
    Arena arena;
    List all;
    uint32_t groups; /* the most that any pattern has */
    uint8_t used[1 << KEYWORD_HASH_BITS];
    Keyword *keywords[1 << KEYWORD_HASH_BITS];
};

/* Of the first KEYWORD_MIN bytes in either case. It reads one byte more. */
static inline uint32_t keyword_hash(const char *text) {
    uint32_t bytes;
    memcpy(&bytes, text, sizeof bytes);
    return ((bytes | 0x202020) << 8) * 0x9e3779b1U >> (32 - KEYWORD_HASH_BITS);
}

/* As machine code where that works, made on first use by any thread. */
const pcre2_code *credential_rule_code(CredentialRule *rule);
