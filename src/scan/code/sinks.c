/* Data at a sink: a finding if its source is known, and part of a function's summary if it is a parameter. */
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "scan/code/engine.h"

#define MAX_HITS 64
#define MAX_IDENTITY 400
#define MAX_RELAYS 8

static Span span_of(Site site) {
    return (Span){&site.file->source, site.node->start, site.node->end};
}

/* Without its spaces, so that formatting it anew changes nothing. */
static const char *code_of(Site site) {
    char *code = arena_take(&engine.arena, MAX_IDENTITY + 1);
    const char *text = buffer_text(&site.file->source.text);
    for (size_t i = site.node->start, length = 0; i < site.node->end && length < MAX_IDENTITY; i++)
        if (!isspace((uint8_t)text[i]) && !strchr("\"',", text[i]))
            code[length++] = text[i];
    return code;
}

static void add_steps(json_t *finding, const Step *step) {
    if (!step)
        return;
    add_steps(finding, step->previous);
    if (step->inner)
        add_steps(finding, step->inner);
    else
        finding_add_step(finding, span_of(step->site), JOIN(step->verb, step->name, ""));
}

static void report(const ScanRule *rule, Severity severity, Site site, const char *message,
                   const char *detail, const Step *way) {
    char place[48];
    const Function *function = engine.frame->function;
    snprintf(place, sizeof place, "%p %d ", (const void *)site.node, severity);
    const char *identity = JOIN(JOIN(severity_name(severity), " ", code_of(site)), " ", detail);
    void **seen = table_slot(&engine.arena, &engine.reported,
                             JOIN(JOIN(place, rule->id, identity), " ", function ? function->name : ""));
    if (*seen || !severity)
        return;
    *seen = seen;
    open_files(function ? function->judges : NULL);
    json_t *finding = findings_add(engine.findings, &(Finding){rule->id, rule->title, severity, rule->cwe,
                                                               span_of(site), message, rule->fix, identity});
    if (!finding) {
        engine.problem = JOIN(failure(), "", "");
        return;
    }
    json_object_set_new(finding, "context", json_text(function ? function->name : ""));
    add_steps(finding, way);
}

/* Tests build queries from their parameters and skip verification on purpose. */
static Severity eased(Severity severity, bool easy) {
    return severity && severity < SEVERITY_MEDIUM && easy ? SEVERITY_MEDIUM : severity;
}

static bool is_in_target(void) {
    return engine.frame->unit == engine.target;
}

void report_use(const RuleEntry *entry, Site site) {
    const ScanRule *rule = entry->rule;
    if (is_in_target())
        report(rule, eased(rule->severities[CAUSE_USE], is_test_path(site.file->path)), site, rule->sink, "",
               NULL);
}

/* What a parameter's parts have as parts is most often the program's own: model.meta.table. */
static bool is_deep(const Origin *origin) {
    unsigned members = 0;
    if (equal(origin->key, "...") || origin->depth > 5)
        return true;
    for (; origin->parent; origin = origin->parent)
        members += origin->relation != RELATION_MEMBER || equal(origin->key, "*") ? 0
                   : *origin->key == '_'                                          ? 2
                                                                                  : 1;
    return members > 1;
}

static Severity severity_of_build(const Hit *hit) {
    const Severity *severities = hit->sink->rule->severities;
    return hit->taint.flags & TAINT_SQL_VALUE && severities[CAUSE_VALUE]
               ? severities[CAUSE_VALUE]
               : severities[hit->taint.flags & TAINT_BUILT ? CAUSE_BUILT : CAUSE_WHOLE];
}

/* A JavaScript library takes options, and keeps them in fields, which are as much the caller's as a
 * parameter is. */
static bool is_option_in_command(const Hit *hit) {
    const Origin *origin = hit->taint.origin;
    if (!origin->function || origin->function->unit->file->language != LANGUAGE_SCRIPT ||
        !equal(hit->sink->rule->id, "command-injection"))
        return false;
    if (origin->parameter)
        return true;
    while (origin->depth > 1)
        origin = origin->parent;
    const Class *class = class_of(origin->function);
    const Cell *field = class && origin->parent ? table_get(&class->members.cells, origin->key) : NULL;
    return field && field->holds_parameter;
}

static void report_hit(const Hit *hit) {
    static const char *const subjects[] = {"request data", "the program's input",
                                           "data from outside the program", "a parameter"};
    const ScanRule *rule = hit->sink->rule;
    const Origin *origin = hit->taint.origin;
    bool is_field = origin->function && origin->parameter == 0;
    Severity severity = origin->kind <= ORIGIN_INPUT
                            ? rule->severities[origin->kind == ORIGIN_REQUEST ? CAUSE_REQUEST : CAUSE_INPUT]
                            : severity_of_build(hit);
    /* Of a field, nothing says that it is not one of the program's own names. */
    if (is_field && (!severity || severity >= SEVERITY_MEDIUM))
        return;
    bool is_remote = is_field || (origin->function && is_deep(origin));
    severity =
        eased(severity, (is_remote && !is_option_in_command(hit)) || origin->kind == ORIGIN_ENVIRONMENT ||
                            (origin->kind != ORIGIN_REQUEST && is_test_path(hit->site.file->path)));
    report(rule, severity, hit->site,
           JOIN(is_field ? "a field" : subjects[origin->kind],
                hit->taint.flags & TAINT_BUILT ? " is built into " : " reaches ", rule->sink),
           JOIN(origin_text(origin), " ", hit->text ? hit->text : ""),
           step_after(hit->taint.way, hit->site, "reaches ", rule->sink));
}

static bool has_known_callers(const Function *function) {
    for (unsigned count = 0; function && count < MAX_RELAYS; function = function->relay, count++)
        if (!function->called || function->escapes || !(function->node->flags & (FLAG_PRIVATE | FLAG_LOCAL)))
            return false;
    return !function;
}

void report_parameters(const Function *function) {
    if ((function->called && function->iterates) || has_known_callers(function))
        return;
    engine.frame->function = (Function *)function;
    FOR_EACH (const Hit, hit, &function->hits)
        if (hit->sink && hit->reportable && !hit->needs_sql)
            report_hit(hit);
}

static void remember(Function *function, const Hit *hit) {
    FOR_EACH (Hit, known, &function->hits)
        if (known->site.node == hit->site.node && known->sink == hit->sink &&
            (hit->sink || (known->closed->origin == hit->closed->origin && equal(known->text, hit->text))) &&
            known->taint.origin == hit->taint.origin && known->taint.flags == hit->taint.flags &&
            known->whole == hit->whole && known->needs_sql == hit->needs_sql)
            return;
    /* The function's own come first, and are never too many: each is a sink that is written in it. */
    if (function->hits.count < (hit->sink ? MAX_HITS : MAX_HITS / 2) ||
        (hit->reportable && !hit->needs_sql && function->hits.count < FINDINGS_PER_FILE * 2))
        list_add(&engine.arena, &function->hits, arena_copy(&engine.arena, hit, sizeof *hit));
    engine.fuel -= function->hits.count / 32;
}

void reach_closed(const Taint *closed, const char *name, const Value *argument, bool runs_it) {
    bool suspect = argument->all && (runs_it || looks_like_sql(argument->text)), is_source = false;
    /* An object, such as a request, some of whose members are sources. */
    if (argument->name && !argument->function)
        is_source = table_get(&engine.rules->holders[language()], argument->name);
    FOR_TAINTS (taint, argument->all) {
        is_source |= taint->origin->kind <= ORIGIN_INPUT || (suspect && taint->flags & TAINT_BUILT);
        if (taint->origin->function)
            remember(taint->origin->function,
                     &(Hit){.taint = {taint->origin}, .text = name, .closed = closed});
    }
    if (is_source)
        open_files(closed);
}

void reach_with(Hit hit, const Hit *inner) {
    const ScanRule *rule = hit.sink->rule;
    unsigned own_flags = hit.taint.flags;
    engine.fuel--;
    if (inner) {
        hit.taint.clean |= inner->taint.clean;
        hit.taint.flags |= inner->taint.flags;
        hit.taint.way = steps_joined(hit.taint.way, inner->taint.way);
    }
    /* Handing a parameter on to a function that is at fault itself is no second fault. */
    hit.reportable = !inner || inner->reportable ||
                     (own_flags & ~inner->taint.flags & (TAINT_BUILT | TAINT_SQL_VALUE) &&
                      !(inner->taint.flags & TAINT_BUILT));
    if (hit.taint.origin->kind == ORIGIN_UNOPENED) {
        open_files(hit.taint.clean & rule->bit || hit.needs_sql ? NULL : &(Taint){hit.taint.origin});
        return;
    }
    if (hit.taint.clean & rule->bit || (rule->severities[CAUSE_LITERAL] && !hit.whole))
        return;
    if (hit.taint.origin->function)
        remember(hit.taint.origin->function, &hit);
    else if (!hit.needs_sql && is_in_target())
        report_hit(&hit);
}

static bool is_shell(const char *program) {
    static const char *const shells[] = {"sh",  "bash",    "zsh",        "dash",           "ksh",
                                         "cmd", "cmd.exe", "powershell", "powershell.exe", "pwsh"};
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (strcasecmp(path_name(program), shells[i]) == 0)
            return true;
    return false;
}

static bool runs_next(const char *option, const char *program) {
    bool interprets =
        program && (starts_with(path_name(program), "python") || equal(path_name(program), "node") ||
                    equal(path_name(program), "perl") || equal(path_name(program), "ruby"));
    if (!option || (program && !is_shell(program) && !interprets))
        return false;
    return (*option == '-' && strlen(option) <= 4 &&
            (ends_with(option, "c") || (interprets && equal(option, "-e")))) ||
           strcasecmp(option, "/c") == 0 || strcasecmp(option, "/k") == 0 ||
           strcasecmp(option, "-command") == 0;
}

/* A program that runs what its own command line names does as it is told. */
static const Taint *from_afar(const Taint *taints) {
    const Taint *result = closed_files(taints);
    FOR_TAINTS (taint, taints)
        if (taint->origin->kind == ORIGIN_REQUEST ||
            (taint->origin->kind == ORIGIN_INPUT && !strcasestr(origin_text(taint->origin), "arg") &&
             !starts_with(origin_text(taint->origin), "flag.")))
            result = taints_add(result, *taint);
    return result;
}

/* Of a program and its arguments, the part that is run: the program, and all that a shell is told to run. */
static const Value *dangerous_part(const Value *list) {
    const Value *program = list->kind == VALUE_LIST && list->count ? list->items[0].value : list;
    /* That a parameter names the program is usual. Some libraries take a whole command line there. */
    bool is_line = list->count <= 1 && program->text && strchr(program->text, ' ');
    const Taint *taints = is_line ? program->all : from_afar(program->all);
    if (program == list)
        return value_tainted(taints);
    bool running = false, is_script = false;
    for (unsigned i = 1; i < list->count; i++) {
        const Value *item = list->items[i].value;
        /* What follows a script that reads its own arguments is only those. */
        if (is_script && item->exact && item->text && strchr(item->text, '$'))
            return value_tainted(taints);
        /* "sudo sh -c", "env bash -c". */
        program = !running && item->exact && item->text && is_shell(item->text) ? item : program;
        taints = !running ? taints : taints_union(taints, is_script ? item->all : from_afar(item->all));
        /* Many programs have a -c, but after a shell's comes no other option. */
        running &= program->text || !item->text || *item->text != '-';
        running |= is_script = !running && runs_next(item->text, program->text) &&
                               (program->text || i + 2 >= list->count || !list->items[i + 2].value->text);
    }
    return value_tainted(running || (list->count == 1 && program->text && is_shell(program->text))
                             ? taints_union(taints, list->own)
                             : taints);
}

static void reach_with_literal(const RuleEntry *sink, Site site, const Value *value) {
    const char *text = value->literal.node ? value->literal.node->text : "";
    if (is_in_target() && !is_placeholder(text) && !strstr(text, "PUBLIC KEY") &&
        !strstr(text, "CERTIFICATE"))
        report(sink->rule, eased(sink->rule->severities[CAUSE_LITERAL], is_test_path(site.file->path)), site,
               JOIN("a text in the code is used as ", sink->rule->sink, ""), text,
               step_after(step_after(NULL, value->literal, "the text is written here", ""), site,
                          "is used as ", sink->rule->sink));
}

/* In Command(name, words...), only a caller's words can say which of them is run. */
static void defer_words(const RuleEntry *sink, Site site, const Value *list, const Hit *inner) {
    const Taint *last = list->kind == VALUE_LIST && list->count > 1
                            ? value_as_parameter(list->items[list->count - 1].value)
                            : NULL;
    if (last && last->origin->parent && equal(last->origin->key, "*"))
        reach_with((Hit){sink, site, *last, .needs_sql = true, .words = list}, inner);
}

bool reach_sink(const RuleEntry *sink, Site site, const Value *value, const Hit *inner) {
    value = sink->rule->severities[CAUSE_LITERAL] ? value_or_result(value) : value;
    if (sink->rule->severities[CAUSE_LITERAL])
        reach_with_literal(sink, site, value);
    bool whole = value_as_parameter(value),
         needs_sql = sink->kind == SINK_SQL && !looks_like_sql(value->text);
    if (sink->kind == SINK_ARGUMENTS && !whole) {
        defer_words(sink, site, value, inner);
        value = dangerous_part(value);
    }
    FOR_TAINTS (taint, value->kind == VALUE_RECORD && !value->class ? value->own : value->all)
        reach_with((Hit){sink, site, *taint, value->text, whole,
                         needs_sql || (whole && sink->kind == SINK_ARGUMENTS)},
                   inner);
    /* Java programs also hand their own data on in serialised form. */
    bool passes_on = language() == LANGUAGE_JAVA && equal(sink->rule->id, "insecure-deserialization");
    return !needs_sql && !passes_on && !sink->rule->severities[CAUSE_LITERAL];
}

/* A program and its arguments, however the call spreads them over its own. */
static const Value *argument_list(const RuleEntry *sink, const Call *call) {
    const Value *list = VALUE(VALUE_LIST, true), *only = NULL;
    unsigned count = 0;
    FOR_EACH (const char, selector, &sink->arguments) {
        const Value *value = call_argument(call, selector).value;
        bool many = ends_with(selector, "+");
        for (unsigned i = 0; value && i < (many ? value->count : 1U); i++, count++) {
            only = many ? value->items[i].value : value;
            list = only->kind == VALUE_LIST                       ? operate("+", list, only)
                   : only->kind == VALUE_RECORD || only->function ? list
                                                                  : value_with_item(list, NULL, only);
        }
    }
    return count == 1 && only->kind != VALUE_TEXT ? only : list;
}

bool check_sinks(const Call *call) {
    Matches matches = match(ROLE_SINK, call->name, call->spelled);
    bool consumed = false;
    for (const Pattern *pattern; (pattern = matches_next(&matches));) {
        const RuleEntry *sink = pattern->entry;
        if ((call->is_exact && is_loose(pattern)) || !conditions_hold(sink, call))
            continue;
        if (!sink->arguments.count)
            report_use(sink, site_of(call->node));
        if (sink->kind == SINK_ARGUMENTS)
            consumed |= reach_sink(sink, site_of(call->node), argument_list(sink, call), NULL);
        FOR_EACH (const char, selector, sink->kind == SINK_ARGUMENTS ? &(List){0} : &sink->arguments) {
            const Value *value = call_argument(call, selector).value;
            consumed |= value && reach_sink(sink, site_of(call->node), value, NULL);
        }
    }
    return consumed;
}

/* Go has no constructors, so a struct's methods learn of a written key from wherever the struct is filled. */
static void publish_key(const Value *object, const char *key, const Value *value) {
    Cell *field =
        object->class && value->literal.node && (strcasestr(key, "key") || strcasestr(key, "secret"))
            ? table_get(&object->class->members.cells, key)
            : NULL;
    if (field)
        cell_publish(field, VALUE(.literal = value->literal));
}

void check_setting(const Value *object, const char *key, const Value *value, const Node *at) {
    if (value->function && !*value->function->name)
        value->function->name = key;
    if (language() == LANGUAGE_GO)
        publish_key(object, key, value);
    check_sinks(&(Call){at, .name = JOIN(JOIN(object->name ? object->name : "?", ".", key), "=", ""),
                        .key = key, .arguments = &(Argument){.value = value}, .count = 1, .is_exact = true});
}
