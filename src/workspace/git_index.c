#include "workspace/git_index.h"

#include <byteswap.h>
#include <limits.h>

#include "base/error.h"
#include "base/text.h"

#define STAT_DATA_SIZE 40
#define FLAG_EXTENDED 0x4000

static size_t get_offset_number(Reader *reader) {
    uint8_t byte = get_u8(reader);
    size_t value = byte & 0x7f;
    while (byte & 0x80 && value < PATH_MAX) {
        byte = get_u8(reader);
        value = (value + 1) << 7 | (byte & 0x7f);
    }
    return value;
}

static void get_entry_path(Reader *reader, uint32_t version, size_t id_size, Buffer *path) {
    size_t before = reader->left;
    get_bytes(reader, STAT_DATA_SIZE + id_size);
    if (bswap_16(get_u16(reader)) & FLAG_EXTENDED)
        get_u16(reader);
    /* Version 4 says how much to cut from the path before, and pads nothing. */
    size_t cut = version == 4 ? get_offset_number(reader) : path->length;
    size_t length = strnlen((const char *)reader->next, reader->left);
    const uint8_t *name = get_bytes(reader, length + 1);
    if (!name || cut > path->length || path->length - cut + length >= PATH_MAX) {
        reader->failed = true;
        return;
    }
    buffer_truncate(path, path->length - cut);
    buffer_append(path, name, length);
    if (version < 4)
        get_bytes(reader, (reader->left - before) % 8);
}

int git_index_paths(const Buffer *index, size_t id_size, Strings *paths, char **shared) {
    AUTO_BUFFER Buffer path = {0};
    Reader reader = reader_of(index);
    const uint8_t *magic = get_bytes(&reader, 4);
    uint32_t version = bswap_32(get_u32(&reader));
    if (!magic || memcmp(magic, "DIRC", 4) != 0 || version < 2 || version > 4)
        return fail("its git index is damaged, or of an unknown version");
    for (uint32_t left = bswap_32(get_u32(&reader)); left > 0 && !reader.failed; left--) {
        get_entry_path(&reader, version, id_size, &path);
        if (path.length)
            strings_add(paths, buffer_text(&path));
    }
    while (!reader.failed && reader.left > id_size) {
        const uint8_t *name = get_bytes(&reader, 4);
        size_t size = bswap_32(get_u32(&reader));
        const uint8_t *content = get_bytes(&reader, size);
        char digits[2 * 32 + 1];
        if (content && memcmp(name, "link", 4) == 0 && size >= id_size) {
            text_hex(digits, content, id_size);
            free(*shared);
            *shared = string_format("sharedindex.%s", digits);
        }
    }
    return reader.failed ? fail("its git index is damaged") : 0;
}
