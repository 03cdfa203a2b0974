#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "base/error.h"
#include "base/io.h"

#define DIGITS "0123456789"

/* The length of the UTF-8 sequence at `text`, or 0 if there is no valid one. */
static size_t decode_character(const uint8_t *text, uint32_t *character) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    *character = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    *character &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (text[i] & 0x3f);
    }
    bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < lowest[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

static bool steers_terminal(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static char *escape(const char *text, bool for_terminal) {
    Buffer out = {0};
    buffer_append(&out, "", 0);
    for (const uint8_t *next = (const uint8_t *)text; *next;) {
        uint32_t character;
        size_t length = decode_character(next, &character);
        if (length && !(for_terminal && steers_terminal(character))) {
            buffer_append(&out, next, length);
            next += length;
        } else {
            if (*next == '\n')
                buffer_printf(&out, "\\n");
            else
                buffer_printf(&out, "\\x%02x", *next);
            next++;
        }
    }
    return (char *)out.data;
}

char *text_printable(const char *text) {
    return escape(text, true);
}

char *text_utf8(const char *text) {
    return escape(text, false);
}

void text_hex(char *digits, const void *bytes, size_t length) {
    *digits = 0;
    for (size_t i = 0; i < length; i++)
        snprintf(digits + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
}

bool text_is_hex(const char *text, size_t length) {
    return strlen(text) == length && strspn(text, DIGITS "abcdef") == length;
}

int check_name(const char *what, const char *name) {
    bool valid = isalnum((uint8_t)name[0]) && strlen(name) <= 63;
    for (const char *next = name; *next; next++)
        valid = valid && (isalnum((uint8_t)*next) || strchr("._-", *next));
    if (!valid)
        return fail("\"%s\" is not a valid %s name: use up to 63 letters, digits, '.', '_' and '-', starting "
                    "with a letter or digit",
                    name, what);
    return 0;
}

size_t text_distance(const char *a, const char *b) {
    size_t row[64], length = strnlen(b, COUNT_OF(row) - 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t best = smaller(smaller(row[j], row[j - 1]) + 1, diagonal + (a[i] != b[j - 1]));
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[length];
}

int parse_count(const char *text, uint64_t *count) {
    size_t digits = strspn(text, DIGITS);
    if (digits == 0 || digits > 15 || text[digits])
        return fail("\"%s\" is not a whole number", text);
    *count = strtoull(text, NULL, 10);
    return 0;
}

/* Reads "12" or "1.5" and the blanks after it. Returns the rest, or NULL. */
static const char *parse_decimal(const char *text, double *value) {
    size_t whole = strspn(text, DIGITS), length = whole;
    if (text[length] == '.' && isdigit((uint8_t)text[length + 1]))
        length += 1 + strspn(text + length + 1, DIGITS);
    if (whole == 0 || whole > 15)
        return NULL;
    AUTO_FREE char *number = string_from(text, length);
    *value = strtod(number, NULL);
    return text + length + strspn(text + length, " ");
}

int parse_size(const char *text, uint64_t *bytes) {
    static const char units[] = "BKMGT";
    double value = 0;
    const char *rest = parse_decimal(text, &value);
    const char *unit = rest && *rest ? strchr(units, toupper((uint8_t)*rest)) : NULL;
    if (unit &&
        (!rest[1] || (unit != units && (!strcasecmp(rest + 1, "B") || !strcasecmp(rest + 1, "iB"))))) {
        value *= (double)(UINT64_C(1) << (10 * (unit - units)));
        if (value < 1e18) {
            *bytes = (uint64_t)value;
            return 0;
        }
    }
    return fail("\"%s\" is not a size: give a number and a unit, such as 512M or 2G", text);
}

int parse_duration(const char *text, uint64_t *milliseconds) {
    double value = 0;
    const char *rest = parse_decimal(text, &value);
    value *= !rest ? 1 : *rest == 'd' ? 86400 : *rest == 'h' ? 3600 : *rest == 'm' ? 60 : 1;
    if (!rest || (*rest && (rest[1] || !strchr("smhd", *rest))) || value > 1e9)
        return fail("\"%s\" is not a duration: give seconds, or a number with s, m, h or d", text);
    /* Rounded up, since zero means no limit. */
    *milliseconds = (uint64_t)(value * 1000 + 0.5);
    if (*milliseconds == 0 && value > 0)
        *milliseconds = 1;
    return 0;
}

ShortText format_size(uint64_t bytes) {
    ShortText out;
    size_t unit = 0;
    for (; unit < 4 && bytes && bytes % 1024 == 0; unit++)
        bytes /= 1024;
    snprintf(out.text, sizeof out.text, "%" PRIu64 "%c", bytes, "BKMGT"[unit]);
    return out;
}

ShortText format_seconds(uint64_t milliseconds) {
    ShortText out;
    snprintf(out.text, sizeof out.text, "%.15g", (double)milliseconds / 1000);
    return out;
}

ShortText format_time(uint64_t milliseconds) {
    ShortText out;
    struct tm parts;
    size_t length = strftime(out.text, sizeof out.text, "%FT%T",
                             gmtime_r(&(time_t){(time_t)(milliseconds / 1000)}, &parts));
    snprintf(out.text + length, sizeof out.text - length, ".%03uZ", (unsigned)(milliseconds % 1000));
    return out;
}

ShortText format_now(void) {
    return format_time(realtime_ms());
}

char *text_command(const Strings *arguments) {
    AUTO_BUFFER Buffer line = {0};
    for (size_t i = 0; i < arguments->count; i++) {
        const char *word = arguments->items[i],
                   *quote = !*word || strpbrk(word, " \t\n'\"\\$`|&;<>()*?[]#~!{}") ? "'" : "";
        buffer_printf(&line, "%s%s", i ? " " : "", quote);
        for (; *word; word++)
            buffer_append(&line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
        buffer_printf(&line, "%s", quote);
    }
    return string_copy(buffer_text(&line));
}
