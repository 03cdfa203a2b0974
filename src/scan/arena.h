/* Memory for many small things that end together, and a table of names that lives in it. */
#pragma once

#include "base/memory.h"

typedef struct Arena {
    struct Chunk *chunks;
    char *next;
    size_t left, total;
} Arena;

#define AUTO_ARENA CLEANUP(arena_free)
void arena_free(Arena *arena);
/* Zero-filled. */
void *arena_take(Arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *bytes, size_t size) __attribute__((returns_nonnull));
char *arena_text(Arena *arena, const char *text, size_t length) __attribute__((returns_nonnull));
/* The three, one after the other. */
char *arena_join(Arena *arena, const char *first, const char *second, const char *third)
    __attribute__((returns_nonnull));
/* A copy of a struct, given by its fields. */
#define ARENA_NEW(arena, Type, ...) ((Type *)arena_copy(arena, &(Type){__VA_ARGS__}, sizeof(Type)))

typedef struct Table {
    struct Slot *slots;
    uint32_t count, capacity;
} Table;

void *table_get(const Table *table, const char *name);
/* Where the name's value is kept; NULL is there at first. It moves with the next call. The name is borrowed.
 */
void **table_slot(Arena *arena, Table *table, const char *name) __attribute__((returns_nonnull));

/* Items in the order of their adding. */
typedef struct List {
    void **items;
    uint32_t count, room;
} List;

void list_add(Arena *arena, List *list, const void *item);
/* Adds to the list that `table` keeps under `name`. */
void table_add(Arena *arena, Table *table, const char *name, const void *item);
/* An empty one if there is none. */
const List *table_list(const Table *table, const char *name) __attribute__((returns_nonnull));

typedef struct Cursor {
    const List *list;
    uint32_t next;
} Cursor;

static inline void *cursor_next(Cursor *cursor) {
    return cursor->next < cursor->list->count ? cursor->list->items[cursor->next++] : NULL;
}

/* Also visits the items that are added meanwhile. None may be NULL. */
// NOLINTBEGIN(bugprone-macro-parentheses): a declaration cannot have them
#define FOR_EACH(Type, item, list)                                                                           \
    for (Type * item, *item##_cursor = (void *)&(Cursor){list};                                              \
         (item = cursor_next((Cursor *)item##_cursor));)
// NOLINTEND(bugprone-macro-parentheses)
