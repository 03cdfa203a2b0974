#include "base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

static void *required(void *memory) {
    if (!memory) {
        fputs("cordon: out of memory\n", stderr);
        _exit(EXIT_CORDON_FAILED);
    }
    return memory;
}

void free_pointer(void *pointer_to_pointer) {
    free(*(void **)pointer_to_pointer);
}

void close_fd(int *fd) {
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

void *allocate(size_t size) {
    return required(calloc(1, size ? size : 1));
}

void *reallocate(void *memory, size_t count, size_t size) {
    return required(reallocarray(memory, count ? count : 1, size));
}

void *grow_array(void *items, size_t count, size_t size) {
    /* The capacity is implied: it doubles whenever the count reaches a power of two. One slot is spare. */
    if (items && (count & (count - 1)) != 0)
        return items;
    return reallocate(items, count ? 2 * count + 1 : 2, size);
}

char *string_copy(const char *text) {
    return required(strdup(text));
}

char *string_from(const void *bytes, size_t length) {
    char *text = allocate(length + 1);
    if (length)
        memcpy(text, bytes, length);
    return text;
}

char *string_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return required(length < 0 ? NULL : text);
}

void string_set(char **slot, const char *text) {
    char *copy = text ? string_copy(text) : NULL;
    free(*slot);
    *slot = copy;
}

bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && equal(text + length - suffix_length, suffix);
}

void strings_add_owned(Strings *list, char *text) {
    list->items = grow_array(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strings_add(Strings *list, const char *text) {
    strings_add_owned(list, string_copy(text));
}

void strings_add_all(Strings *list, const char *const *texts) {
    for (; texts && *texts; texts++)
        strings_add(list, *texts);
}

bool strings_contain(const Strings *list, const char *text) {
    for (size_t i = 0; i < list->count; i++)
        if (equal(list->items[i], text))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(Strings *list) {
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_strings);
}

size_t strings_lower_bound(const Strings *list, const char *text) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(list->items[middle], text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool strings_sorted_contain(const Strings *list, const char *text) {
    size_t index = strings_lower_bound(list, text);
    return index < list->count && equal(list->items[index], text);
}

bool strings_sorted_have_prefix(const Strings *list, const char *prefix) {
    size_t index = strings_lower_bound(list, prefix);
    return index < list->count && starts_with(list->items[index], prefix);
}

void strings_free(Strings *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (Strings){0};
}
