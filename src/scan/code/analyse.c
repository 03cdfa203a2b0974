#include <inttypes.h>

#include "base/error.h"
#include "scan/code/engine.h"

#define MAX_ROUNDS 3
/* Each reaches one file further. */
#define MAX_STARTS 10
#define FIRST_FUEL 2000000

_Thread_local Engine engine;

static void describe_taints(const Taint *taints, Strings *lines) {
    FOR_TAINTS (taint, taints)
        strings_add_owned(lines, string_format("%s %" PRIx64 " %x", origin_text(taint->origin), taint->clean,
                                               taint->flags));
}

static void describe_facts(const char *when, const Fact *facts, Strings *lines) {
    for (unsigned count = 0; facts && count < 64; facts = facts->next, count++)
        if (facts->origin->function)
            strings_add_owned(
                lines, string_format("%s %s %" PRIx64, when, origin_text(facts->origin), facts->clean));
}

static void describe_value(const Value *value, Strings *lines) {
    describe_taints(value->all, lines);
    strings_add_owned(lines, string_format("%s %d", value->kind == VALUE_WORD ? value->text : "",
                                           value->literal.node != NULL));
    for (unsigned i = 0; i < value->count; i++)
        if (value->items[i].key &&
            (value->items[i].value->literal.node || value->items[i].value->kind == VALUE_WORD))
            strings_add_owned(
                lines, string_format("%s %s", value->items[i].key,
                                     value->items[i].value->literal.node ? "" : value->items[i].value->text));
}

static void add_contract(json_t *contracts, const char *name, Strings *lines) {
    AUTO_BUFFER Buffer text = {0};
    strings_sort(lines);
    buffer_printf(&text, "%s", json_get_text(contracts, name));
    for (size_t i = 0; i < lines->count && text.length < 64 * KIB; i++)
        buffer_printf(&text, "%s\n", lines->items[i]);
    json_object_set_new_nocheck(contracts, name, json_string_nocheck(buffer_text(&text)));
}

static void describe_function(const Function *function, json_t *contracts) {
    AUTO_STRINGS Strings lines = {0};
    describe_value(function->result, &lines);
    describe_facts("true", function->if_true, &lines);
    describe_facts("false", function->if_false, &lines);
    describe_facts("always", function->always, &lines);
    FOR_EACH (const Hit, hit, &function->hits)
        strings_add_owned(&lines,
                          string_format("%s %s %x %d", hit->sink ? hit->sink->rule->id : hit->text,
                                        origin_text(hit->taint.origin), hit->taint.flags, hit->needs_sql));
    for (unsigned i = 0; i < function->parameter_count; i++)
        describe_taints(function->changed[i] ? function->changed[i]->all : NULL, &lines);
    /* A constructor is called by its class's name, and a default export by any. */
    bool constructs = function->closure->class &&
                      (equal(function->name, "constructor") || equal(function->name, "__init__"));
    add_contract(contracts, constructs ? function->closure->class->node->text : function->name, &lines);
}

static void describe_variables(const Node *node, const Environment *environment, json_t *contracts) {
    const Cell *cell = node->kind == NODE_ASSIGN ? table_get(&environment->cells, node->child->text) : NULL;
    const Value *value = cell ? value_merge(cell->value, cell->elsewhere) : NULL;
    AUTO_STRINGS Strings lines = {0};
    if (value && value->kind == VALUE_CLASS && value->class->node == node_child(node, 1))
        describe_variables(node_child(value->class->node, 1), &value->class->members, contracts);
    FOR_NODES (child, node->kind == NODE_BLOCK ? node->child : NULL)
        describe_variables(child, environment, contracts);
    for (const Node *part = node_child(node, 1); node->kind == NODE_ASSIGN && part && is_import(part);
         part = part->child)
        strings_add(&lines, part->text);
    if (lines.count || (value && value->kind < VALUE_FUNCTION)) {
        describe_value(lines.count ? &unknown_value : value, &lines);
        add_contract(contracts, node->child->text, &lines);
    }
}

static void run_file(Unit *unit) {
    FOR_EACH (const Statement, statement, &unit->file->statements)
        if (!statement->only_imports)
            unit_run(unit, statement);
    for (;; engine.round++) {
        FOR_EACH (Function, function, &engine.functions)
            summarise(function);
        if (!engine.again || engine.round == MAX_ROUNDS)
            break;
        engine.again = false;
        engine.closures.count = 0;
    }
    FOR_EACH (const Function, function, &engine.functions)
        report_parameters(function);
    FOR_EACH (const Function, function, &engine.closures)
        report_parameters(function);
}

static void describe_file(Unit *unit, json_t *contracts) {
    if (!contracts || engine.problem)
        return;
    json_object_clear(contracts);
    FOR_EACH (const Function, function, &engine.functions)
        describe_function(function, contracts);
    FOR_EACH (const Statement, statement, &unit->file->statements)
        describe_variables(statement->node, &unit->top, contracts);
}

static int analyse_once(const CodeFile *file, Contracts contracts) {
    Unit *unit = engine.target = unit_of(file);
    engine.frame = NEW(Frame, unit->frame, unit);
    engine.environment = &unit->top;
    run_file(unit);
    describe_file(unit, contracts.exact);
    describe_file(unit, engine.openings->start == 0 ? contracts.outline : NULL);
    int result = engine.problem ? fail("%s", engine.problem) : 0;
    arena_free(&engine.arena);
    engine = (Engine){0};
    return result;
}

int code_analyse(const Program *program, const ScanRules *rules, const CodeFile *file, json_t *findings,
                 Contracts contracts) {
    Openings openings = {.given = program->open};
    uint32_t wanted = UINT32_MAX;
    int result = 0;
    for (; result == 0 && wanted != openings.wanted.count && openings.start < (findings ? MAX_STARTS : 1);
         openings.start++) {
        AUTO_JSON json_t *found = json_array();
        wanted = openings.wanted.count;
        engine = (Engine){.program = program,
                          .rules = rules,
                          .openings = &openings,
                          .findings = found,
                          .round = 1,
                          .fuel = FIRST_FUEL,
                          .stack = __builtin_frame_address(0)};
        result = analyse_once(file, contracts);
        if (result == 0)
            json_array_clear(findings);
        json_array_extend(findings, found);
    }
    arena_free(&openings.arena);
    return result < 0 && openings.start == 1
               ? -1
               : result < 0 || openings.refused || wanted != openings.wanted.count;
}
