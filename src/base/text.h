/* Text for people: escaping what is not trusted, and numbers with units. */
#pragma once

#include "base/buffer.h"

/* One line of valid UTF-8 that a terminal shows as it is: control characters, characters that reorder text
 * and stray bytes become \xNN or \n. */
char *text_printable(const char *text);
/* Valid UTF-8, for JSON: only stray bytes become \xNN. */
char *text_utf8(const char *text);
/* The words, quoted as for a shell. */
char *text_command(const Strings *arguments);
/* Writes 2 * length digits and a NUL. */
void text_hex(char *digits, const void *bytes, size_t length);
char *text_base64(const void *bytes, size_t length);
bool text_is_hex(const char *text, size_t length);
/* A name for an image or a sandbox: up to 63 letters, digits, '.', '_' and '-', led by a letter or digit. */
int check_name(const char *what, const char *name);
/* The number of single-character edits between two short texts. */
size_t text_distance(const char *a, const char *b);

int parse_count(const char *text, uint64_t *count);
/* "512M", "2G", "1.5GiB", "4 GB": every unit is a power of 1024. */
int parse_size(const char *text, uint64_t *bytes);
/* Seconds ("90", "0.5"), or a number with s, m or h. */
int parse_duration(const char *text, uint64_t *milliseconds);

typedef struct ShortText {
    char text[40];
} ShortText;
/* Exact, so that parse_size() reads it back. */
ShortText format_size(uint64_t bytes);
ShortText format_seconds(uint64_t milliseconds);
/* In RFC 3339, UTC. */
ShortText format_time(uint64_t milliseconds_since_1970);
ShortText format_now(void);
