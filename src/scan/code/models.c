/* What library functions do to texts and containers. The rules say which function does which. */
#include "scan/code/engine.h"

static const Value *all_arguments(const Call *call, unsigned first) {
    const Value *list = VALUE(VALUE_LIST, true);
    for (unsigned i = first; i < call->count; i++)
        list = value_with_item(list, call->arguments[i].key, call->arguments[i].value);
    return list;
}

/* For a function that is a source as well, such as getenv(). */
static const Taint *sourced(const Call *call) {
    const Value *key = call->count ? call->arguments[0].value : &unknown_value;
    return taints_stepped(call->callee_taints, RELATION_RESULT, key->exact && key->text ? key->text : "");
}

static const Value *join(const Value *list, const Value *separator) {
    const Value *whole = list->count ? list->items[0].value : value_text("");
    for (unsigned i = 1; i < list->count; i++)
        whole = value_concat(value_concat(whole, separator), list->items[i].value);
    if (list->exact && list->kind == VALUE_LIST)
        return whole;
    const Value *rest = VALUE(.text = list->kind == VALUE_LIST ? list->text : NULL,
                              .own = taints_stepped(list->own, RELATION_MEMBER, "*"));
    return value_concat(list->count ? value_concat(whole, separator) : value_tainted(separator->all), rest);
}

static const Value *join_call(const RuleEntry *model, const Call *call) {
    Argument list = entry_argument(model, call, "receiver");
    const Value *other = NULL;
    if (!list.value)
        return NULL;
    /* The separator is whichever of the object and the arguments the list is not. */
    for (unsigned i = 0; i < call->count && !other; i++)
        other = call->arguments[i].value == list.value ? NULL : call->arguments[i].value;
    if (language() == LANGUAGE_PYTHON)
        other = call->receiver.value;
    const Value *items =
        list.value->count == 1 && list.value->items[0].value->kind != VALUE_TEXT && !list.node
            ? list.value->items[0].value
            : list.value;
    return join(items, other ? other : value_text(","));
}

static const Value *format(const RuleEntry *model, const Call *call) {
    Argument pattern = entry_argument(model, call, "0");
    unsigned first = 0;
    for (unsigned i = 0; i < call->count; i++)
        first = call->arguments[i].node == pattern.node && pattern.node ? i + 1 : first;
    const Value *arguments = all_arguments(call, first);
    /* Java takes an array in their place. */
    if (language() == LANGUAGE_JAVA && arguments->count == 1 && arguments->items[0].value->kind == VALUE_LIST)
        arguments = arguments->items[0].value;
    return pattern.value ? value_format(pattern.value, arguments, model->kind == MODEL_PRINTF ? '%' : '{')
                         : NULL;
}

static const Value *keeping_identity(const Value *value, const Value *original) {
    Value copy = *value;
    copy.name = original->name;
    copy.class = original->class;
    return value_of(copy);
}

/* A builder that has only been declared holds nothing yet. */
static const Value *append(const Value *container, const Value *item) {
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

static const Value *change_container(const RuleEntry *model, const Call *call) {
    Argument target = entry_argument(model, call, "receiver");
    const Value *container = target.value, *result = NULL;
    if (!container || container->kind == VALUE_MODULE || container->kind == VALUE_CLASS)
        return NULL;
    const Value *added = all_arguments(call, target.node != call->receiver.node);
    if (model->kind == MODEL_APPEND) {
        for (unsigned i = 0; i < added->count; i++)
            container = append(container, added->items[i].value);
        container = value_with_taints(container, added->own);
    } else if (model->kind == MODEL_ABSORB) {
        container = value_with_taints(
            container->kind == VALUE_LIST ? value_without_item(container, &unknown_value) : container,
            added->all);
    } else if (model->kind == MODEL_PUT && call->count >= 2) {
        const Value *key = key_of(call, call->count - 1), *value = call->arguments[call->count - 1].value;
        if (key->exact && key->text)
            check_setting(container, key->text, value, call->node);
        container = key->exact && key->text ? value_with_item(container, key->text, value)
                                            : value_with_taints(container, added->all);
    } else if (model->kind == MODEL_REMOVE) {
        result = index_into(container, key_of(call, 1), call->node);
        container = value_without_item(container, key_of(call, 1));
    } else {
        return NULL;
    }
    /* Go's append() leaves its argument as it is, for all that the engine can tell. */
    if (target.node == call->receiver.node || model->kind != MODEL_APPEND)
        mutate(target.node, container);
    return result ? result : container;
}

static const Value *get(const RuleEntry *model, const Call *call) {
    const Value *container = entry_argument(model, call, "receiver").value;
    if (!container || container->kind == VALUE_MODULE || call->count == 0)
        return NULL;
    unsigned first = container != call->receiver.value;
    const Value *key = first < call->count ? call->arguments[first].value : &unknown_value;
    const Value *pair = call->count == 2 && !first ? key_of(call, 2) : key;
    const Value *found = pair->exact && pair->text ? value_item(container, pair->text) : NULL;
    if (found)
        return found;
    /* The key of get(section, option) is not known to be one, so it may be anything that was put there. */
    found = value_with_taints(index_into(container, key, call->node), sourced(call));
    return call->count > first + 1 && !call->arguments[first + 1].value->function
               ? value_merge(found, call->arguments[first + 1].value)
               : found;
}

static const Value *run_callback(const RuleEntry *model, const Call *call) {
    const Value *source = entry_argument(model, call, "receiver").value, *result = NULL;
    for (unsigned i = 0; source && i < call->count && !result; i++) {
        Function *function = call->arguments[i].value->function;
        if (!function)
            continue;
        const Value *element = model->kind == MODEL_EACH ? value_element(source) : source;
        function->iterates = !*function->node->text && call->arguments[i].node &&
                             call->arguments[i].node->kind == NODE_FUNCTION;
        result = call_function(
            function,
            &(Call){call->node,
                    .arguments = (Argument[]){{.value = element},
                                              {.value = language() == LANGUAGE_JAVA ? element : NULL}},
                    .count = language() == LANGUAGE_JAVA ? 2 : 1});
    }
    return result && model->kind == MODEL_EACH ? value_with_item(VALUE(VALUE_LIST), NULL, result) : result;
}

static const Value *contains(const Value *whole, const Value *part) {
    if (!whole || !whole->exact || !part->exact || !part->text || whole->kind != VALUE_TEXT)
        return &unknown_value;
    return value_word(strstr(whole->text, part->text) ? "true" : "false");
}

static const Value *run_model(const RuleEntry *model, const Call *call) {
    const Value *first = call->count ? call->arguments[0].value : &unknown_value, *chosen;
    switch ((ModelKind)model->kind) {
    case MODEL_KEEP:
        chosen = entry_argument(model, call, "0").value;
        return chosen ? value_with_taints(chosen, sourced(call)) : NULL;
    case MODEL_NORMALISE:
        chosen = call->count > 1 ? join(all_arguments(call, 0), value_text("/"))
                                 : value_tainted(call_taints(call));
        return value_tainted(
            taints_marked(taints_stepped(chosen->all, RELATION_RESULT, call->key), 0, TAINT_NORMALISED));
    case MODEL_CONCAT:
    case MODEL_PATH:
        chosen = join(all_arguments(call, 0), value_text(model->kind == MODEL_PATH ? "/" : ""));
        first = model->arguments.count ? entry_argument(model, call, "").value : NULL;
        return value_named(first ? value_concat(first, chosen) : chosen, call->name);
    case MODEL_PRINTF:
    case MODEL_FORMAT:
        return format(model, call);
    case MODEL_JOIN:
        return join_call(model, call);
    case MODEL_LIST:
        return call->count == 1 && (first->kind == VALUE_LIST || model->arguments.count)
                   ? value_named(operate("+", VALUE(VALUE_LIST, true),
                                         first->kind == VALUE_LIST ? first : value_tainted(first->all)),
                                 call->name)
                   : all_arguments(call, 0);
    case MODEL_RECORD:
        chosen = first->kind == VALUE_RECORD ? value_named(first, call->name) : VALUE(VALUE_RECORD);
        for (unsigned i = first->kind == VALUE_RECORD; i < call->count; i++)
            chosen = value_with_item(chosen, call->arguments[i].key, call->arguments[i].value);
        return chosen;
    case MODEL_GET:
        return get(model, call);
    case MODEL_EACH:
    case MODEL_THEN:
        return run_callback(model, call);
    case MODEL_EQUALS:
        return call->receiver.value && call->count
                   ? compare(call->count > 1 ? call->arguments[1].value : call->receiver.value, first)
                   : NULL;
    case MODEL_CONTAINS:
        return contains(call->receiver.value, first);
    case MODEL_MIX:
        return value_tainted(call_taints(call));
    case MODEL_ERROR:
        return VALUE(.truthy = true);
    case MODEL_STOP:
        engine.frame->dead = true;
        return &unknown_value;
    default:
        return change_container(model, call);
    }
}

const Value *apply_model(const Call *call) {
    Matches matches = match(ROLE_MODEL, call->name, call->spelled);
    for (const Pattern *pattern; (pattern = matches_next(&matches));) {
        const RuleEntry *model = pattern->entry;
        const Value *result = conditions_hold(model, call) ? run_model(model, call) : NULL;
        Argument target = result && model->into ? call_argument(call, model->into) : (Argument){0};
        if (target.value)
            mutate(target.node, model->kind == MODEL_MIX ? value_with_taints(target.value, result->all)
                                                         : append(target.value, result));
        if (result)
            return result;
    }
    return NULL;
}
