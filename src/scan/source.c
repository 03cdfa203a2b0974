#include "scan/source.h"

void source_free(Source *source) {
    buffer_free(&source->text);
    free(TAKE(source->lines));
    free(TAKE(source->characters));
}

static void put_character(Buffer *text, uint32_t code) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    put_u8(text, (uint8_t)(leads[more] | code >> 6 * more));
    while (more--)
        put_u8(text, 0x80 | (code >> 6 * more & 0x3f));
}

/* Of the character at `bytes`, which a NUL ends; 0 if that is not UTF-8. */
static size_t character_length(const uint8_t *bytes) {
    size_t length = *bytes < 0xc2 ? 0 : *bytes < 0xe0 ? 2 : *bytes < 0xf0 ? 3 : *bytes < 0xf5 ? 4 : 0;
    for (size_t i = 1; i < length; i++)
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    bool too_low = (*bytes == 0xe0 && bytes[1] < 0xa0) || (*bytes == 0xf0 && bytes[1] < 0x90);
    bool too_high = (*bytes == 0xed && bytes[1] > 0x9f) || (*bytes == 0xf4 && bytes[1] > 0x8f);
    return too_low || too_high ? 0 : length;
}

/* Where in each pair the high byte is, if it is UTF-16; else -1. With no BOM, every one of them must be zero,
 * or code could hide in them. */
static int utf16_order(const uint8_t *bytes, size_t length) {
    if (length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return bytes[0] == 0xff;
    int high = length < 2 || length % 2 ? -1 : bytes[0] != 0;
    for (size_t i = 0; high >= 0 && i < length; i += 2)
        high = bytes[i + (size_t)high] == 0 && bytes[i + !high] != 0 ? high : -1;
    return high;
}

static void decode_utf16(const Buffer *bytes, int high, Buffer *text) {
    uint32_t lead = 0;
    for (const uint8_t *pair = bytes->data; pair + 2 <= bytes->data + bytes->length; pair += 2) {
        uint32_t unit = (uint32_t)pair[high] << 8 | pair[!high];
        if (unit >> 10 == 0x37 && lead)
            put_character(text, 0x10000 + ((lead & 0x3ff) << 10 | (unit & 0x3ff)));
        else if (unit >> 11 != 0x1b)
            put_character(text, unit);
        lead = unit >> 10 == 0x36 ? unit : 0;
    }
}

/* One stray NUL must not take a text out of the scan. */
static bool looks_binary(const uint8_t *bytes, size_t length) {
    size_t odd = 0;
    for (size_t i = 0; i < length; i++)
        odd += bytes[i] < '\t' || (bytes[i] > '\r' && bytes[i] < 0x1b);
    return odd > 2 && odd * 50 > length && memchr(bytes, 0, length);
}

static void start_line(Source *source) {
    source->lines = grow_array(source->lines, source->line_count, sizeof(uint32_t));
    source->lines[source->line_count++] = (uint32_t)source->text.length;
}

static uint32_t count_characters(const uint8_t *bytes, size_t length) {
    uint32_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += (bytes[i] & 0xc0) != 0x80;
    return count;
}

void source_decode(Source *source, const char *path, const Buffer *bytes) {
    AUTO_BUFFER Buffer converted = {0};
    int high = utf16_order(bytes->data, bytes->length);
    if (high >= 0) {
        decode_utf16(bytes, high, &converted);
        bytes = &converted;
    }
    const uint8_t *next = (const uint8_t *)buffer_text(bytes), *end = next + bytes->length;
    *source = (Source){.path = path, .binary = looks_binary(next, bytes->length)};
    next += starts_with((const char *)next, "\xef\xbb\xbf") ? 3 : 0;
    start_line(source);
    while (next < end) {
        const uint8_t *start = next;
        for (size_t length;
             (length = *next >= 0x80 ? character_length(next) : *next && *next != '\n' && *next != '\r');)
            next += length;
        buffer_append(&source->text, start, (size_t)(next - start));
        if (next == end)
            break;
        next += next[0] == '\r' && next[1] == '\n';
        /* Of the covered languages, only Go lets a comment go on past a lone CR. */
        bool ends_line = *next == '\n' || (*next == '\r' && !ends_with(path, ".go"));
        put_character(&source->text, ends_line ? '\n' : *next >= 0x80 ? *next : ' ');
        if (ends_line)
            start_line(source);
        next++;
    }
    source->characters = allocate((source->text.length / SOURCE_STRIDE + 1) * sizeof(uint32_t));
    for (size_t i = 0; i < source->text.length / SOURCE_STRIDE; i++)
        source->characters[i + 1] =
            source->characters[i] + count_characters(source->text.data + i * SOURCE_STRIDE, SOURCE_STRIDE);
}

static uint32_t characters_before(const Source *source, size_t offset) {
    size_t rest = offset % SOURCE_STRIDE;
    return source->characters[offset / SOURCE_STRIDE] +
           count_characters((const uint8_t *)buffer_text(&source->text) + offset - rest, rest);
}

Position source_position(const Source *source, size_t offset) {
    uint32_t low = 0, high = source->line_count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        *(source->lines[middle] <= offset ? &low : &high) = middle;
    }
    return (Position){low + 1, 1 + characters_before(source, smaller(offset, source->text.length)) -
                                   characters_before(source, source->lines[low])};
}

Reader source_line(const Source *source, uint32_t line) {
    const uint8_t *text = (const uint8_t *)buffer_text(&source->text);
    if (line < 1 || line > source->line_count)
        return (Reader){.next = text};
    size_t end = line < source->line_count ? source->lines[line] - 1 : source->text.length;
    return (Reader){.next = text + source->lines[line - 1], .left = end - source->lines[line - 1]};
}
