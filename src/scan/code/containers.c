/* The models that read and change lists, records and builders. */
#include "scan/code/engine.h"

const Value *all_arguments(const Call *call, unsigned first) {
    const Value *list = VALUE(VALUE_LIST, true);
    for (unsigned i = first; i < call->count; i++)
        list = value_with_item(list, call->arguments[i].key, call->arguments[i].value);
    return list;
}

/* For a function that is a source as well, such as getenv(). */
const Taint *sourced_taints(const Call *call) {
    const Value *key = call->count ? call->arguments[0].value : &unknown_value;
    return taints_stepped(call->callee_taints, RELATION_RESULT, key->exact && key->text ? key->text : "");
}

static const Value *keeping_identity(const Value *value, const Value *original) {
    Value copy = *value;
    copy.name = original->name;
    copy.class = original->class;
    return value_of(copy);
}

/* A builder that has only been declared holds nothing yet. */
const Value *append_to(const Value *container, const Value *item) {
    if (container->kind == VALUE_LIST || container->kind == VALUE_RECORD)
        return value_with_item(container, NULL, item);
    return keeping_identity(value_concat(container, item), container);
}

static const Value *key_of(const Call *call, unsigned count) {
    const Value *key = call->count ? call->arguments[0].value : &unknown_value;
    for (unsigned i = 1; i < count; i++)
        key = value_concat(value_concat(key, value_text("/")), call->arguments[i].value);
    return key;
}

const Value *extend_with(const Value *container, const Call *call, unsigned first) {
    for (const Argument *each = call->arguments + first; each < call->arguments + call->count; each++)
        container = each->key                         ? value_with_item(container, each->key, each->value)
                    : container->kind == VALUE_RECORD ? value_overlaid(container, each->value)
                    : container->kind != VALUE_LIST   ? value_with_taints(container, each->value->all)
                    : each->value->kind == VALUE_LIST
                        ? operate("+", container, each->value)
                        : operate("+", container, value_tainted(each->value->all));
    return container;
}

/* At the place that the first of two arguments gives in Python, and else at the start. */
static const Value *insert(const Value *list, const Value *added) {
    bool has_place = language() == LANGUAGE_PYTHON && added->count == 2;
    const Value *place = has_place ? added->items[0].value : value_number(0);
    const Value *start = list->kind == VALUE_LIST && added->exact ? value_slice(list, NULL, place) : NULL;
    if (!start)
        return value_with_taints(value_without_item(list, &unknown_value), added->all);
    return operate("+", operate("+", start, value_slice(added, value_number(has_place), NULL)),
                   value_slice(list, place, NULL));
}

static const Value *removed_key(const Value *container, const Call *call) {
    if (call->count || language() >= LANGUAGE_JAVA || container->kind != VALUE_LIST || !container->exact)
        return key_of(call, 1);
    return value_number(equal(call->key, "pop") ? -1 : 0);
}

/* set(section, option, value) is container[section][option] = value. */
static const Value *put_in_section(const Value *container, const Call *call) {
    const char *name = call->arguments[0].value->text;
    return value_with_item(container, name,
                           value_with_item(value_item(container, name) ?: VALUE(VALUE_RECORD),
                                           call->arguments[1].value->text, call->arguments[2].value));
}

static const Value *reversed(const Value *list) {
    const Value *result = VALUE(VALUE_LIST, true);
    for (unsigned i = list->count; i > 0; i--)
        result = value_with_item(result, NULL, list->items[i - 1].value);
    return keeping_identity(result, list);
}

/* In groups.setdefault(key, []).append(item), it is `groups` that changes. */
static void change_holder(const Node *node, const Value *added) {
    if (!added->all || !node || node->kind != NODE_CALL || !equal(node->child->text, "setdefault") ||
        node_child(node->child, 0)->kind != NODE_NAME)
        return;
    const Node *holder = node->child->child, *key = node_child(node, 1);
    const Value *whole = evaluate(holder);
    const Value *before = key->kind == NODE_TEXT ? value_item(whole, key->text) : NULL;
    mutate(holder, before ? value_with_item(whole, key->text, value_with_taints(before, added->all))
                          : value_with_taints(whole, added->all));
}

/* setattr(object, key, value) and delete(map, key), as if they were methods. */
static Call as_method(const Call *call) {
    Call method = *call;
    method.receiver = *method.arguments++;
    method.count--;
    return method;
}

const Value *change_container(const RuleEntry *model, const Call *call) {
    if ((model->kind == MODEL_PUT || model->kind == MODEL_REMOVE) && model->arguments.count && call->count &&
        !call->receiver.value) {
        Call method = as_method(call);
        return change_container(&(RuleEntry){.kind = model->kind}, &method);
    }
    Argument target = entry_argument(model, call, "receiver");
    const Value *container = target.value, *result = NULL;
    if (!container || container->kind == VALUE_MODULE || container->kind == VALUE_CLASS)
        return NULL;
    const Value *added = all_arguments(call, target.node != call->receiver.node);
    if (model->kind == MODEL_APPEND) {
        for (unsigned i = 0; i < added->count; i++)
            container = append_to(container, added->items[i].value);
        container = value_with_taints(container, added->own);
        change_holder(target.node, added);
    } else if (model->kind == MODEL_ABSORB && equal(call->key, "reverse") && container->kind == VALUE_LIST &&
               container->exact) {
        container = reversed(container);
    } else if (model->kind == MODEL_ABSORB) {
        container = value_with_taints(
            container->kind == VALUE_LIST ? value_without_item(container, &unknown_value) : container,
            added->all);
    } else if (model->kind == MODEL_EXTEND) {
        container = extend_with(container, call, target.node != call->receiver.node);
    } else if (model->kind == MODEL_INSERT) {
        container = insert(container, added);
    } else if (model->kind == MODEL_CLEAR &&
               (container->kind == VALUE_LIST || container->kind == VALUE_RECORD)) {
        container = keeping_identity(VALUE(container->kind, container->kind == VALUE_LIST), container);
    } else if (model->kind == MODEL_CLEAR && language() == LANGUAGE_GO) {
        container = keeping_identity(&unknown_value, container);
    } else if (model->kind == MODEL_PUT && call->count == 3 && language() == LANGUAGE_PYTHON &&
               key_of(call, 2)->exact) {
        container = put_in_section(container, call);
    } else if (model->kind == MODEL_PUT && call->count == 2 && equal(call->key, "setdefault") &&
               key_of(call, 1)->exact && key_of(call, 1)->text) {
        result = value_merge(index_into(container, key_of(call, 1), call->node), call->arguments[1].value);
        container = value_with_item(container, key_of(call, 1)->text, result);
    } else if (model->kind == MODEL_PUT && call->count >= 2) {
        const Value *key = key_of(call, call->count - 1), *value = call->arguments[call->count - 1].value;
        if (key->exact && key->text)
            check_setting(container, key->text, value, call->node);
        container = key->exact && key->text ? value_with_item(container, key->text, value)
                                            : value_with_taints(container, added->all);
    } else if (model->kind == MODEL_REMOVE) {
        result = index_into(container, removed_key(container, call), call->node);
        container = value_without_item(container, removed_key(container, call));
    } else {
        return NULL;
    }
    /* Go's append() leaves its argument as it is, for all that the engine can tell. */
    if (target.node == call->receiver.node || model->kind != MODEL_APPEND)
        mutate(target.node, container);
    return result ? result : container;
}

const Value *read_container(const RuleEntry *model, const Call *call) {
    const Value *container = entry_argument(model, call, "receiver").value;
    unsigned first = container != call->receiver.value;
    if (!container || call->count == 0 || (container->kind == VALUE_MODULE && !first))
        return NULL;
    const Value *key = first < call->count ? call->arguments[first].value : &unknown_value;
    const Value *pair = call->count == 2 && !first ? key_of(call, 2) : key;
    const Value *found = pair->exact && pair->text ? value_item(container, pair->text) : NULL;
    const Value *section = pair != key && pair->exact ? value_item(container, key->text) : NULL;
    if (!found && section && section->kind == VALUE_RECORD)
        found = value_item(section, call->arguments[1].value->text);
    if (found)
        return found;
    /* The key of get(section, option) is not known to be one, so it may be anything that was put there. */
    found = value_with_taints(index_into(container, key, call->node), sourced_taints(call));
    return call->count > first + 1 && !call->arguments[first + 1].value->function
               ? value_merge(found, call->arguments[first + 1].value)
               : found;
}
