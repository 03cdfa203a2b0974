/* Assignments, and changes to an object, which are written back to the variable that holds it. */
#include "scan/code/engine.h"

/* Go's Point{1, 2}. */
static const Value *by_field(const Value *list, const Class *class) {
    const Value *record = VALUE(VALUE_RECORD, .own = list->own);
    unsigned index = 0;
    FOR_NODES (field, node_child(class->node, 1)->child) {
        bool many = field->child->kind == NODE_LIST;
        for (const Node *name = many ? field->child->child : field->child; name && index < list->count;
             name = many ? name->next : NULL)
            record = value_with_item(record, name->text, list->items[index++].value);
    }
    return !index ? list : index == list->count ? record : VALUE(VALUE_RECORD, .own = list->all);
}

const Value *value_typed(const Value *value, const Value *type) {
    if (!type->name)
        return value;
    if (type->kind == VALUE_CLASS && type->class->node->flags & FLAG_ENUM)
        value = value_cleaned(value, ALL_RULES);
    if (type->kind == VALUE_CLASS && value->kind == VALUE_LIST && language() == LANGUAGE_GO)
        value = by_field(value, type->class);
    Matches sanitisers = match(ROLE_SANITISER, JOIN("type.", type->name, ""), NULL);
    for (const Pattern *pattern; value->all && (pattern = matches_next(&sanitisers));)
        value = value_cleaned(value, pattern->entry->rules);
    Value typed = *value_with_taints(value, closed_files(type->all));
    bool says_nothing = equal(type->name, "Object") || equal(type->name, "var") || equal(type->name, "any") ||
                        equal(type->name, "error");
    /* "new ObjectMapper().enableDefaultTyping()" says more than its type does. */
    if (!says_nothing && !(value->name && starts_with(value->name, type->name)))
        typed.name = type->name;
    typed.class = value->class || type->kind != VALUE_CLASS ? value->class : type->class;
    return arena_copy(&engine.arena, &typed, sizeof typed);
}

static const Node *this_node(const Node *at) {
    return NEW(Node, NODE_NAME, 0, at->start, at->end, "this");
}

static void publish_field(Cell *field, const Value *value) {
    FOR_TAINTS (taint, value->all)
        field->holds_parameter |= taint->origin->function && taint->origin->parameter && !taint->clean;
    cell_publish(field, value);
}

static void store_member(const Node *object_node, const char *key, const Value *value, const Node *at,
                         bool is_setting) {
    const Value *object = evaluate(object_node);
    Cell *cell = !key                           ? NULL
                 : object->kind == VALUE_MODULE ? module_cell(object, key)
                 : object->class                ? class_cell(object->class, key)
                                                : NULL;
    cell = cell && cell->is_closed ? NULL : cell;
    if (key && is_setting)
        check_setting(object, key, value, at);
    if (object->function && equal(key ? key : "", "prototype"))
        define_prototype(object->function, value);
    if (cell && (object->kind == VALUE_MODULE || object->kind == VALUE_CLASS ||
                 (language() == LANGUAGE_JAVA && !cell->is_field))) {
        cell_write(cell, value);
        return;
    }
    const Taint *taint = object->own;
    if (key && object->class && taint && taint->origin->function && taint->origin->parameter == 0 &&
        !taint->origin->parent)
        publish_field(cell ? cell : cell_declare(&object->class->members, key), value);
    if (!key && object->kind == VALUE_LIST)
        mutate(object_node, value_with_taints(value_without_item(object, &unknown_value), value->all));
    else if (object->kind != VALUE_MODULE)
        mutate(object_node,
               value_with_item(object, key, cell && cell->type ? value_typed(value, cell->type) : value));
}

static void store_part(const Node *target, const Value *value, bool is_setting) {
    const Value *key =
        target->kind == NODE_INDEX ? evaluate(node_child(target, 1)) : value_text(target->text);
    store_member(target->child, key->exact ? key->text : NULL, value, target, is_setting);
}

static bool is_path(const Node *node) {
    return node->kind == NODE_NAME ||
           ((node->kind == NODE_MEMBER || node->kind == NODE_INDEX) && is_path(node->child));
}

static void mutate_cell(Cell *cell, const Value *value) {
    Function *function = engine.frame->function;
    if (cell->parameter && cell->owner == engine.frame && cell->parameter <= function->parameter_count)
        function->changed[cell->parameter - 1] = value_merge(function->changed[cell->parameter - 1], value);
    cell_write(cell, value);
}

/* What map.get(key) gives is still in the map. */
static const Node *as_place(const Node *node) {
    if (!node || node->kind != NODE_CALL || node->child->kind != NODE_MEMBER || !is_path(node->child))
        return node;
    const Node *key = node->child->next;
    if (!key || key->kind > NODE_NAME ||
        !(equal(node->child->text, "get") || equal(node->child->text, "computeIfAbsent")))
        return node;
    Node *container = arena_copy(&engine.arena, node->child->child, sizeof *container);
    container->next = (Node *)key;
    ValueKind kind = evaluate(container)->kind;
    return kind == VALUE_LIST || kind == VALUE_RECORD
               ? NEW(Node, NODE_INDEX, 0, node->start, node->end, "", container)
               : node;
}

void mutate(const Node *node, const Value *value) {
    /* A builder's methods return the builder. */
    while (node && node->kind == NODE_CALL && node->child->kind == NODE_MEMBER && value->kind == VALUE_TEXT &&
           starts_with(node->child->text, "append"))
        node = node->child->child;
    node = as_place(node);
    if (!node || !is_path(node))
        return;
    /* Decoding into a struct overwrites the defaults that it held. */
    if (node->flags & FLAG_ADDRESS && value->kind == VALUE_RECORD && taints_are_foreign(value->own))
        value = VALUE(VALUE_RECORD, .name = value->name, .own = value->all, .class = value->class);
    if (node->kind != NODE_NAME) {
        store_part(node, value, false);
        return;
    }
    Cell *cell = cell_find(node->text);
    if (cell && cell->is_field && cell_find("this")) {
        store_member(this_node(node), node->text, value, node, false);
    } else if (cell && !cell->is_closed) {
        if (cell->twin && cell->twin->owner == cell->owner && cell->twin->value == cell->value)
            mutate_cell(cell->twin, value);
        if (cell->wrapped && cell->wrapped->value)
            mutate_cell(cell->wrapped, value_with_taints(cell_read(cell->wrapped), value->all));
        mutate_cell(cell, value);
    }
}

static Environment *function_environment(void) {
    Environment *environment = engine.environment;
    while (environment->is_block)
        environment = environment->parent;
    return environment;
}

static void assign_name(const Node *target, const Value *value, unsigned flags, const Value *type) {
    bool declares = flags & (FLAG_DECLARES | FLAG_HOISTED);
    Cell *cell = declares ? NULL : cell_find(target->text);
    if (cell && cell->is_field && cell_find("this")) {
        store_member(this_node(target), target->text, value, target, true);
        return;
    }
    if (cell && cell->is_closed)
        return;
    if (!cell)
        cell = cell_declare(flags & FLAG_HOISTED ? function_environment()
                            : declares           ? engine.environment
                                                 : &engine.frame->unit->top,
                            target->text);
    if (declares && engine.environment->class && language() == LANGUAGE_JAVA) {
        /* A field is a member of "this", so it cannot be that too. */
        cell->is_field = !(flags & FLAG_STATIC) && !equal(target->text, "this") &&
                         value->kind != VALUE_FUNCTION && value->kind != VALUE_CLASS;
        if (value->kind == VALUE_FUNCTION && cell->value)
            value->function->overload = cell->value->function;
    }
    if (value->function && !*value->function->name)
        value->function->name = target->text;
    cell->type = type && type->name && (language() >= LANGUAGE_JAVA || !value->name) ? type : cell->type;
    cell->parameter = 0;
    cell_write(cell, value_traced(value, site_of(target), "is assigned to ", target->text));
}

static void assign_items(const Node *list, const Value *value, unsigned flags, const Value *type) {
    int64_t index = 0;
    FOR_NODES (target, list->child) {
        const Value *item =
            value->kind == VALUE_LIST && index >= 0 ? value_item(value, value_number(index)->text) : NULL;
        /* In Go, the first result is the value, and the second says whether there is one. */
        if (!item && language() == LANGUAGE_GO)
            item = index == 0                   ? value
                   : equal(target->text, "err") ? VALUE(.if_false = value->if_true)
                                                : VALUE(.own = value->all, .if_true = value->if_true);
        index = target->kind == NODE_SPREAD ? INT32_MIN : index + 1;
        assign(target, item && index >= 0 ? item : value_element(value), flags, type);
    }
}

void assign(const Node *target, const Value *value, unsigned flags, const Value *type) {
    if (target->kind == NODE_NAME) {
        assign_name(target, value, flags, type);
    } else if (target->kind == NODE_MEMBER || target->kind == NODE_INDEX) {
        if (value->function && !*value->function->name)
            value->function->name = target->text;
        store_part(target, value, true);
    } else if (target->kind == NODE_ELEMENT) {
        mutate(target->child, value);
    } else if (target->kind == NODE_LIST) {
        assign_items(target, value, flags, type);
    } else if (target->kind == NODE_SPREAD || target->kind == NODE_DEFAULT) {
        assign(target->child,
               target->kind == NODE_DEFAULT ? value_merge(value, evaluate(node_child(target, 1))) : value,
               flags, NULL);
    } else if (target->kind == NODE_RECORD) {
        FOR_NODES (pair, target->child->next)
            if (pair->kind == NODE_PAIR)
                assign(node_child(pair, 1), index_into(value, evaluate(pair->child), pair), flags, NULL);
            else
                assign(pair, value, flags, NULL);
    }
}

static void borrow_names(const Node *node) {
    FOR_NODES (name, node->child) {
        Cell *cell = cell_find(name->text);
        *table_slot(&engine.arena, &engine.environment->cells, name->text) =
            cell ? cell : cell_declare(&engine.frame->unit->top, name->text);
    }
}

/* In new PrintWriter(new BufferedWriter(text)), the variable at the core. */
static Cell *wrapped_stream(const Node *source) {
    const Node *core = source;
    while (core->kind == NODE_CALL &&
           (ends_with(core->child->text, "Writer") || ends_with(core->child->text, "OutputStream") ||
            equal(core->child->text, "PrintStream")))
        core = node_child(core, 1);
    Cell *cell = core != source && core->kind == NODE_NAME ? cell_find(core->text) : NULL;
    return cell && cell->wrapped ? cell->wrapped : cell;
}

const Value *run_assignment(const Node *node) {
    if (node->kind == NODE_OUTER)
        return borrow_names(node), &unknown_value;
    const Node *target = node->child, *source = node_child(node, 1), *type = node_child(node, 2);
    const Value *value = evaluate(source);
    if (strlen(node->text) > 1)
        value =
            operate(arena_text(&engine.arena, node->text, strlen(node->text) - 1), evaluate(target), value);
    assign(target, value, node->flags, type->kind ? evaluate(type) : NULL);
    if (source->kind == NODE_RECORD && language() == LANGUAGE_SCRIPT)
        define_methods(value);
    Cell *stream = target->kind == NODE_NAME && language() == LANGUAGE_JAVA ? wrapped_stream(source) : NULL;
    if (stream && stream->owner == engine.frame && cell_find(target->text))
        cell_find(target->text)->wrapped = stream;
    Cell *copy = target->kind == NODE_NAME && source->kind == NODE_NAME ? cell_find(target->text) : NULL;
    Cell *original = copy ? cell_find(source->text) : NULL;
    if (original && copy != original && copy->owner == engine.frame && original->owner == engine.frame &&
        (value->kind >= VALUE_LIST || source->flags & FLAG_ADDRESS ||
         (value->name && starts_with(value->name, "StringBu")))) {
        copy->value = original->value;
        copy->twin = original;
        original->twin = copy;
    }
    return value;
}
