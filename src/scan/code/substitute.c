/* A call of a function that has a summary: its parameters' data is replaced with the arguments'. */
#include "scan/code/engine.h"

typedef struct Substitution {
    const Function *function;
    const Argument *bound;
    const Node *at;
} Substitution;

/* A closure, and the call that made it. */
typedef struct Capture {
    Function *closure;
    Substitution maker;
} Capture;

static const Value *resolve(const Substitution *substitution, const Origin *origin) {
    if (!origin->parent) {
        const Value *value = origin->parameter < substitution->function->parameter_count
                                 ? substitution->bound[origin->parameter].value
                                 : NULL;
        return value ? value : &unknown_value;
    }
    const Value *whole = resolve(substitution, origin->parent);
    if (!whole->all && !whole->name && !whole->count)
        return &unknown_value;
    if (origin->relation == RELATION_MEMBER)
        return equal(origin->key, "*") ? value_element(whole)
                                       : member_of(whole, origin->key, substitution->at, false);
    const Taint *taints = taints_stepped(whole->all, origin->relation, origin->key);
    /* The method may be a source, now that the object is known. */
    if (origin->relation == RELATION_METHOD && whole->name) {
        const char *name =
            JOIN(whole->name, ".", arena_text(&engine.arena, origin->key, strcspn(origin->key, " ")));
        return give_name(value_tainted(taints), name, NULL, substitution->at);
    }
    return value_tainted(taints);
}

static const Step *way_through(const Substitution *substitution, const Step *outside, const Step *inside) {
    const char *name = substitution->function->name;
    return steps_joined(step_after(outside, site_of(substitution->at),
                                   *name ? "is passed to " : "is passed to a function", name),
                        inside);
}

static Taint compose(const Substitution *substitution, const Taint *outer, const Taint *inner) {
    return (Taint){outer->origin, outer->clean | inner->clean, outer->flags | inner->flags,
                   way_through(substitution, outer->way, inner->way)};
}

static const Taint *substitute_taints(const Taint *taints, const void *context) {
    const Substitution *substitution = context;
    const Taint *result = NULL;
    FOR_TAINTS (taint, taints) {
        if (taint->origin->function != substitution->function)
            result = taints_add(result, *taint);
        else
            FOR_TAINTS (given, resolve(substitution, taint->origin)->all)
                result = taints_add(result, compose(substitution, given, taint));
    }
    return result;
}

/* Such as the fallback that is given to a function that reads a setting. */
static Site passed_literal(const Substitution *substitution, const Value *value) {
    Site literal = value->literal;
    FOR_TAINTS (taint, value->kind == VALUE_UNKNOWN ? value->own : NULL)
        if (!literal.node && taint->origin->function == substitution->function && !taint->origin->parent &&
            !taint->flags)
            literal = resolve(substitution, taint->origin)->literal;
    return literal;
}

static bool returns_captured(const Function *closure, const Function *maker) {
    if (!closure || !closure->result || closure->running || closure->unit != maker->unit ||
        closure->node->start <= maker->node->start || closure->node->end > maker->node->end)
        return false;
    FOR_TAINTS (taint, closure->result->all)
        if (taint->origin->function == maker)
            return true;
    return closure->result->function;
}

static bool holds_closure(const Value *value, const Function *maker) {
    for (unsigned i = 0; i < value->count; i++)
        if (returns_captured(value->items[i].value->function, maker))
            return true;
    return false;
}

static const Value *capture(const Substitution *substitution, const Value *value) {
    Value result = *value;
    result.function = arena_copy(&engine.arena, value->function, sizeof(Function));
    result.function->capture = NEW(Capture, value->function, *substitution);
    return value_of(result);
}

static const Value *substitute(const Substitution *substitution, const Value *value) {
    if (returns_captured(value->function, substitution->function))
        return capture(substitution, value);
    const Taint *parameter = value_as_parameter(value);
    if (parameter && parameter->origin->function == substitution->function) {
        Value given = *value_traced(resolve(substitution, parameter->origin), site_of(substitution->at),
                                    "comes back from ", substitution->function->name);
        /* The function may return something else that has no data of the caller's. */
        given.exact &= given.kind == VALUE_LIST || parameter->way->count <= 2;
        given.kind = !given.exact && (given.kind == VALUE_WORD || given.kind == VALUE_NUMBER) ? VALUE_UNKNOWN
                                                                                              : given.kind;
        given.truthy = false;
        given.literal = given.literal.node ? given.literal : value->literal;
        given.class = given.class ? given.class : value->class;
        given.name = value->name && *value->name != '?' ? value->name : given.name;
        return value_of(given);
    }
    if (!value->all && !holds_closure(value, substitution->function))
        return value;
    Value result = *value;
    Item *items = arena_copy(&engine.arena, value->items, value->count * sizeof(Item));
    for (unsigned i = 0; i < value->count; i++) {
        const Value *item = substitute(substitution, items[i].value);
        items[i].value = item->weight > items[i].value->weight + 8 ? value_tainted(item->all) : item;
    }
    result.items = items;
    result.literal = passed_literal(substitution, value);
    result.own = substitute_taints(value->own, substitution);
    return value_of(result);
}

static const Fact *substitute_facts(const Substitution *substitution, const Fact *facts) {
    const Fact *result = NULL;
    for (unsigned count = 0; facts && count < 16; facts = facts->next, count++)
        if (facts->origin->function == substitution->function)
            result = facts_union(result, facts_about(resolve(substitution, facts->origin), facts->clean));
    return result;
}

static const Value *given_words(const Substitution *substitution, const Hit *hit) {
    const Value *words = VALUE(VALUE_LIST, true);
    for (unsigned i = 0; i + 1 < hit->words->count; i++)
        words = value_with_item(words, NULL, substitute(substitution, hit->words->items[i].value));
    return operate("+", words, resolve(substitution, hit->taint.origin->parent));
}

static void continue_hit(const Substitution *substitution, const Hit *hit) {
    const Value *given = resolve(substitution, hit->taint.origin);
    if (!hit->sink) {
        reach_closed(hit->closed, hit->text, given, false);
        return;
    }
    Hit inner = *hit;
    inner.taint.way = way_through(substitution, NULL, hit->taint.way);
    inner.reportable = substitution->function->node->flags & FLAG_PRIVATE || substitution->function->iterates;
    /* A helper that only hands the text on is not where the fault is. */
    Site site = hit->site;
    if (!(hit->taint.flags & TAINT_BUILT) && site.file != site_of(NULL).file) {
        inner.taint.way = step_after(inner.taint.way, site, "reaches ", hit->sink->rule->sink);
        site = site_of(substitution->at);
    }
    if (hit->whole || hit->words) {
        reach_sink(hit->sink, site, hit->words ? given_words(substitution, hit) : given, &inner);
        return;
    }
    FOR_TAINTS (taint, given->kind == VALUE_RECORD && !hit->taint.flags ? given->own : given->all)
        reach_with(
            (Hit){hit->sink, site, *taint, hit->text, false, hit->needs_sql && !looks_like_sql(given->text)},
            &inner);
}

/* What a plain setter writes is sure to replace what was there. */
static bool only_assigns(const Node *node) {
    if (node->kind != NODE_BLOCK)
        return node->kind == NODE_RETURN ||
               (node->kind == NODE_ASSIGN && node_child(node, 1)->kind == NODE_NAME);
    unsigned count = 0;
    FOR_NODES (child, node->child)
        if (++count > 8 || !only_assigns(child))
            return false;
    return true;
}

static const Value *changed_object(const Substitution *substitution, unsigned number) {
    const Value *changed = substitution->function->changed[number],
                *object = substitution->bound[number].value;
    const Taint *added = NULL;
    bool replaces = only_assigns(node_child(substitution->function->node, 2));
    FOR_TAINTS (taint, changed->own)
        if (taint->origin->function != substitution->function || taint->origin->parameter != number)
            added = taints_add(added, *taint);
    object = value_with_taints(object, substitute_taints(added, substitution));
    for (unsigned i = 0; i < changed->count; i++) {
        const char *key = changed->items[i].key;
        const Value *before = key && !replaces ? value_item(object, key) : NULL;
        object = value_with_item(object, key,
                                 value_merge(substitute(substitution, changed->items[i].value), before));
    }
    return object;
}

static bool is_harmless(const Value *value, const ScanRule *rule) {
    FOR_TAINTS (taint, value->all)
        if (!(taint->clean & rule->bit))
            return false;
    Matches sanitisers = match(ROLE_SANITISER, value->name ? value->name : "?", NULL);
    return value->all || value->exact || matches_next(&sanitisers);
}

static bool is_relayed(const Value *value, const Function *caller) {
    FOR_TAINTS (taint, value->all)
        if (taint->origin->function != caller)
            return false;
    return value->all && caller->node->flags & FLAG_LOCAL;
}

/* A file's own helper is at fault only if it may be given something. A call outside any function is often
 * just an example of its use. */
static void note_exposure(Function *function, const Argument *bound, const Node *at) {
    Function *caller = engine.frame->function;
    FOR_EACH (const Hit, hit, &function->hits) {
        if (!hit->sink || function->escapes)
            continue;
        const Value *given = resolve(&(Substitution){function, bound, at}, hit->taint.origin);
        if (caller && is_relayed(given, caller) &&
            (!function->relay || function->relay->node == caller->node))
            function->relay = caller;
        else
            function->escapes = !caller || !is_harmless(given, hit->sink->rule);
    }
}

/* What "new" makes of a function that has a prototype. */
static const Value *new_object(const Function *constructor) {
    return value_with_item(VALUE(VALUE_RECORD, .class = constructor->prototype), "constructor",
                           &unknown_value);
}

static bool is_constructed(const Function *function, const Value *object) {
    return function->prototype && object && object->kind == VALUE_RECORD && !object->count && !object->all &&
           !object->class;
}

const Value *apply_summary(Function *function, Argument *bound, const Node *at) {
    if (function->capture && !function->capture->closure->running)
        return substitute(&function->capture->maker, apply_summary(function->capture->closure, bound, at));
    if (function->node->flags & FLAG_LOCAL)
        note_exposure(function, bound, at);
    if (is_constructed(function, bound[0].value))
        bound[0].value = new_object(function);
    function = variant_for(function, bound);
    const Substitution *substitution = &(Substitution){function, bound, at};
    FOR_EACH (const Hit, hit, &function->hits)
        continue_hit(substitution, hit);
    FOR_EACH (const Content, effect, &function->effects)
        cell_write(effect->cell,
                   value_merge(substitute(substitution, effect->value), cell_read(effect->cell)));
    if (engine.frame->function && function->hits.count)
        engine.frame->function->judges = taints_union(engine.frame->function->judges, function->judges);
    Value result = *substitute(substitution, function->result);
    result.if_true = substitute_facts(substitution, function->if_true);
    result.if_false = substitute_facts(substitution, function->if_false);
    assume(substitute_facts(substitution, function->always));
    for (unsigned i = 0; i < function->parameter_count; i++)
        if (function->changed[i] && bound[i].value) {
            bound[i].value = changed_object(substitution, i);
            mutate(bound[i].node, bound[i].value);
        }
    return value_of(result);
}
