#include "base/json.h"

#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

json_t *json_text(const char *text) {
    if (!text)
        return json_null();
    AUTO_FREE char *valid = text_utf8(text);
    return json_string(valid);
}

json_t *json_path(const char *path) {
    AUTO_BUFFER Buffer text = {0};
    for (; *path; path++)
        buffer_append(&text, *path == '\\' ? "\\x5c" : path, *path == '\\' ? strlen("\\x5c") : 1);
    return json_text(buffer_text(&text));
}

char *json_get_path(const json_t *object, const char *key) {
    char *path = string_copy(json_get_text(object, key)), *end = path;
    for (const char *next = path; *next; next++) {
        bool escaped = starts_with(next, "\\x") && strspn(next + 2, "0123456789abcdef") >= 2;
        *end++ = (char)(escaped ? strtol((char[]){next[2], next[3], 0}, NULL, 16) : *next);
        next += escaped ? strlen("x5c") : 0;
    }
    *end = 0;
    return path;
}

json_t *json_texts(const Strings *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_text(list->items[i]));
    return array;
}

void json_get_texts(const json_t *array, Strings *list) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strings_add(list, json_string_value(json_array_get(array, i)));
}

const char *json_get_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_int_t json_get_number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

void json_insert_sorted(json_t *list, const char *key, json_t *object) {
    size_t place = json_array_size(list);
    while (place > 0 &&
           strcmp(json_get_text(json_array_get(list, place - 1), key), json_get_text(object, key)) > 0)
        place--;
    json_array_insert_new(list, place, object);
}

void json_render(const json_t *value, bool indent, Buffer *into) {
    AUTO_FREE char *text = json_dumps(value, JSON_ENSURE_ASCII | (indent ? JSON_INDENT(2) : JSON_COMPACT));
    if (!text)
        abort();
    buffer_printf(into, "%s\n", text);
}

int json_save(int folder, const char *name, const json_t *value, unsigned mode) {
    AUTO_BUFFER Buffer text = {0};
    json_render(value, true, &text);
    return replace_file(folder, name, text.data, text.length, mode);
}

json_t *json_parse_versioned(const Buffer *text, const char *what, int version) {
    json_error_t error;
    AUTO_JSON json_t *document = json_loadb(buffer_text(text), text->length, JSON_REJECT_DUPLICATES, &error);
    json_int_t found = json_integer_value(json_object_get(document, "version"));
    if (!document)
        fail("%s is damaged: %s", what, error.text);
    else if (found < 1)
        fail("%s is damaged: it has no version", what);
    else if (found > version)
        fail_because(CAUSE_NEWER_FORMAT, "%s has format version %lld, which needs a newer Cordon", what,
                     found);
    else
        return TAKE(document);
    return NULL;
}

json_t *json_read_versioned(int folder, const char *name, int version) {
    AUTO_BUFFER Buffer text = {0};
    return read_file(folder, name, &text, MIB) < 0 ? NULL : json_parse_versioned(&text, name, version);
}

int json_to_file(const char *label, const json_t *value) {
    AUTO_BUFFER Buffer text = {0};
    json_render(value, false, &text);
    return make_filled_file(label, &text);
}

json_t *json_from_file(int fd, const char *what) {
    AUTO_BUFFER Buffer text = {0};
    json_t *value = lseek(fd, 0, SEEK_SET) == 0 && read_to_end(fd, &text, GIB) == 0
                        ? json_loadb(buffer_text(&text), text.length, 0, NULL)
                        : NULL;
    if (!value)
        fail("%s cannot be read", what);
    return value;
}

void put_json(Buffer *buffer, const json_t *value) {
    AUTO_FREE char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    put_string(buffer, text);
}

json_t *get_json(Reader *reader) {
    return json_loads(get_string(reader), 0, NULL);
}
