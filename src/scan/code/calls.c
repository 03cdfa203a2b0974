/* A call: of a function whose code is in the tree, of one that the rules know, or of one that nobody knows,
 * whose result is then taken to hold all that went in. */
#include <ctype.h>

#include "scan/code/engine.h"

static void add_argument(List *list, const char *key, const Value *value, const Node *node) {
    list_add(&engine.arena, list, NEW(Argument, key, value, node));
}

static void read_arguments(Call *call) {
    List list = {0};
    FOR_NODES (node, call->node->child->next) {
        bool keyword = node->kind == NODE_PAIR;
        const Value *value = evaluate(keyword ? node_child(node, 1) : node);
        if (keyword)
            check_setting(value_named(&unknown_value, call->name), node->child->text, value, node);
        if (node->kind != NODE_SPREAD)
            add_argument(&list, keyword ? node->child->text : NULL, value, node);
        for (unsigned i = 0; node->kind == NODE_SPREAD && i < value->count; i++)
            add_argument(&list, value->items[i].key, value->items[i].value, NULL);
        for (unsigned i = 0; node->kind == NODE_SPREAD && i < value->count; i++)
            if (value->items[i].key)
                check_setting(value_named(&unknown_value, call->name), value->items[i].key,
                              value->items[i].value, node);
        if (node->kind == NODE_SPREAD && (value->own || !value->count))
            add_argument(&list, NULL, value_tainted(taints_stepped(value->own, RELATION_MEMBER, "*")), NULL);
    }
    call->arguments = arena_take(&engine.arena, list.count * sizeof(Argument));
    FOR_EACH (const Argument, argument, &list)
        call->arguments[call->count++] = *argument;
}

/* Of those with as many parameters as there are arguments, the one whose types fit most. */
static Function *choose_overload(Function *first, const Call *call) {
    Function *best = first;
    int best_score = -1;
    for (Function *function = first; first->overload && function;
         function = function->overload, engine.fuel--) {
        unsigned count = 0;
        int score = 0;
        FOR_NODES (parameter, function->node->child->child) {
            const Value *value = count < call->count ? call->arguments[count].value : &unknown_value;
            score +=
                equal(node_child(parameter, 1)->text, value->kind == VALUE_TEXT && !value->name ? "String"
                                                      : value->name                             ? value->name
                                                                                                : "-");
            count++;
        }
        if (count == call->count && score >= best_score && !function->running) {
            best = function;
            best_score = score;
        }
    }
    return best;
}

/* An argument with no node may be for any parameter. */
static bool has_spread(const Call *call) {
    for (unsigned i = 0; i < call->count; i++)
        if (!call->arguments[i].node)
            return true;
    return false;
}

static void bind_arguments(const Function *function, const Call *call, Argument *bound) {
    const Node *first = function->node->child->child;
    const Argument *next = call->arguments, *end = next + call->count;
    bool has_object = takes_object_first(function) && first;
    bound[0] = call->receiver;
    /* Base.method(self, ...) */
    if (has_object && next < end && bound[0].value && bound[0].value->kind == VALUE_CLASS &&
        equal(first->child->text, "self"))
        bound[0] = *next++;
    unsigned number = 1;
    FOR_NODES (parameter, has_object ? first->next : first) {
        Argument *slot = &bound[number++];
        if (parameter->flags & FLAG_REST) {
            slot->value = next < end && next->key ? VALUE(VALUE_RECORD) : VALUE(VALUE_LIST, true);
            for (; next < end && (!next->key || !parameter->next); next++)
                slot->value = value_with_item(slot->value, next->key, next->value);
        } else if (next < end && !next->key) {
            *slot = *next++;
        }
        for (const Argument *keyword = next; !slot->value && keyword < end; keyword++, engine.fuel--)
            if (keyword->key && equal(keyword->key, parameter->child->text))
                *slot = *keyword;
        if (!slot->value && node_child(parameter, 2)->kind == NODE_WORD && !has_spread(call))
            slot->value = value_word(node_child(parameter, 2)->text);
    }
}

/* A function that calls its parameter notes the arguments as a change to it, under this key. */
#define PASSED "(arguments)"

/* The parameters of a function inside `context` mean nothing to its callers. */
static const Taint *visible_outside(const Taint *taints, const void *context) {
    const Node *owner = context;
    const Taint *result = NULL;
    FOR_TAINTS (taint, taints) {
        const Function *function = taint->origin->function;
        if (!function || (function->node->start <= owner->start && function->node->end >= owner->end))
            result = taints_add(result, *taint);
    }
    return result;
}

static void note_call_of_parameter(const Value *callee, const Call *call) {
    const Taint *taint =
        language() < LANGUAGE_JAVA && !call->receiver.value ? value_as_parameter(callee) : NULL;
    if (!taint || taint->origin->parent || !taint->origin->parameter || !taint->origin->function->running)
        return;
    Function *function = taint->origin->function;
    const Value *passed = VALUE(VALUE_RECORD), **changed = &function->changed[taint->origin->parameter];
    for (unsigned i = 0; i < call->count && !call->arguments[i].key; i++)
        passed = value_with_item(passed, value_number(i)->text,
                                 value_map(call->arguments[i].value, visible_outside, function->node));
    *changed = value_merge(*changed, value_with_item(VALUE(VALUE_RECORD), PASSED, passed));
}

const Value *passed_to_parameter(const Function *function, unsigned number) {
    return number < function->parameter_count && function->changed[number]
               ? value_item(function->changed[number], PASSED)
               : NULL;
}

static void call_back(const Value *callback, const Node *at) {
    const Value *passed = callback && callback->function ? value_item(callback, PASSED) : NULL;
    Argument arguments[4] = {0};
    if (!passed || is_too_deep() || --engine.fuel < 0)
        return;
    for (unsigned i = 0; i < COUNT_OF(arguments); i++) {
        const Value *value = value_item(passed, value_number(i)->text);
        /* Or a function that is handed itself would be called without end. */
        arguments[i].value = value && !value->function ? value : &unknown_value;
    }
    call_function(callback->function, &(Call){at, .arguments = arguments, .count = COUNT_OF(arguments)});
}

const Value *call_function(Function *function, Call *call) {
    function = choose_overload(function, call);
    summarise(function);
    if (function->round != engine.round || function->running || !node_child(function->node, 2)->kind)
        return NULL;
    Argument *bound = arena_take(&engine.arena, (function->parameter_count + 1) * sizeof(Argument));
    bind_arguments(function, call, bound);
    function->called = true;
    FOR_EACH (const Hit, hit, &function->hits)
        call->has_sinks |= hit->sink != NULL;
    for (unsigned i = 1; i < function->parameter_count; i++)
        bound[i].node = passed_to_parameter(function, i) ? NULL : bound[i].node;
    const Value *result = apply_summary(function, bound, call->node);
    for (unsigned i = 1; i < function->parameter_count; i++)
        call_back(bound[i].value, call->node);
    call->receiver.value = bound[0].value;
    return result;
}

static const char *next_field(const Node **members) {
    while (*members) {
        const Node *member = *members;
        *members = member->next;
        engine.fuel--;
        if (member->kind == NODE_BLOCK && node_child(member, 0)->kind == NODE_ASSIGN)
            return member->child->child->text;
    }
    return NULL;
}

static const Value *construct(const Value *class, Call *call) {
    const Value *constructor = class_constructor(class->class);
    Call inner = *call;
    inner.receiver = (Argument){.value = VALUE(VALUE_RECORD, .name = class->name, .class = class->class)};
    if (constructor && call_function(constructor->function, &inner))
        return inner.receiver.value;
    /* A data class, a record, or one whose constructor is a library's. */
    const Value *object = inner.receiver.value;
    const Node *field = language() == LANGUAGE_PYTHON ? node_child(class->class->node, 1)->child : NULL;
    for (unsigned i = 0; i < call->count; i++) {
        const char *key = call->arguments[i].key;
        object = value_with_item(object, key ? key : next_field(&field), call->arguments[i].value);
    }
    return object;
}

/* A function with a capital letter that returns nothing is there to fill in "this". */
static const Value *call_or_construct(Function *function, Call *call) {
    bool constructs =
        language() == LANGUAGE_SCRIPT && !call->receiver.value && isupper((uint8_t)*function->name);
    if (constructs)
        call->receiver.value = VALUE(VALUE_RECORD);
    const Value *result = call_function(function, call);
    return constructs && result && is_null(result) && call->receiver.value->count ? call->receiver.value
                                                                                  : result;
}

const Taint *call_taints(const Call *call) {
    const Value *first = call->count ? call->arguments[0].value : &unknown_value;
    const char *key =
        first->kind == VALUE_TEXT && first->exact ? JOIN(call->key, " ", first->text) : call->key;
    const Taint *taints = taints_union(
        call->callee_taints,
        call->receiver.value ? taints_stepped(call->receiver.value->all, RELATION_METHOD, key) : NULL);
    for (unsigned i = 0; i < call->count; i++)
        taints = taints_union(taints, taints_stepped(call->arguments[i].value->all, RELATION_RESULT, key));
    return taints;
}

/* The rules know a callback's parameters as "callback.NAME.0" and so on. */
static void call_callbacks(const Call *call) {
    for (unsigned i = 0; i < call->count; i++) {
        Function *function = call->arguments[i].value->function;
        Argument arguments[3] = {0};
        for (unsigned j = 0; function && j < COUNT_OF(arguments); j++) {
            const char *number = (const char *[]){".0", ".1", ".2"}[j],
                       *name = JOIN("callback.", call->name, number);
            const Value *data =
                value_tainted(j == 0 && call->receiver.value
                                  ? taints_stepped(call->receiver.value->own, RELATION_RESULT, call->key)
                                  : NULL);
            arguments[j].value =
                give_name(data, name, call->spelled ? JOIN("callback.", call->spelled, number) : NULL,
                          function->unit == engine.frame->unit ? function->node : call->node);
        }
        if (function)
            call_function(function,
                          &(Call){call->node, .arguments = arguments, .count = COUNT_OF(arguments)});
        if (function)
            function->escapes = true;
    }
}

static const Value *read_callee(Call *call) {
    const Node *node = call->node->child;
    call->key = node->text;
    if (node->kind == NODE_MEMBER) {
        const Node *object = node->child;
        call->receiver = (Argument){NULL, evaluate(object), object};
        call->spelled = object->kind == NODE_NAME || object->kind == NODE_MEMBER
                            ? JOIN(JOIN("?", object->text, "."), node->text, "")
                            : NULL;
        const Value *callee = member_of(call->receiver.value, node->text, node, true);
        /* super().method() runs on this object. */
        const char *root = object->kind == NODE_CALL ? object->child->text : object->text;
        Cell *self = equal(root, "super") ? cell_find(language() == LANGUAGE_PYTHON ? "self" : "this") : NULL;
        if (self)
            call->receiver = (Argument){NULL, cell_read(self),
                                        NEW(Node, NODE_NAME, 0, object->start, object->end,
                                            language() == LANGUAGE_PYTHON ? "self" : "this")};
        return callee;
    }
    const Value *callee = node->kind == NODE_NAME ? read_name(node, true) : evaluate(node);
    Cell *self = language() == LANGUAGE_JAVA && callee->function ? cell_find("this") : NULL;
    if (self)
        call->receiver =
            (Argument){NULL, cell_read(self), NEW(Node, NODE_NAME, 0, node->start, node->end, "this")};
    return callee;
}

static void enter_closed(const Call *call) {
    static const char *const verbs[] = {"run", "exec", "shell", "system", "cmd", "command", "spawn", "eval"};
    const Taint *closed = closed_files(call->callee_taints);
    bool runs_it = false;
    for (size_t i = 0; closed && i < COUNT_OF(verbs); i++)
        runs_it |= strcasestr(call->key, verbs[i]) != NULL;
    for (unsigned i = 0; closed && i < call->count; i++)
        reach_closed(closed, call->name, call->arguments[i].value, runs_it);
    if (closed && call->receiver.value)
        reach_closed(closed, call->name, value_named(call->receiver.value, NULL), false);
}

const Value *call_value(const Value *callee, Call call) {
    note_call_of_parameter(callee, &call);
    Call given = call;
    const Value *result = callee->function              ? call_or_construct(callee->function, &call)
                          : callee->kind == VALUE_CLASS ? construct(callee, &call)
                                                        : NULL;
    given.is_exact = result;
    if (!result)
        enter_closed(&call);
    bool resolved = result, consumed = !call.has_sinks && check_sinks(&given);
    if (!result && !(result = consumed ? &unknown_value : apply_model(&call))) {
        call_callbacks(&call);
        result = value_tainted(call_taints(&call));
    } else if (consumed) {
        call_callbacks(&call);
    }
    if (!result->name ||
        (*result->name == '?' && !resolved && result->kind == VALUE_UNKNOWN && !value_as_parameter(result)))
        result = value_named(result, call.name);
    return apply_guards(&given, result, resolved);
}

const Value *run_call(const Node *node) {
    Call call = {node};
    const Value *callee = read_callee(&call);
    call.name = callee->name ? callee->name : JOIN("?", call.key, "");
    call.callee_taints = callee->all;
    read_arguments(&call);
    if (equal(call.key, "super") && language() == LANGUAGE_PYTHON)
        return callee;
    return call_value(callee, call);
}
