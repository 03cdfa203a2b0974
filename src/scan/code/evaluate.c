/* Expressions, and the constants that they make. */
#include <stdio.h>

#include "scan/code/engine.h"

#define MAX_MEMORY GIB

static const Value *value_of_truth(bool truth) {
    return value_word(truth ? "true" : "false");
}

static bool is_constant(const Value *value) {
    return value->exact && value->text && value->kind != VALUE_LIST;
}

static bool is_own_text(const Value *value) {
    return value->kind == VALUE_TEXT && !value->all && value->literal.node;
}

const Value *compare(const Value *left, const Value *right) {
    if (is_constant(left) && is_constant(right) &&
        (left->kind == right->kind || is_null(left) || is_null(right)))
        return value_of_truth(left->kind == right->kind && equal(left->text, right->text));
    const Value *constant = is_constant(right) ? right : left, *other = constant == right ? left : right;
    /* Being equal to one of several texts of the program's own. */
    if (!is_constant(constant) && (is_own_text(left) || is_own_text(right)))
        return VALUE(.if_true = facts_about(is_own_text(left) ? right : left, ALL_RULES));
    /* "commonpath([base, path]) == base" is a check, whatever the base. */
    if (!is_constant(constant) || (constant->kind == VALUE_TEXT && other->if_true))
        return VALUE(.if_true = left->if_true ? left->if_true : right->if_true);
    if (constant->kind != VALUE_WORD && !other->if_true && !other->if_false)
        return VALUE(.if_true = facts_about(other, ALL_RULES));
    /* Of a check's result: "found == null", "index == -1". */
    bool same = constant->kind == VALUE_WORD ? value_truth(constant) : !equal(constant->text, "-1");
    return VALUE(.if_true = same ? other->if_true : other->if_false,
                 .if_false = same ? other->if_false : other->if_true);
}

static const Value *negate(const Value *value) {
    int truth = value_truth(value);
    return truth >= 0 ? value_of_truth(!truth)
                      : VALUE(.own = closed_files(value->all), .if_true = value->if_false,
                              .if_false = value->if_true);
}

static const Fact *about_containers(const Fact *facts) {
    const Fact *result = NULL;
    for (unsigned count = 0; facts && count < 16; facts = facts->next, count++)
        result = NEW(Fact,
                     facts->origin->parent && equal(facts->origin->key, "*") ? facts->origin->parent
                                                                             : facts->origin,
                     facts->clean, result);
    return result;
}

const Value *for_all_elements(const Value *test, bool passes) {
    return VALUE(.own = closed_files(test->all), .if_true = passes ? about_containers(test->if_true) : NULL,
                 .if_false = passes ? NULL : about_containers(test->if_false));
}

static const Value *compare_numbers(const char *sign, double left, double right) {
    return value_of_truth(left < right ? *sign == '<' : left > right ? *sign == '>' : sign[1] == '=');
}

/* It can be compared, and no more. */
static const Value *fraction(int64_t above, int64_t below) {
    char text[32];
    snprintf(text, sizeof text, "%.17g", (double)above / (double)below);
    return VALUE(VALUE_NUMBER, true, .text = JOIN(text, "", ""));
}

static const Value *power(int64_t base, int64_t exponent) {
    int64_t result = 1;
    if (exponent < 0 || exponent > 62)
        return &unknown_value;
    while (exponent-- > 0)
        if (__builtin_mul_overflow(result, base, &result))
            return &unknown_value;
    return result > INT32_MAX || result < INT32_MIN ? &unknown_value : value_number(result);
}

static const Value *calculate(const char *sign, int64_t left, int64_t right) {
    if (equal(sign, "**"))
        return power(left, right);
    if (equal(sign, "//") && right > 0 && left >= 0)
        return value_number(left / right);
    if (sign[1] || llabs(left / 2) > INT32_MAX / 2 || llabs(right / 2) > INT32_MAX / 2)
        return &unknown_value;
    bool divides = right > 0 && left >= 0;
    return *sign == '+'              ? value_number(left + right)
           : *sign == '-'            ? value_number(left - right)
           : *sign == '*'            ? value_number(left * right)
           : *sign == '%' && divides ? value_number(left % right)
           : *sign == '/' && divides && (language() >= LANGUAGE_JAVA || left % right == 0)
               ? value_number(left / right)
           : *sign == '/' && divides ? fraction(left, right)
           : *sign == '&'            ? value_number(left & right)
                                     : &unknown_value;
}

const Value *operate(const char *sign, const Value *left, const Value *right) {
    int64_t first, second;
    if (starts_with(sign, "==") || starts_with(sign, "!="))
        return value_with_taints(*sign == '=' ? compare(left, right) : negate(compare(left, right)),
                                 closed_files(left->all));
    if (left->kind == VALUE_NUMBER && right->kind == VALUE_NUMBER && (*sign == '<' || *sign == '>') &&
        (!sign[1] || sign[1] == '='))
        return compare_numbers(sign, strtod(left->text, NULL), strtod(right->text, NULL));
    if (is_number(left, &first) && is_number(right, &second))
        return calculate(sign, first, second);
    if (equal(sign, "+") && left->kind == VALUE_LIST) {
        for (unsigned i = 0; i < right->count; i++)
            left = value_with_item(left, NULL, right->items[i].value);
        return right->exact ? left
                            : value_with_item(left, "-1000", VALUE(.text = right->text, .own = right->own));
    }
    if (equal(sign, "+"))
        return value_concat(left, right);
    if (language() == LANGUAGE_PYTHON && equal(sign, "%"))
        return value_format(left, right, '%');
    if (language() == LANGUAGE_PYTHON && equal(sign, "/"))
        return value_named(value_concat(value_concat(left, value_text("/")), right), left->name);
    /* "index >= 0", "index > -1" and "index < 0", of a search. */
    if ((*sign == '<' || *sign == '>') && is_number(right, &second) &&
        second == -(equal(sign, ">") || equal(sign, "<=")))
        return *sign == '>' ? VALUE(.if_true = left->if_true, .if_false = left->if_false)
                            : negate(VALUE(.if_true = left->if_true, .if_false = left->if_false));
    bool keeps_data = equal(sign, "||") || equal(sign, "??") ||
                      (language() == LANGUAGE_PYTHON && (equal(sign, "*") || equal(sign, "|")));
    return keeps_data ? value_merge(value_merge(left, right), &unknown_value) : &unknown_value;
}

static const Value *run_binary(const Node *node) {
    static const char *const logic[] = {"&&", "||", "??", "and", "or"};
    for (size_t i = 0; i < COUNT_OF(logic); i++)
        if (equal(node->text, logic[i]))
            return run_logic(node);
    const Value *left = evaluate(node->child);
    return operate(node->text, left, evaluate(node_child(node, 1)));
}

static const Value *run_unary(const Node *node) {
    const Value *operand = evaluate(node_child(node, 0));
    if (equal(node->text, "all") || equal(node->text, "any"))
        return for_all_elements(operand, equal(node->text, "all"));
    return equal(node->text, "!")   ? negate(operand)
           : equal(node->text, "-") ? operate("-", value_number(0), operand)
                                    : &unknown_value;
}

const Value *index_into(const Value *container, const Value *key, const Node *at) {
    int64_t index;
    bool is_numbered = is_number(key, &index);
    const Value *letter = container->kind == VALUE_TEXT && is_numbered && index < INT32_MAX
                              ? value_slice(container, key, index == -1 ? NULL : value_number(index + 1))
                              : NULL;
    if (letter)
        return letter;
    bool has_no_known_place = is_numbered && (index < 0 || index >= container->count) &&
                              container->kind == VALUE_LIST && !container->exact && !container->own;
    if (is_constant(key) && container->kind != VALUE_TEXT && !has_no_known_place)
        return member_of(container, key->text, at, false);
    Value element = *value_element(container);
    /* A key that is found in a table of the program's own is one of the table's. */
    element.if_true = taints_are_foreign(container->all) ? NULL : facts_about(key, ALL_RULES);
    element.if_false = NULL;
    element.truthy = false;
    return value_of(element);
}

static const Value *run_list(const Node *node) {
    const Value *list = VALUE(VALUE_LIST, !(node->flags & FLAG_CONTINUES));
    FOR_NODES (item, node->child)
        list = item->kind == NODE_SPREAD ? operate("+", list, evaluate(item))
                                         : value_with_item(list, NULL, evaluate(item));
    return list;
}

static const Value *run_record(const Node *node) {
    const Value *record = value_typed(VALUE(VALUE_RECORD), evaluate(node->child));
    FOR_NODES (pair, node->child->next) {
        const Value *key = evaluate(pair->kind == NODE_PAIR ? pair->child : pair);
        if (pair->kind != NODE_PAIR) {
            record = value_overlaid(record, key);
            continue;
        }
        const Value *value = evaluate(node_child(pair, 1));
        if (is_constant(key))
            check_setting(record, key->text, value, pair);
        record =
            value_with_taints(value_with_item(record, is_constant(key) ? key->text : NULL, value), key->all);
    }
    return record;
}

static const Value *run_parts(const Node *node) {
    const Value *whole = node->kind == NODE_CONCAT ? value_text("") : &unknown_value;
    FOR_NODES (part, node->child) {
        const Value *value = evaluate(part);
        whole = node->kind == NODE_CONCAT ? value_concat(whole, value) : value_with_taints(whole, value->all);
        /* What it is part of is not understood, so it may well go on. */
        engine.frame->dead &= node->kind == NODE_CONCAT;
    }
    return whole;
}

static const Value *read_literal(const Node *node) {
    Value value = *value_text(node->text);
    value.literal = *node->text ? site_of(node) : value.literal;
    return value_of(value);
}

static bool is_getter(const Function *function) {
    FOR_NODES (mark, node_child(function->node, 1)->child)
        if (ends_with(mark->text, "property"))
            return true;
    return false;
}

static const Value *read_member(const Node *node) {
    const Value *object = evaluate(node_child(node, 0)),
                *length = equal(node->text, "length") ? text_fold(object, node->text, NULL) : NULL,
                *member = length ? length : member_of(object, node->text, node, false);
    if (!member->function || object->kind == VALUE_CLASS || !is_getter(member->function))
        return member;
    const Value *result =
        call_function(member->function, &(Call){node, {.value = object}, .arguments = &(Argument){0}});
    return !result ? member : result->name ? result : value_named(result, member->name);
}

/* Going through a Python dictionary gives its keys. */
static const Value *read_element(const Value *container) {
    if (language() == LANGUAGE_PYTHON && container->kind == VALUE_RECORD && !container->class &&
        container->count)
        return value_tainted(taints_stepped(container->own, RELATION_MEMBER, "*"));
    return value_element(container);
}

static bool is_counting(const Node *assignment) {
    const Node *target = assignment->child, *source = node_child(assignment, 1);
    return target->kind == NODE_NAME &&
           (strlen(assignment->text) > 1 ||
            (source->kind == NODE_BINARY && equal(source->child->text, target->text)));
}

/* A loop is run only twice, so a number that it counts up is not known. */
static const Value *assign_or_count(const Node *node) {
    const Value *value = run_assignment(node);
    if (!engine.frame->loops || value->kind != VALUE_NUMBER || !is_counting(node))
        return value;
    assign(node->child, &unknown_value, node->flags, NULL);
    return &unknown_value;
}

static size_t stack_used(void) {
    return (size_t)(engine.stack - (const char *)__builtin_frame_address(0));
}

bool is_too_deep(void) {
    engine.openings->refused |= stack_used() > ANALYSIS_STACK / 4;
    return stack_used() > ANALYSIS_STACK / 4;
}

static const Value *dispatch(const Node *node) {
    const Node *first = node_child(node, 0);
    const Value *value;
    switch (node->kind) {
    case NODE_NOTHING:
    case NODE_IMPORT_ALL:
        return &unknown_value;
    case NODE_TEXT:
        return read_literal(node);
    case NODE_NUMBER:
        return strspn(node->text, "0123456789") == strlen(node->text) && strlen(node->text) < 18 &&
                       (*node->text != '0' || !node->text[1])
                   ? VALUE(VALUE_NUMBER, true, .text = node->text)
                   : &unknown_value;
    case NODE_WORD:
        return value_word(node->text);
    case NODE_NAME:
        return read_name(node, false);
    case NODE_MEMBER:
        return read_member(node);
    case NODE_INDEX:
        value = evaluate(first);
        return index_into(value, evaluate(node_child(node, 1)), node);
    case NODE_ELEMENT:
        return read_element(evaluate(first));
    case NODE_CALL:
        return run_call(node);
    case NODE_SPREAD:
        return evaluate(first);
    case NODE_BINARY:
        return run_binary(node);
    case NODE_UNARY:
        return run_unary(node);
    case NODE_LIST:
        return run_list(node);
    case NODE_RECORD:
        return run_record(node);
    case NODE_TYPED:
        value = evaluate(first);
        return value_typed(value, evaluate(node_child(node, 1)));
    case NODE_IMPORT:
        return import_module(node);
    case NODE_ASSIGN:
        return assign_or_count(node);
    case NODE_OUTER:
        return run_assignment(node);
    case NODE_FUNCTION:
        return define_function(node);
    case NODE_CLASS:
        return define_class(node);
    case NODE_CONCAT:
    case NODE_MIX:
    case NODE_PAIR:
    case NODE_DEFAULT:
    case NODE_CASE:
    case NODE_PARAMETER:
        return run_parts(node);
    default:
        return run_control(node);
    }
}

const Value *evaluate(const Node *node) {
    if (--engine.fuel < 0 || engine.arena.total > MAX_MEMORY || stack_used() > ANALYSIS_STACK / 4 * 3)
        engine.problem = "following its data takes far more than its size explains";
    return engine.problem ? &unknown_value : value_settled(dispatch(node), engine.frame->facts);
}
