/* Running a function once, on parameters that stand for any argument, to make its summary. */
#include "scan/code/engine.h"

const Value *define_function(const Node *node) {
    Frame *frame = engine.frame;
    Function *function = NEW(Function, node, node->text, frame->unit, engine.environment);
    if (frame->function)
        list_add(&engine.arena, &frame->pending, function);
    if (frame->unit == engine.target)
        list_add(&engine.arena, frame->function ? &engine.closures : &engine.functions, function);
    return VALUE(VALUE_FUNCTION, .function = function);
}

static void note_facts(const Fact **known, bool *any, const Fact *facts) {
    *known = *any ? facts_common(*known, facts) : facts;
    *any = true;
}

void note_return(const Value *value) {
    Function *function = engine.frame->function;
    const Fact *facts = engine.frame->facts;
    if (!function)
        return;
    function->result = value_merge(function->result, value);
    note_facts(&function->always, &function->returns, facts);
    if (value_truth(value) != 0)
        note_facts(&function->if_true, &function->returns_true, facts_union(facts, value->if_true));
    if (value_truth(value) != 1)
        note_facts(&function->if_false, &function->returns_false, facts_union(facts, value->if_false));
}

bool takes_object_first(const Function *function) {
    return function->node->flags & FLAG_RECEIVER ||
           (function->unit->file->language == LANGUAGE_PYTHON && function->closure->class &&
            !(function->node->flags & FLAG_STATIC));
}

static const char *mark_name(const Node *mark) {
    const Value *value = evaluate(mark->kind == NODE_CALL ? mark->child : mark);
    return JOIN("@", value->name ? value->name : "?", "");
}

static bool has_entry(Role role, const char *name) {
    Matches matches = match(role, name, NULL);
    return matches_next(&matches);
}

/* Flask's routes convert such parts, as in "/users/<int:id>". */
static bool is_converted(const Node *mark, const char *name) {
    static const char *const converters[] = {"<int:", "<float:", "<uuid:"};
    for (size_t i = 0; i < COUNT_OF(converters); i++)
        if (strstr(node_child(mark, 1)->text, JOIN(converters[i], name, ">")))
            return true;
    return false;
}

/* Whether a framework fills it from the request, as its own marks, the function's marks or the function's
 * shape say. */
static bool is_request_data(const Function *function, const Node *parameter, const char *shape) {
    const char *name = parameter->child->text;
    bool marked = false;
    FOR_NODES (mark, node_child(parameter, 3)->child) {
        const char *text = mark_name(mark);
        if (has_entry(ROLE_SOURCE, text) || has_entry(ROLE_SANITISER, text))
            return has_entry(ROLE_SOURCE, text);
    }
    FOR_NODES (mark, node_child(function->node, 1)->child) {
        const char *text = mark_name(mark);
        if (has_entry(ROLE_SANITISER, text))
            return false;
        marked |= has_entry(ROLE_SOURCE, text) && !is_converted(mark, name);
    }
    return (marked || (!node_child(parameter, 2)->kind && has_entry(ROLE_SOURCE, shape) &&
                       !has_entry(ROLE_SANITISER, shape))) &&
           (node_child(parameter, 1)->kind || !has_entry(ROLE_SANITISER, JOIN("handler.", name, "")));
}

Class *class_of(const Function *function) {
    return function->prototype ? function->prototype : function->closure->class;
}

static const Value *stand_in(Function *function, unsigned number, const char *name, const Node *at) {
    Value value = function->shapes && function->shapes[number] ? *function->shapes[number] : unknown_value;
    if (value.exact)
        return value_of(value);
    value.name = JOIN("?", name, "");
    value.own = NEW(Taint, origin_root(ORIGIN_PARAMETER, name, function, number),
                    .way = step_after(NULL, site_of(at), "arrives as the parameter ", name));
    value.class = value.class || number ? value.class : class_of(function);
    return value_of(value);
}

static void bind_parameter(Function *function, const Node *parameter, unsigned number, const char *shape,
                           Environment *inside) {
    const Node *target = parameter->child, *fallback = node_child(parameter, 2);
    const char *name = *target->text ? target->text : "{...}";
    const Value *type = evaluate(node_child(parameter, 1)),
                *value = stand_in(function, number, name, parameter);
    if (number && is_request_data(function, parameter, shape))
        value = value_named(source_value(ORIGIN_REQUEST, JOIN("the parameter ", name, ""), parameter),
                            value->name);
    value = value_typed(value, type);
    Matches aliases = match(ROLE_ALIAS, JOIN("parameter.", name, ""), NULL);
    const Pattern *alias = matches_next(&aliases);
    value = alias ? value_named(value, alias->entry->becomes) : value;
    if (fallback->kind == NODE_TEXT || fallback->kind == NODE_NAME) {
        Value either = *value;
        either.literal = evaluate(fallback)->literal;
        value = value_of(either);
    }
    engine.environment = inside;
    if (target->kind == NODE_NAME)
        *cell_declare(inside, name) = (Cell){value, language() >= LANGUAGE_JAVA && type->name ? type : NULL,
                                             .owner = engine.frame, .parameter = number + 1};
    else
        assign(target, value, FLAG_DECLARES, NULL);
    engine.environment = function->closure;
}

/* Types and marks are read where the function was defined, so that no parameter hides a name in them. */
static void bind_parameters(Function *function, Environment *inside) {
    const Node *first = function->node->child->child;
    unsigned number = !takes_object_first(function);
    if (number && !(function->node->flags & FLAG_STATIC) &&
        (function->closure->class || !(function->node->flags & FLAG_ARROW)))
        *cell_declare(inside, "this") =
            (Cell){stand_in(function, 0, "this", function->node), .owner = engine.frame, .parameter = 1};
    const Node *leading = first && !number ? first->next : first;
    const char *shape = JOIN(
        JOIN(function->closure->class ? "method(" : "function(", leading ? leading->child->text : "", ")."),
        function->name, "");
    FOR_NODES (parameter, first)
        bind_parameter(function, parameter, number++, parameter == leading ? "" : shape, inside);
}

static bool is_logging(const Node *node) {
    return node->kind == NODE_CALL && strstr(" print println printf trace debug info warn warning fine ",
                                             JOIN(" ", node->child->text, " "));
}

static bool does_anything(const Node *node) {
    if (is_logging(node))
        return false;
    FOR_NODES (child, node->child)
        if (does_anything(child))
            return true;
    return node->kind == NODE_CALL || node->kind == NODE_THROW;
}

/* As a call of "define.NAME", whose argument is what it returns, or "empty" if it does nothing. */
static void check_definition(const Function *function) {
    const Node *body = node_child(function->node, 2);
    const char *name = JOIN("define.", function->name, "");
    if (body->kind && has_entry(ROLE_SINK, name))
        check_sinks(&(Call){
            function->node,
            {.value =
                 VALUE(.name = function->closure->class ? library_base(function->closure->class, 0) : NULL)},
            .name = name,
            .key = function->name,
            .count = 2,
            .is_exact = true,
            .arguments = (Argument[]){{.value = function->result},
                                      {.value = value_text(does_anything(body) ? "code" : "empty")}}});
}

void summarise(Function *function) {
    if (function->running || function->round == engine.round || is_too_deep())
        return;
    Frame *outer = engine.frame, *frame = NEW(Frame, .unit = function->unit, .function = function);
    Environment *outer_environment = engine.environment, *inside = NEW(Environment, function->closure);
    unsigned count = !takes_object_first(function);
    FOR_NODES (parameter, function->node->child->child)
        count++;
    memset(&function->result, 0, sizeof *function - offsetof(Function, result));
    function->parameter_count = count;
    function->changed = arena_take(&engine.arena, count * sizeof(Value *));
    function->running = true;
    frame->home = engine.frame = frame;
    engine.environment = function->closure;
    const Value *type = evaluate(node_child(function->node, 3));
    bind_parameters(function, inside);
    engine.environment = inside;
    evaluate(node_child(function->node, 2));
    if (!frame->dead)
        note_return(value_word("null"));
    frame->dead = false;
    function->result = !function->result                      ? &unknown_value
                       : function->result->kind == VALUE_LIST ? function->result
                                                              : value_typed(function->result, type);
    FOR_EACH (Function, closure, &frame->pending)
        summarise(closure);
    check_definition(function);
    frame_end(frame);
    function->running = false;
    function->round = engine.round;
    engine.frame = outer;
    engine.environment = outer_environment;
}
