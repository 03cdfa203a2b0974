#include "scan/arena.h"

#define FIRST_CHUNK (16 * KIB)
#define LARGEST_CHUNK MIB

typedef struct Chunk {
    struct Chunk *next;
    char bytes[];
} Chunk;

typedef struct Slot {
    const char *name;
    void *value;
    uint32_t hash;
} Slot;

void arena_free(Arena *arena) {
    for (Chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (Arena){0};
}

static void *take(Arena *arena, size_t size) {
    size = (size + 7) & ~(size_t)7;
    if (size > arena->left || !arena->chunks) {
        arena->left = size + smaller(FIRST_CHUNK + arena->total / 4, LARGEST_CHUNK);
        Chunk *chunk = reallocate(NULL, 1, sizeof *chunk + arena->left);
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->next = chunk->bytes;
        arena->total += arena->left;
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void *arena_take(Arena *arena, size_t size) {
    return memset(take(arena, size), 0, size);
}

void *arena_copy(Arena *arena, const void *bytes, size_t size) {
    return size ? memcpy(take(arena, size), bytes, size) : take(arena, 0);
}

char *arena_text(Arena *arena, const char *text, size_t length) {
    char *copy = memcpy(take(arena, length + 1), text, length);
    copy[length] = 0;
    return copy;
}

char *arena_join(Arena *arena, const char *first, const char *second, const char *third) {
    size_t lengths[] = {strlen(first), strlen(second), strlen(third) + 1};
    char *whole = take(arena, lengths[0] + lengths[1] + lengths[2]);
    memcpy(mempcpy(mempcpy(whole, first, lengths[0]), second, lengths[1]), third, lengths[2]);
    return whole;
}

/* FNV-1a, started from an address that differs with each run, so that no file can be made to collide. */
static uint32_t hash_of(const char *name) {
    uint64_t hash = (uintptr_t)hash_of;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * UINT64_C(0x100000001b3);
    return (uint32_t)((hash ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static Slot *find_slot(const Table *table, const char *name, uint32_t hash) {
    for (uint32_t i = hash;; i++) {
        Slot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->name || (slot->hash == hash && equal(slot->name, name)))
            return slot;
    }
}

void *table_get(const Table *table, const char *name) {
    return table->count ? find_slot(table, name, hash_of(name))->value : NULL;
}

void **table_slot(Arena *arena, Table *table, const char *name) {
    if (table->count >= table->capacity / 4 * 3) {
        Table larger = {NULL, table->count, table->capacity ? table->capacity * 2 : 8};
        larger.slots = arena_take(arena, larger.capacity * sizeof(Slot));
        for (uint32_t i = 0; i < table->capacity; i++)
            if (table->slots[i].name)
                *find_slot(&larger, table->slots[i].name, table->slots[i].hash) = table->slots[i];
        *table = larger;
    }
    uint32_t hash = hash_of(name);
    Slot *slot = find_slot(table, name, hash);
    if (!slot->name) {
        *slot = (Slot){name, NULL, hash};
        table->count++;
    }
    return &slot->value;
}

void list_add(Arena *arena, List *list, const void *item) {
    if (list->count == list->room) {
        list->room = list->room ? 2 * list->room : 2;
        void **larger = take(arena, list->room * sizeof(void *));
        list->items = list->count ? memcpy(larger, list->items, list->count * sizeof(void *)) : larger;
    }
    list->items[list->count++] = (void *)item;
}

void table_add(Arena *arena, Table *table, const char *name, const void *item) {
    void **slot = table_slot(arena, table, name);
    if (!*slot)
        *slot = arena_take(arena, sizeof(List));
    list_add(arena, *slot, item);
}

const List *table_list(const Table *table, const char *name) {
    static const List none;
    const List *list = table_get(table, name);
    return list ? list : &none;
}
