/* What library functions do to texts and containers. The rules say which function does which. */
#include "scan/code/engine.h"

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

static const Value *call_with(const Value *callee, Argument *arguments, unsigned count, const Node *at) {
    const char *name = callee->name ? callee->name : "?", *dot = strrchr(name, '.');
    if (is_too_deep())
        return NULL;
    return call_value(callee, (Call){at, .name = name, .key = dot ? dot + 1 : name, .arguments = arguments,
                                     .count = count, .callee_taints = callee->all});
}

/* The arguments follow the function, one by one or as a list. A method's first is the object. */
static const Value *call_through(const RuleEntry *model, const Call *call) {
    Argument callee = entry_argument(model, call, "receiver");
    if (!callee.value || (!callee.value->function && (!callee.value->name || callee.value->all)))
        return NULL;
    unsigned first = 1;
    for (unsigned i = 0; i < call->count; i++)
        first = call->arguments[i].value == callee.value ? i + 1 : first;
    const Value *list = call_argument(call, equal(call->key, "apply") ? "1" : "args").value;
    list = list && list->kind == VALUE_LIST ? list : all_arguments(call, first);
    Argument *arguments = arena_take(&engine.arena, list->count * sizeof(Argument));
    for (unsigned i = 0; i < list->count; i++)
        arguments[i] = (Argument){list->items[i].key, list->items[i].value};
    return call_with(callee.value, arguments, list->count, call->node);
}

/* What the function gives to its first parameter. */
static const Value *promised(Function *function) {
    if (!function)
        return NULL;
    summarise(function);
    const Value *passed = function->running ? NULL : passed_to_parameter(function, 1);
    return passed ? value_merge(value_item(passed, "0"), &unknown_value) : NULL;
}

static const Value *callback_result(const RuleEntry *model, const Value *element, const Value *result,
                                    const Call *call) {
    if (model->kind == MODEL_EVERY)
        return for_all_elements(result, equal(call->key, "every"));
    if (model->kind == MODEL_FILTER)
        result = value_settled(element, result->if_true);
    return model->kind == MODEL_THEN || starts_with(call->key, "find")
               ? result
               : value_with_item(VALUE(VALUE_LIST), NULL, result);
}

static const Value *run_callback(const RuleEntry *model, const Call *call) {
    const Value *source = entry_argument(model, call, "receiver").value, *result = NULL;
    if (!source)
        return NULL;
    const Value *element = model->kind == MODEL_THEN ? source : value_element(source);
    for (unsigned i = 0; i < call->count && !result; i++) {
        const Value *callback = call->arguments[i].value;
        Function *function = callback->function;
        if (!function && i == 0 && language() < LANGUAGE_JAVA && callback->name && !callback->all)
            result = call_with(callback, &(Argument){.value = element}, 1, call->node);
        if (!function)
            continue;
        function->iterates = !*function->node->text && call->arguments[i].node &&
                             call->arguments[i].node->kind == NODE_FUNCTION;
        result = call_function(
            function,
            &(Call){call->node,
                    .arguments = (Argument[]){{.value = element},
                                              {.value = language() == LANGUAGE_JAVA ? element : NULL}},
                    .count = language() == LANGUAGE_JAVA ? 2 : 1});
    }
    return result ? callback_result(model, element, result, call) : NULL;
}

/* An empty list is most likely filled by code that the engine does not see. */
static const Value *list_contains(const Value *list, const Value *part) {
    bool known = list->count > 0;
    for (unsigned i = 0; i < list->count; i++) {
        int truth = value_truth(compare(list->items[i].value, part));
        if (truth == 1)
            return value_word("true");
        known &= truth == 0;
    }
    return known ? value_word("false") : &unknown_value;
}

/* What was escaped is so no longer. */
static const Value *decoded(const Call *call) {
    const Taint *taints = NULL;
    FOR_TAINTS (taint, call_taints(call))
        taints = taints_add(taints, (Taint){taint->origin, 0, taint->flags, taint->way});
    return value_tainted(taints);
}

static const Value *entry_of(const char *method, const Value *key, const Value *value) {
    return equal(method, "keys") ? key
           : equal(method, "values")
               ? value
               : value_with_item(value_with_item(VALUE(VALUE_LIST, true), NULL, key), NULL, value);
}

/* A list that holds one item, which stands for them all. */
static const Value *list_of_any(const Value *item) {
    return VALUE(VALUE_LIST, .count = 1, .items = NEW(Item, NULL, item));
}

static const Value *entries(const RuleEntry *model, const Call *call) {
    const Value *record = entry_argument(model, call, "receiver").value;
    if (!record || record->kind != VALUE_RECORD || record->class || !record->count)
        return NULL;
    const Value *key = value_tainted(taints_stepped(record->own, RELATION_METHOD, "keys"));
    return list_of_any(entry_of(call->key, key, value_element(record)));
}

/* enumerate() zips numbers with its argument. */
static const Value *zip(const Call *call) {
    const Value *row = VALUE(VALUE_LIST, true);
    if (equal(call->key, "enumerate"))
        row = value_with_item(row, NULL, &unknown_value);
    for (unsigned i = 0; i < call->count && !call->arguments[i].key; i++)
        row = value_with_item(row, NULL, value_element(call->arguments[i].value));
    return list_of_any(row);
}

static bool is_number_of(const Value *value, int64_t wanted) {
    int64_t number;
    return value && is_number(value, &number) && number == wanted;
}

static const Value *slice(const Value *whole, const Value *start, const Value *end) {
    const Value *part = value_slice(whole, start, end);
    if (part || language() == LANGUAGE_GO)
        return part ? part : value_tainted(whole->all);
    /* What is proved of a text between its quotes holds for the text. */
    bool is_inside = whole->kind != VALUE_LIST && is_number_of(start, 1) && is_number_of(end, -1);
    return is_inside && language() == LANGUAGE_PYTHON ? VALUE(.name = "str.inside", .own = whole->all) : NULL;
}

static const Value *take_apart(const RuleEntry *model, const Call *call) {
    const Value *whole = entry_argument(model, call, "receiver").value;
    unsigned skipped = whole != call->receiver.value;
    const Value *first = call_argument(call, skipped ? "1" : "0").value;
    if (!whole || call->count > skipped + (model->kind == MODEL_SLICE ? 2 : 1))
        return NULL;
    /* What is proved of a text in one case holds for the text. */
    if (!whole->exact && whole->all && (strcasestr(call->key, "upper") || strcasestr(call->key, "lower")))
        return whole;
    if (model->kind == MODEL_SLICE)
        return slice(whole, first, call_argument(call, "1").value);
    if (model->kind == MODEL_FOLD)
        return text_fold(whole, call->key, first);
    return first || language() == LANGUAGE_SCRIPT ? value_split(whole, first) : value_words(whole);
}

static const Value *contains(const Value *whole, const Value *part) {
    if (whole && whole->kind == VALUE_LIST && whole->exact && part->exact && language() < LANGUAGE_JAVA)
        return list_contains(whole, part);
    if (!whole || !whole->exact || !part->exact || !part->text || whole->kind != VALUE_TEXT)
        return &unknown_value;
    return value_word(strstr(whole->text, part->text) ? "true" : "false");
}

static const Value *run_model(const RuleEntry *model, const Call *call) {
    const Value *first = call->count ? call->arguments[0].value : &unknown_value, *chosen;
    switch ((ModelKind)model->kind) {
    case MODEL_KEEP:
        chosen = entry_argument(model, call, "0").value;
        return chosen ? value_with_taints(chosen, sourced_taints(call)) : NULL;
    case MODEL_NORMALISE:
        chosen = call->count > 1 ? join(all_arguments(call, 0), value_text("/"))
                                 : value_tainted(call_taints(call));
        return value_tainted(
            taints_marked(taints_stepped(chosen->all, RELATION_RESULT, call->key), 0, TAINT_NORMALISED));
    case MODEL_CONCAT:
    case MODEL_PATH:
        if (language() == LANGUAGE_SCRIPT && call->receiver.value && call->receiver.value->kind == VALUE_LIST)
            return extend_with(call->receiver.value, call, 0);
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
        return read_container(model, call);
    case MODEL_SLICE:
    case MODEL_SPLIT:
    case MODEL_FOLD:
        return take_apart(model, call);
    case MODEL_ENTRIES:
        return entries(model, call);
    case MODEL_ZIP:
        return zip(call);
    case MODEL_DECODE:
        return decoded(call);
    case MODEL_CALL:
        return call_through(model, call);
    case MODEL_PROMISE:
        return promised(first->function);
    case MODEL_FILTER:
    case MODEL_EVERY:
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

/* What is written into a Go slice is written into what it was cut from. */
static Argument written_argument(const Call *call, const char *selector) {
    Argument target = call_argument(call, selector);
    if (target.key && target.node)
        target.node = node_child(target.node, 1);
    const Node *callee = target.node && target.node->kind == NODE_CALL ? target.node->child : NULL;
    if (language() != LANGUAGE_GO || !callee || callee->kind != NODE_MEMBER ||
        !equal(callee->text, "slice") || callee->child->kind != NODE_NAME)
        return target;
    return (Argument){NULL, value_without_item(evaluate(callee->child), &unknown_value), callee->child};
}

const Value *apply_model(const Call *call) {
    Matches matches = match(ROLE_MODEL, call->name, call->spelled);
    for (const Pattern *pattern; (pattern = matches_next(&matches));) {
        const RuleEntry *model = pattern->entry;
        const Value *result = conditions_hold(model, call) ? run_model(model, call) : NULL;
        Argument target = result && model->into ? written_argument(call, model->into) : (Argument){0};
        if (target.value)
            mutate(target.node, model->kind == MODEL_MIX ? value_with_taints(target.value, result->all)
                                                         : append_to(target.value, result));
        if (result)
            return result;
    }
    return NULL;
}
