#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "scan/code/engine.h"

/* Past these, an item's data counts as the whole container's. */
#define MAX_LIST_ITEMS 32
#define MAX_WEIGHT 256

const Value unknown_value;

const Value *value_of(Value value) {
    value.all = value.own;
    value.weight = value.count;
    for (unsigned i = 0; i < value.count; i++) {
        value.all = taints_union(value.all, value.items[i].value->all);
        value.weight += value.items[i].value->weight;
    }
    engine.fuel -= value.count / 4 + 1;
    return arena_copy(&engine.arena, &value, sizeof value);
}

const Value *value_word(const char *word) {
    return VALUE(VALUE_WORD, true, .text = word);
}

const Value *value_number(int64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    return VALUE(VALUE_NUMBER, true, .text = JOIN(text, "", ""));
}

const Value *value_named(const Value *value, const char *name) {
    Value *copy = arena_copy(&engine.arena, value, sizeof *value);
    copy->name = name;
    return copy;
}

const Value *value_tainted(const Taint *taints) {
    return taints ? VALUE(.own = taints) : &unknown_value;
}

const Value *value_with_taints(const Value *value, const Taint *more) {
    Value copy = *value;
    copy.own = taints_union(value->own, more);
    copy.exact = false;
    return more ? value_of(copy) : value;
}

static Item *copy_items(const Value *value, unsigned room) {
    Item *items = arena_take(&engine.arena, (value->count + room) * sizeof(Item));
    return value->items ? memcpy(items, value->items, value->count * sizeof(Item)) : items;
}

const Value *value_map(const Value *value, const Taint *(*change)(const Taint *taints, const void *context),
                       const void *context) {
    if (!value->all)
        return value;
    Value copy = *value;
    Item *items = copy_items(value, 0);
    for (unsigned i = 0; i < value->count; i++)
        items[i].value = value_map(items[i].value, change, context);
    copy.items = items;
    copy.own = change(value->own, context);
    return value_of(copy);
}

bool is_null(const Value *value) {
    return value->kind == VALUE_WORD && equal(value->text, "null");
}

static bool read_number(const char *text, int64_t *number) {
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return end > text && !*end && !errno;
}

bool is_number(const Value *value, int64_t *number) {
    return value->kind == VALUE_NUMBER && read_number(value->text, number);
}

int value_truth(const Value *value) {
    if (value->exact && value->text)
        return *value->text &&
               (value->kind == VALUE_TEXT ||
                (!equal(value->text, "0") && !equal(value->text, "false") && !is_null(value)));
    return value->truthy ? 1 : -1;
}

static int find_item(const Value *container, const char *key) {
    int64_t index;
    if (container->kind == VALUE_LIST && read_number(key, &index)) {
        index += index < 0 && container->exact ? container->count : 0;
        return index >= 0 && index < container->count ? (int)index : -1;
    }
    for (int i = 0; container->items && i < container->count; i++)
        if (container->items[i].key && equal(container->items[i].key, key))
            return i;
    return -1;
}

const Value *value_item(const Value *container, const char *key) {
    int index = find_item(container, key);
    return index < 0 ? NULL : container->items[index].value;
}

static const Value *flattened(const Value *value) {
    return !value->count ? value
                         : VALUE(value->kind, .name = value->name, .own = value->all,
                                 .function = value->function, .class = value->class);
}

const Value *value_with_item(const Value *container, const char *key, const Value *item) {
    int index = key ? find_item(container, key) : -1;
    int64_t number;
    bool is_list = container->kind == VALUE_LIST,
         has_place = key ? !is_list || !read_number(key, &number) : is_list && container->exact;
    Value copy = *container;
    if (index < 0 &&
        (!has_place || container->weight >= MAX_WEIGHT || (is_list && container->count >= MAX_LIST_ITEMS))) {
        copy.exact = false;
        copy.own = taints_union(copy.own, item->all);
        /* For a list that is joined later. */
        copy.text = is_list && !copy.text ? item->text : copy.text;
        return value_of(copy);
    }
    Item *items = copy_items(container, 1);
    index = index < 0 ? copy.count++ : index;
    items[index] = (Item){items[index].value ? items[index].key : key,
                          container->weight + item->weight < MAX_WEIGHT ? item : flattened(item)};
    copy.items = items;
    if (copy.kind <= VALUE_WORD)
        copy = (Value){VALUE_RECORD,    .count = copy.count, .name = copy.name,
                       .own = copy.own, .items = items,      .class = copy.class};
    return value_of(copy);
}

const Value *value_without_item(const Value *list, const Value *key) {
    int index = key->exact && key->text && (key->kind == VALUE_NUMBER || list->kind != VALUE_LIST)
                    ? find_item(list, key->text)
                    : -1;
    if (index < 0)
        return list->kind == VALUE_LIST ? flattened(list) : list;
    Value copy = *list;
    Item *items = copy_items(list, 0);
    memmove(items + index, items + index + 1, (size_t)(--copy.count - index) * sizeof(Item));
    copy.items = items;
    return value_of(copy);
}

const Value *value_element(const Value *container) {
    bool holds_rows = container->count && container->items[0].value->kind == VALUE_LIST;
    const Value *element = container->count &&
                                   (container->exact || container->kind != VALUE_LIST || holds_rows) &&
                                   !container->own
                               ? NULL
                               : VALUE(.name = container->name ? JOIN(container->name, "", "") : NULL,
                                       .text = container->kind == VALUE_LIST ? container->text : NULL,
                                       .own = taints_stepped(container->own, RELATION_MEMBER, "*"));
    for (unsigned i = 0; i < container->count; i++)
        element = value_merge(element, container->items[i].value);
    if (!element->exact || element->kind == VALUE_LIST)
        return element;
    /* More may be added by code that the engine does not see. */
    return value_merge(element, &unknown_value);
}

const Value *value_overlaid(const Value *record, const Value *other) {
    const Value *result = record;
    for (const Item *item = record->items; other->own && item && item < record->items + record->count; item++)
        if (item->key && !item->value->function)
            result = value_with_item(result, item->key,
                                     value_merge(item->value, value_tainted(taints_stepped(
                                                                  other->own, RELATION_MEMBER, item->key))));
    for (unsigned i = 0; i < other->count; i++)
        result = value_with_item(result, other->items[i].key, other->items[i].value);
    return value_with_taints(result, other->own);
}

static const char *more_telling(const char *first, const char *second) {
    if (!first || !second)
        return first ? first : second;
    return strlen(second) > strlen(first) ? second : first;
}

/* Lists keep the items that both have a place for. Records keep all. */
static void merge_items(Value *merged, const Value *first, const Value *second) {
    Item *items = copy_items(first, second->count);
    bool by_place = first->kind == VALUE_LIST || second->kind == VALUE_LIST;
    unsigned shared = first->kind == second->kind ? (unsigned)smaller(first->count, second->count) : 0;
    merged->items = items;
    merged->count = by_place ? (uint16_t)shared : first->count;
    for (unsigned i = 0; i < first->count; i++) {
        const Value *other = !by_place    ? value_item(second, items[i].key)
                             : i < shared ? second->items[i].value
                                          : NULL;
        if (by_place && !other)
            merged->own = taints_union(merged->own, items[i].value->all);
        else
            items[i].value = value_merge(
                items[i].value,
                other ? other : value_tainted(taints_stepped(second->own, RELATION_MEMBER, items[i].key)));
    }
    uint32_t weight = first->weight;
    for (unsigned i = by_place ? shared : 0; i < second->count; i++) {
        const Item *item = &second->items[i];
        if (!by_place && value_item(first, item->key))
            continue;
        if (by_place || (weight += item->value->weight + 1) > MAX_WEIGHT)
            merged->own = taints_union(merged->own, item->value->all);
        else
            items[merged->count++] =
                (Item){item->key,
                       value_merge(item->value,
                                   value_tainted(taints_stepped(first->own, RELATION_MEMBER, item->key)))};
    }
}

/* A value that cannot be true leaves what the other's being true proves. */
static const Fact *merge_facts(const Value *first, const Value *second, int truth) {
    const Fact *one = truth ? first->if_true : first->if_false,
               *other = truth ? second->if_true : second->if_false;
    return value_truth(first) == !truth    ? other
           : value_truth(second) == !truth ? one
                                           : facts_common(one, other);
}

const Value *value_merge(const Value *first, const Value *second) {
    if (!first || !second || first == second)
        return first ? first : second;
    if (is_null(first) && !is_null(second))
        return value_merge(second, first);
    bool same_kind = first->kind == second->kind;
    Value merged = {.kind = same_kind || is_null(second) ? first->kind : VALUE_UNKNOWN,
                    .truthy = value_truth(first) == 1 && value_truth(second) == 1,
                    .name =
                        first->name && (!second->name || *first->name != '?') ? first->name : second->name,
                    .path = first->path ? first->path : second->path,
                    .literal = first->literal.node ? first->literal : second->literal,
                    .own = taints_union(first->own, second->own),
                    .function = first->function ? first->function : second->function,
                    .class = first->class ? first->class : second->class,
                    .if_true = merge_facts(first, second, 1),
                    .if_false = merge_facts(first, second, 0)};
    merged.exact =
        first->exact && second->exact && same_kind &&
        (first->kind == VALUE_LIST ? first->count == second->count : equal(first->text, second->text));
    bool is_scalar = merged.kind == VALUE_NUMBER || merged.kind == VALUE_WORD;
    merged.kind = is_scalar && !merged.exact ? VALUE_UNKNOWN : merged.kind;
    merged.text =
        merged.exact
            ? first->text
            : more_telling(first->kind == VALUE_WORD || first->kind == VALUE_NUMBER ? NULL : first->text,
                           second->kind == VALUE_WORD || second->kind == VALUE_NUMBER ? NULL : second->text);
    if (is_null(second)) {
        merged.items = first->items;
        merged.count = first->count;
        merged.exact |= first->kind == VALUE_LIST && first->exact;
    } else if (first->count || second->count) {
        merge_items(&merged, first, second);
    }
    return value_of(merged);
}
