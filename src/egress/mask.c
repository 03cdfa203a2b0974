#include "egress/mask.h"

#include <ctype.h>
#include <sodium.h>

#include "base/text.h"

void mask_free(Mask *mask) {
    strings_free(&mask->patterns);
}

static void add_pattern(Mask *mask, const char *pattern) {
    if (strings_contain(&mask->patterns, pattern))
        return;
    strings_add(&mask->patterns, pattern);
    mask->longest = strlen(pattern) > mask->longest ? strlen(pattern) : mask->longest;
    for (; *pattern; pattern++)
        mask->letters[(uint8_t)*pattern] = true;
}

/* The digits that depend on the secret alone, when `offset` other bytes come before it. */
static void add_base64(Mask *mask, const char *secret, size_t offset, int variant) {
    AUTO_FREE char *shifted = string_format("%.*s%s", (int)offset, "..", secret);
    size_t size = sodium_base64_encoded_len(strlen(shifted), variant);
    AUTO_FREE char *digits = allocate(size);
    sodium_bin2base64(digits, size, (const uint8_t *)shifted, strlen(shifted), variant);
    digits[strlen(shifted) * 8 / 6] = 0;
    add_pattern(mask, digits + (offset * 8 + 5) / 6);
}

typedef enum Escaping {
    URL_UPPER,
    URL_LOWER,
    URL_PATH,
    JSON,
    JSON_SLASHES,
    JSON_UNICODE,
    HTML,
    ESCAPINGS
} Escaping;

static void escape(Buffer *text, char letter, Escaping escaping) {
    static const char *const entities[] = {['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;"};
    bool is_json = escaping >= JSON && escaping <= JSON_UNICODE;
    if (escaping <= URL_PATH && !isalnum((uint8_t)letter) &&
        !strchr(escaping == URL_PATH ? "-._~/" : "-._~", letter))
        buffer_printf(text, escaping == URL_LOWER ? "%%%02x" : "%%%02X", letter);
    else if (is_json && strchr(escaping == JSON_SLASHES ? "\"\\/" : "\"\\", letter))
        buffer_printf(text, "\\%c", letter);
    else if (escaping == JSON_UNICODE && strchr("<>&", letter))
        buffer_printf(text, "\\u%04x", letter);
    else if (escaping == HTML && strchr("&<>\"", letter))
        buffer_printf(text, "%s", entities[(uint8_t)letter]);
    else
        put_u8(text, (uint8_t)letter);
}

void mask_add(Mask *mask, const char *secret) {
    AUTO_FREE char *hex = allocate(2 * strlen(secret) + 1);
    for (unsigned letter = 0; letter < 128; letter++)
        mask->letters[letter] |= isalnum((int)letter) || (letter && strchr("_-+/=.%~", (int)letter));
    add_pattern(mask, secret);
    text_hex(hex, secret, strlen(secret));
    add_pattern(mask, hex);
    for (char *digit = hex; *digit; digit++)
        *digit = (char)toupper(*digit);
    add_pattern(mask, hex);
    for (size_t offset = 0; offset < 3; offset++) {
        add_base64(mask, secret, offset, sodium_base64_VARIANT_ORIGINAL);
        add_base64(mask, secret, offset, sodium_base64_VARIANT_URLSAFE);
    }
    for (Escaping escaping = 0; escaping < ESCAPINGS; escaping++) {
        AUTO_BUFFER Buffer text = {0};
        for (const char *next = secret; *next; next++)
            escape(&text, *next, escaping);
        add_pattern(mask, buffer_text(&text));
    }
}

void mask_apply(const Mask *mask, void *bytes, size_t length) {
    if (!length)
        return;
    uint8_t *end = (uint8_t *)bytes + length;
    for (size_t i = 0; i < mask->patterns.count; i++) {
        const char *pattern = mask->patterns.items[i];
        size_t size = strlen(pattern);
        for (uint8_t *next = bytes; (next = memmem(next, (size_t)(end - next), pattern, size)); next += size)
            memset(next, '*', size);
    }
}

void mask_stream(const Mask *mask, Buffer *held, const void *bytes, size_t length, Buffer *output) {
    size_t waiting = 0;
    buffer_append(held, bytes, length);
    mask_apply(mask, held->data, held->length);
    while (waiting < held->length && waiting + 1 < mask->longest &&
           mask->letters[held->data[held->length - waiting - 1]])
        waiting++;
    buffer_move(held, held->length - waiting, output);
}
