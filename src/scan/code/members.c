/* What a member of a module, a class or an object stands for. */
#include <ctype.h>

#include "scan/code/engine.h"
#include "scan/code/imports.h"

#define MAX_NAME 160

static const char *member_name(const char *object, const char *key) {
    size_t length = object ? strlen(object) : 0;
    if (language() == LANGUAGE_JAVA && object && islower((uint8_t)*object) && isupper((uint8_t)*key))
        return key;
    return JOIN(length > MAX_NAME
                    ? JOIN(arena_text(&engine.arena, object, MAX_NAME / 2), ".?", strrchr(object, '.') ?: "")
                : object ? object
                         : "?",
                ".", key);
}

static const Value *module_member(const Value *module, const char *key, const Node *at) {
    Cell *cell = module_cell(module, key);
    const Value *value = cell ? cell_read(cell) : NULL;
    const char *path = (!value || cell->is_closed) && language() == LANGUAGE_PYTHON && module->path &&
                               (!*module->path || ends_with(module->path, "/"))
                           ? module_find_in(&engine.arena, engine.program->tree, module->path, key)
                           : NULL;
    value = path ? NULL : value;
    if (value && value->kind != VALUE_FUNCTION && value->kind != VALUE_CLASS && value->name &&
        *value->name != '?')
        return value;
    bool is_package = language() == LANGUAGE_JAVA && islower((uint8_t)*key);
    return give_name(value                ? value
                     : path || is_package ? VALUE(VALUE_MODULE, .path = path)
                                          : &unknown_value,
                     member_name(module->name, key), NULL, at);
}

/* Another file's methods run only when they are called, but any of them may fill a static field. */
static void summarise_methods(Class *class) {
    FOR_NODES (member, node_child(class->node, 1)->child) {
        const Cell *cell =
            member->kind == NODE_ASSIGN ? table_get(&class->members.cells, member->child->text) : NULL;
        for (Function *method = cell && cell->value ? cell->value->function : NULL; method;
             method = method->overload)
            summarise(method);
        engine.fuel--;
    }
}

/* What the class says of it. The constructor is what says most. */
static const Value *class_member(const Value *object, const char *key, bool for_call) {
    const Value *constructor =
        object->kind == VALUE_CLASS || for_call ? NULL : class_constructor(object->class);
    if (constructor)
        summarise(constructor->function);
    Cell *cell = class_cell(object->class, for_call ? method_key(key) : key);
    if (!cell && !for_call && object->class->unit == engine.target)
        cell = cell_declare(&object->class->members, key);
    if (cell && cell->type && !cell->was_read && object->kind == VALUE_CLASS &&
        object->class->unit != engine.target && language() == LANGUAGE_JAVA && islower((uint8_t)*key) &&
        equal(cell->type->name, "String"))
        summarise_methods(object->class);
    const Value *value = cell ? cell_read(cell) : NULL;
    return value && cell->type ? value_typed(value, cell->type) : value;
}

const Value *member_of(const Value *object, const char *key, const Node *at, bool for_call) {
    if (object->kind == VALUE_MODULE)
        return module_member(object, key, at);
    /* A Java lambda is called by the name of its interface's one method, whatever that is. */
    if (object->function && for_call && language() == LANGUAGE_JAVA &&
        !strstr(" andThen compose negate and or ", JOIN(" ", key, " ")))
        return object;
    const Value *item = for_call && language() == LANGUAGE_JAVA ? NULL : value_item(object, key),
                *declared = !item && object->class ? class_member(object, key, for_call) : NULL;
    const char *name = member_name(object->name, key);
    /* An array's empty places may have been filled by a call. */
    if (item && !(item == &unknown_value && object->kind == VALUE_LIST && object->own))
        return item->name && !item->function ? item : value_named(item, name);
    if (declared && (declared->function || declared->kind == VALUE_CLASS))
        return declared->function ? value_named(declared, name) : declared;
    const Taint *taints =
        object->kind == VALUE_RECORD || object->kind == VALUE_LIST ? object->own : object->all;
    const Value *value =
        value_tainted(for_call ? closed_files(taints) : taints_stepped(taints, RELATION_MEMBER, key));
    /* A constant of the class holds for this object too, unless data from outside fills the object. */
    if (declared && ((declared->exact && !taints_are_foreign(taints) &&
                      (isupper((uint8_t)*key) || language() == LANGUAGE_JAVA)) ||
                     !value->all))
        value = declared;
    else if (declared)
        value = value_typed(value_merge(declared, value),
                            declared->kind == VALUE_UNKNOWN ? declared : &unknown_value);
    if (value->name && *value->name != '?')
        return value;
    const char *base = object->class ? library_base(object->class, 0) : NULL;
    return give_name(value, name, base ? JOIN(base, ".", key) : NULL, at);
}
