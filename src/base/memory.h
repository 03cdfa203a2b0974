/* Allocation and scope-bound cleanup. Input is capped before it is stored, so running out of memory is fatal.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_fd)
#define AUTO_STRINGS CLEANUP(strings_free)

/* Moves a pointer out of a variable that would otherwise clean it up. */
#define TAKE(pointer)                                                                                        \
    ({                                                                                                       \
        __typeof__(pointer) taken_ = (pointer);                                                              \
        (pointer) = NULL;                                                                                    \
        taken_;                                                                                              \
    })

void free_pointer(void *pointer_to_pointer);
/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void close_fd(int *fd);
int take_fd(int *fd);

/* Zero-filled. */
void *allocate(size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* Makes room for one more item in an array that holds `count` and has only ever been grown this way. */
void *grow_array(void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *string_copy(const char *text) __attribute__((returns_nonnull));
char *string_from(const void *bytes, size_t length) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
/* Replaces *slot with a copy of `text`, which may be NULL. */
void string_set(char **slot, const char *text);

static inline bool equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix);

static inline uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* A list of owned strings. Once it has an item, `items` ends with NULL, as execve() wants. */
typedef struct Strings {
    char **items;
    size_t count;
} Strings;

void strings_add(Strings *list, const char *text);
void strings_add_owned(Strings *list, char *text);
/* Adds every string up to the NULL. */
void strings_add_all(Strings *list, const char *const *texts);
#define STRINGS_ADD(list, ...) strings_add_all(list, (const char *const[]){__VA_ARGS__, NULL})
bool strings_contain(const Strings *list, const char *text);
void strings_sort(Strings *list);
/* In a sorted list: the index of the first item that is not less than `text`. */
size_t strings_lower_bound(const Strings *list, const char *text);
bool strings_sorted_contain(const Strings *list, const char *text);
bool strings_sorted_have_prefix(const Strings *list, const char *prefix);
void strings_free(Strings *list);
