#include "egress/head.h"

#include <ctype.h>
#include <strings.h>

#include "base/error.h"

void head_free(Head *head) {
    free(head->method);
    free(head->target);
    strings_free(&head->names);
    strings_free(&head->values);
    *head = (Head){0};
}

int head_accept(Head *head, const char *name, size_t name_length, const char *value, size_t value_length) {
    if ((head->size += name_length + value_length) > HEAD_MAX_SIZE || head->names.count >= HEAD_MAX_FIELDS)
        return fail("its headers are over the limit of %d KiB or %d fields", (int)(HEAD_MAX_SIZE / KIB),
                    HEAD_MAX_FIELDS);
    bool valid = name_length > 0;
    for (size_t i = 0; i < name_length; i++)
        valid = valid && (isalnum((uint8_t)name[i]) || (name[i] && strchr("!#$%&'*+-.^_`|~", name[i])));
    for (size_t i = 0; i < value_length; i++)
        valid = valid && (value[i] == '\t' || !iscntrl((uint8_t)value[i]));
    if (!valid)
        return fail("a header holds a character that is not allowed there");
    while (value_length > 0 && isblank((uint8_t)value[value_length - 1]))
        value_length--;
    strings_add_owned(&head->names, string_from(name, name_length));
    strings_add_owned(&head->values, string_from(value, value_length));
    return 0;
}

void head_add(Head *head, const char *name, const char *value) {
    strings_add(&head->names, name);
    strings_add(&head->values, value);
}

bool header_name_is(const char *name, const char *wanted) {
    for (; *name && *wanted != '*'; name++, wanted++)
        if (tolower((uint8_t)*name) != tolower((uint8_t)*wanted) && !(*name == '_' && *wanted == '-'))
            return false;
    return !*wanted || *wanted == '*';
}

const char *head_get(const Head *head, const char *name) {
    for (size_t i = 0; i < head->names.count; i++)
        if (strcasecmp(head->names.items[i], name) == 0)
            return head->values.items[i];
    return "";
}

size_t head_count(const Head *head, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < head->names.count; i++)
        count += header_name_is(head->names.items[i], name);
    return count;
}

void head_remove(Head *head, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < head->names.count; i++) {
        AUTO_FREE char *field = TAKE(head->names.items[i]);
        AUTO_FREE char *value = TAKE(head->values.items[i]);
        if (header_name_is(field, name))
            continue;
        head->names.items[kept] = TAKE(field);
        head->values.items[kept++] = TAKE(value);
    }
    head->names.count = head->values.count = kept;
}
