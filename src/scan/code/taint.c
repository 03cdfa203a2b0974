/* Origins, taints and the facts that checks establish about them. */
#include <stdio.h>

#include "scan/code/engine.h"

#define MAX_ORIGIN_DEPTH 10
#define MAX_STEPS 24
#define MAX_TAINTS 12
#define MAX_FACTS 32

const Origin *origin_root(OriginKind kind, const char *key, Function *function, unsigned parameter) {
    void *own = NULL, **slot = function ? &own : table_slot(&engine.arena, &engine.origins, key);
    if (!*slot)
        *slot = NEW(Origin, kind, RELATION_ROOT, NULL, key, function, parameter);
    return *slot;
}

const Origin *origin_step(const Origin *origin, Relation relation, const char *key) {
    if (origin->depth >= MAX_ORIGIN_DEPTH || origin->kind == ORIGIN_UNOPENED)
        return origin;
    if (!origin->children)
        ((Origin *)origin)->children = arena_take(&engine.arena, RELATION_RESULT * sizeof(Table));
    void **slot = table_slot(&engine.arena, &origin->children[relation - 1], key);
    if (!*slot)
        *slot = NEW(Origin, origin->kind, relation, origin, key, origin->function, origin->parameter,
                    origin->depth + 1, origin->root ? origin->root : origin);
    return *slot;
}

const char *origin_text(const Origin *origin) {
    char number[16];
    snprintf(number, sizeof number, "#%u", origin->parameter);
    if (!origin->parent)
        return origin->function ? JOIN(number, "", "") : origin->key;
    return origin->relation == RELATION_MEMBER || origin->relation == RELATION_METHOD
               ? JOIN(origin_text(origin->parent), ".", origin->key)
               : origin_text(origin->parent);
}

const Step *step_after(const Step *previous, Site site, const char *verb, const char *name) {
    /* The start and the end of a long way say the most. */
    if (previous && previous->count >= MAX_STEPS)
        previous = previous->previous;
    return NEW(Step, previous, NULL, site, verb, name, previous ? previous->count + 1 : 1);
}

const Step *steps_joined(const Step *first, const Step *second) {
    if (!first || !second)
        return first ? first : second;
    while (first->previous && first->count + second->count > MAX_STEPS)
        first = first->previous;
    return first->count + second->count > 2 * MAX_STEPS
               ? first
               : NEW(Step, first, second, .count = first->count + second->count);
}

static bool is_within(const Origin *inner, const Origin *outer) {
    while (inner->depth > outer->depth)
        inner = inner->parent;
    return inner == outer;
}

static const Origin *root_of(const Origin *origin) {
    return origin->root ? origin->root : origin;
}

/* Of the two, what is worse. */
static Taint blend(const Taint *kept, const Taint *other) {
    bool worse = (other->flags & ~kept->flags & ~(unsigned)TAINT_NORMALISED) || (kept->clean & ~other->clean);
    unsigned flags =
        ((kept->flags | other->flags) & ~(unsigned)TAINT_NORMALISED) | (kept->flags & other->flags);
    return (Taint){kept->origin == other->origin ? kept->origin
                                                 : origin_step(root_of(kept->origin), RELATION_RESULT, "..."),
                   kept->clean & other->clean, flags, worse ? other->way : kept->way};
}

static const Taint *replaced(const Taint *taints, const Taint *old, Taint new) {
    new.next = old->next;
    const Taint *rest = arena_copy(&engine.arena, &new, sizeof new);
    for (; taints != old; taints = taints->next)
        rest = NEW(Taint, taints->origin, taints->clean, taints->flags, taints->way, rest);
    return rest;
}

/* A full list makes room by forgetting which part of a root a taint is, or else its least dangerous one. */
const Taint *taints_add(const Taint *taints, Taint taint) {
    const Taint *kin = NULL, *weakest = taints;
    unsigned count = 0;
    if (taint.clean == ALL_RULES)
        return taints;
    FOR_TAINTS (known, taints) {
        if (known->origin == taint.origin) {
            Taint both = blend(known, &taint);
            return both.clean == known->clean && both.flags == known->flags ? taints
                                                                            : replaced(taints, known, both);
        }
        weakest = known->origin->kind > weakest->origin->kind ? known : weakest;
        count++;
    }
    taint.next = taints;
    engine.fuel -= count / 4;
    if (count < MAX_TAINTS)
        return arena_copy(&engine.arena, &taint, sizeof taint);
    FOR_TAINTS (known, taints)
        kin = root_of(known->origin) == root_of(taint.origin) ? known : kin;
    Taint vague = kin ? blend(kin, &taint) : taint;
    if (kin)
        return vague.origin == kin->origin && vague.clean == kin->clean && vague.flags == kin->flags
                   ? taints
                   : replaced(taints, kin, vague);
    if (taint.origin->kind == ORIGIN_UNOPENED)
        return taints;
    FOR_TAINTS (known, taints)
        FOR_TAINTS (other, known->next)
            if (root_of(known->origin) == root_of(other->origin)) {
                Taint both = blend(known, other);
                const Taint *fewer = NULL;
                FOR_TAINTS (each, taints)
                    fewer = each == other ? fewer : taints_add(fewer, each == known ? both : *each);
                return taints_add(fewer, taint);
            }
    return weakest && taint.origin->kind < weakest->origin->kind ? replaced(taints, weakest, taint) : taints;
}

const Taint *taints_union(const Taint *first, const Taint *second) {
    if (!first || first == second)
        return second;
    FOR_TAINTS (taint, second)
        first = taints_add(first, *taint);
    return first;
}

const Taint *taints_stepped(const Taint *taints, Relation relation, const char *key) {
    const Taint *result = NULL;
    FOR_TAINTS (taint, taints)
        result = NEW(Taint, origin_step(taint->origin, relation, key), taint->clean, taint->flags, taint->way,
                     result);
    return result;
}

const Taint *taints_marked(const Taint *taints, RuleSet clean, unsigned flags) {
    if (!taints || clean == ALL_RULES)
        return NULL;
    const Taint *rest = taints_marked(taints->next, clean, flags);
    return rest == taints->next && !(clean & ~taints->clean) && !(flags & ~taints->flags)
               ? taints
               : NEW(Taint, taints->origin, taints->clean | clean, taints->flags | flags, taints->way, rest);
}

bool taints_are_foreign(const Taint *taints) {
    FOR_TAINTS (taint, taints)
        if (taint->origin->kind <= ORIGIN_INPUT)
            return true;
    return false;
}

static const Taint *clean_taints(const Taint *taints, const void *clean) {
    return taints_marked(taints, *(const RuleSet *)clean, 0);
}

const Value *value_cleaned(const Value *value, RuleSet clean) {
    return value_map(value, clean_taints, &clean);
}

static const Taint *trace_taints(const Taint *taints, const void *context) {
    const Step *step = context;
    const Taint *result = NULL;
    FOR_TAINTS (taint, taints)
        result = NEW(Taint, taint->origin, taint->clean, taint->flags,
                     step_after(taint->way, step->site, step->verb, step->name), result);
    return result;
}

const Value *value_traced(const Value *value, Site site, const char *verb, const char *name) {
    return value->count || (value->all && !value->all->way && !value->all->next)
               ? value
               : value_map(value, trace_taints, &(Step){NULL, NULL, site, verb, name});
}

static const Taint *drop_parameters(const Taint *taints, const void *context) {
    const Taint *result = NULL;
    FOR_TAINTS (taint, taints)
        result = taint->origin->function ? result : taints_add(result, *taint);
    return result;
}

const Value *value_without_parameters(const Value *value) {
    return value_map(value, drop_parameters, NULL);
}

const Taint *value_as_parameter(const Value *value) {
    const Taint *taint = value->own;
    if (!taint || taint->next || taint->clean || taint->flags || !taint->origin->function || value->count ||
        value->text)
        return NULL;
    for (const Origin *origin = taint->origin; origin->parent; origin = origin->parent)
        if (origin->relation != RELATION_MEMBER || origin->depth >= MAX_ORIGIN_DEPTH)
            return NULL;
    return taint;
}

const Fact *facts_about(const Value *value, RuleSet clean) {
    const Fact *facts = NULL;
    FOR_TAINTS (taint, value->all)
        facts = taint->origin->kind == ORIGIN_UNOPENED ? facts : NEW(Fact, taint->origin, clean, facts);
    return facts;
}

static RuleSet known_clean(const Fact *facts, const Origin *origin) {
    RuleSet clean = 0;
    for (unsigned count = 0; facts && count < MAX_FACTS; facts = facts->next, count++)
        clean |= is_within(origin, facts->origin) ? facts->clean : 0;
    return clean;
}

const Fact *facts_union(const Fact *first, const Fact *second) {
    for (unsigned count = 0; first && second && count < MAX_FACTS; second = second->next, count++)
        if (second->clean & ~known_clean(first, second->origin))
            first = NEW(Fact, second->origin, second->clean, first);
    return first ? first : second;
}

const Fact *facts_common(const Fact *first, const Fact *second) {
    const Fact *common = NULL;
    if (first == second)
        return first;
    for (unsigned count = 0; first && count < MAX_FACTS; first = first->next, count++) {
        RuleSet clean = first->clean & known_clean(second, first->origin);
        common = clean ? NEW(Fact, first->origin, clean, common) : common;
    }
    return common;
}

static const Taint *settle_taints(const Taint *taints, const void *facts) {
    const Taint *result = NULL;
    FOR_TAINTS (taint, taints)
        result = taints_add(result, (Taint){taint->origin, taint->clean | known_clean(facts, taint->origin),
                                            taint->flags, taint->way});
    return result;
}

const Value *value_settled(const Value *value, const Fact *facts) {
    FOR_TAINTS (taint, facts ? value->all : NULL)
        if (known_clean(facts, taint->origin) & ~taint->clean)
            return value_map(value, settle_taints, facts);
    return value;
}
