/* One summary for all calls cannot say what a flag decides, or which class's method is called. So a short
 * function is run again for the first few kinds of arguments that it gets. */
#include "scan/code/engine.h"

#define MAX_VARIANTS 4
#define MAX_LENGTH 1200
#define MAX_WORD 12

static bool is_flag(const Value *value) {
    if (!value->exact || value->kind > VALUE_WORD)
        return false;
    return value->kind == VALUE_TEXT ? strlen(value->text) <= MAX_WORD && !strchr(value->text, ' ')
                                     : !is_null(value);
}

/* Its class, and the flags among its fields. Those are worth a variant only where they may guard a sink. */
static const Value *object_shape(const Function *function, const Value *object, const Class *expected) {
    const Value *shape = VALUE(.class = object->class);
    for (unsigned i = 0; function->hits.count && object->kind == VALUE_RECORD && i < object->count; i++)
        if (object->items[i].key && object->items[i].value->kind != VALUE_TEXT &&
            is_flag(object->items[i].value))
            shape = value_with_item(shape, object->items[i].key, object->items[i].value);
    return shape->count || (object->class && object->class != expected) ? shape : NULL;
}

static const Value *shape_of(const Function *function, unsigned number, const Value *value) {
    if (!value || value->kind > VALUE_RECORD)
        return NULL;
    if (is_flag(value))
        return VALUE(value->kind, true, .text = value->text);
    return object_shape(function, value, number == 0 ? class_of(function) : NULL);
}

static bool is_same_shape(const Value *first, const Value *second) {
    if (!first || !second)
        return first == second;
    if (first->class != second->class || first->count != second->count || first->exact != second->exact)
        return false;
    for (unsigned i = 0; i < first->count; i++)
        if (!is_same_shape(first->items[i].value, value_item(second, first->items[i].key)))
            return false;
    return !first->exact || equal(first->text, second->text);
}

static Function *find_variant(const Function *function, const Value **shapes) {
    FOR_EACH (Function, variant, &function->variants) {
        bool same = true;
        for (unsigned i = 0; i < function->parameter_count; i++)
            same &= is_same_shape(variant->shapes[i], shapes[i]);
        if (same)
            return variant;
    }
    return NULL;
}

/* Functions inside functions are left out, or their variants would multiply. */
static bool may_vary(const Function *function, const Argument *bound) {
    const Environment *around = function->closure->class ? function->closure->parent : function->closure;
    bool has_data = false;
    while (around->class)
        around = around->parent;
    for (unsigned i = 0; i < function->parameter_count; i++)
        has_data |= bound[i].value && taints_are_foreign(bound[i].value->all);
    return has_data && !around->parent && function->node->end - function->node->start <= MAX_LENGTH;
}

Function *variant_for(Function *function, const Argument *bound) {
    if (!may_vary(function, bound))
        return function;
    const Value **shapes = arena_take(&engine.arena, function->parameter_count * sizeof(Value *));
    bool differs = false;
    for (unsigned i = 0; i < function->parameter_count; i++) {
        shapes[i] = shape_of(function, i, bound[i].value);
        differs |= shapes[i] != NULL;
    }
    Function *variant = differs ? find_variant(function, shapes) : NULL;
    if (differs && !variant && function->variants.count < MAX_VARIANTS) {
        variant = NEW(Function, function->node, function->name, function->unit, function->closure,
                      .prototype = function->prototype, .shapes = shapes);
        list_add(&engine.arena, &function->variants, variant);
        summarise(variant);
    }
    return variant && variant->round == engine.round && !variant->running ? variant : function;
}
