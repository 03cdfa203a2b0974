/* A struct is a class with fields only. Its methods are the package's, under the names "Type.Method". */
#include <stdio.h>

#include "scan/code/imports.h"
#include "scan/code/lower.h"

static Node *lower_list(Lowerer *lowerer, const Syntax *syntax) {
    return syntax_nth(syntax, 1) ? MAKE(NODE_LIST, syntax, "", lower_all(lowerer, syntax, NULL)) : PART("0");
}

static Node *lower_unary(Lowerer *lowerer, const Syntax *syntax) {
    const char *sign = text_of(lowerer, syntax_child(syntax, "operator"));
    return equal(sign, "&") || equal(sign, "*") || equal(sign, "<-")
               ? flagged(PART("operand"), *sign == '&' ? FLAG_ADDRESS : 0)
               : MAKE(NODE_UNARY, syntax, sign, PART("operand"));
}

/* a[b:c] is a.slice(b, c). */
static Node *lower_slice(Lowerer *lowerer, const Syntax *syntax) {
    if (!syntax_child(syntax, "start") && !syntax_child(syntax, "end"))
        return PART("operand");
    return MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, "slice", PART("operand")),
                syntax_child(syntax, "start") ? PART("start") : LEAF(NODE_NUMBER, syntax, "0"),
                syntax_child(syntax, "end") ? PART("end") : NULL);
}

/* a[len(a)-1] is a[-1]. */
static Node *lower_index(Lowerer *lowerer, const Syntax *syntax) {
    Node *list = PART("operand"), *index = PART("index");
    const Node *length = node_child(index, 0);
    if (list->kind == NODE_NAME && index->kind == NODE_BINARY && equal(index->text, "-") &&
        length->kind == NODE_CALL && equal(length->child->text, "len") &&
        equal(node_child(length, 1)->text, list->text))
        index = MAKE(NODE_UNARY, syntax, "-", length->next);
    return MAKE(NODE_INDEX, syntax, "", list, index);
}

/* The items of []Point{{1, 2}} are of a type that they do not name. */
static Node *lower_items(Lowerer *lowerer, const Syntax *body, const Syntax *element) {
    Chain items = {0};
    FOR_CHILDREN (child, body) {
        Node *item = child->named ? lower(lowerer, child) : NULL;
        bool is_bare = element && syntax_is(syntax_nth(child, 0), "literal_value");
        chain_add(&items, is_bare ? MAKE(NODE_TYPED, child, "", item, lower(lowerer, element)) : item);
    }
    return items.first;
}

static Node *lower_literal(Lowerer *lowerer, const Syntax *whole) {
    const Syntax *body = syntax_is(whole, "literal_value") ? whole : syntax_child(whole, "body");
    const Syntax *type = syntax_child(whole, "type");
    Node *items = lower_items(lowerer, body, syntax_child(type, "element"));
    bool is_list = items ? items->kind != NODE_PAIR : syntax_is(type, "slice_type");
    for (Node *item = items; item && !syntax_is(type, "map_type"); item = item->next)
        if (item->kind == NODE_PAIR && item->child->kind == NODE_NAME)
            item->child->kind = NODE_TEXT;
    if (is_list && (syntax_is(type, "type_identifier") || syntax_is(type, "qualified_type")))
        return MAKE(NODE_TYPED, whole, "", MAKE(NODE_LIST, whole, "", items), lower(lowerer, type));
    return is_list ? MAKE(NODE_LIST, whole, "", items)
                   : MAKE(NODE_RECORD, whole, "", lower(lowerer, type), items);
}

static bool is_written(Lowerer *lowerer, const Syntax *syntax, const char *text) {
    return equal(text_of(lowerer, syntax), text);
}

/* f(words[0], words[1:]...) passes just what f(words...) does. */
static Node *lower_arguments(Lowerer *lowerer, const Syntax *list) {
    Node *arguments = lower_all(lowerer, list, NULL);
    for (Node *first = arguments; first && first->next; first = first->next) {
        if (first->kind != NODE_INDEX || first->next->kind != NODE_SPREAD ||
            !equal(first->child->next->text, "0"))
            continue;
        if (is_written(lowerer, syntax_child(list, "variadic_argument"),
                       arena_join(lowerer->arena, first->child->text, "[1:]...", ""))) {
            first->kind = NODE_SPREAD;
            first->next = first->child->next = NULL;
        }
    }
    return arguments;
}

static Node *lower_call(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *function = syntax_child(syntax, "function"), *list = syntax_child(syntax, "arguments");
    if (is_written(lowerer, function, "new"))
        return MAKE(NODE_RECORD, syntax, "", lower_part(lowerer, list, "0"));
    if (is_written(lowerer, function, "make") && is_written(lowerer, syntax_nth(list, 0), "[]string") &&
        is_written(lowerer, syntax_nth(list, 1), "0"))
        return LEAF(NODE_LIST, syntax, "");
    return MAKE(NODE_CALL, syntax, "", PART("function"), lower_arguments(lowerer, list));
}

static Node *lower_assignment(Lowerer *lowerer, const Syntax *syntax) {
    Node *target = PART("left");
    if (target->kind == NODE_NAME &&
        syntax_is(syntax_nth(syntax_child(syntax, "left"), 0), "unary_expression"))
        target = MAKE(NODE_ELEMENT, syntax, "", target);
    return MAKE(NODE_ASSIGN, syntax, text_of(lowerer, syntax_child(syntax, "operator")), target,
                PART("right"));
}

/* A slice of numbers is as harmless as one. */
static Node *lower_slice_type(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *element = syntax_child(syntax, "element");
    return is_written(lowerer, element, "int") || is_written(lowerer, element, "int64")
               ? lower(lowerer, element)
               : NOTHING;
}

static Node *lower_names(Lowerer *lowerer, const Syntax *syntax) {
    Node *names = lower_all(lowerer, syntax, "name"), *value = PART("value");
    if (!value->kind && syntax_is(syntax, "var_spec") &&
        is_written(lowerer, syntax_child(syntax, "type"), "[]string"))
        value = LEAF(NODE_LIST, syntax, "");
    return flagged(MAKE(NODE_ASSIGN, syntax, "",
                        names && !names->next ? names : MAKE(NODE_LIST, syntax, "", names), value,
                        PART("type")),
                   FLAG_DECLARES);
}

/* Only a plain iota is counted. */
static Node *lower_constants(Lowerer *lowerer, const Syntax *syntax) {
    Node *constants = lower_all(lowerer, syntax, NULL);
    bool counts = false;
    unsigned place = 0;
    for (Node *each = constants; each; each = each->next) {
        if (each->kind != NODE_ASSIGN)
            continue;
        Node *value = each->child->next;
        char digits[16];
        snprintf(digits, sizeof digits, "%u", place++);
        counts = value->kind ? value->kind == NODE_NAME && equal(value->text, "iota") : counts;
        if (counts) {
            value->kind = NODE_NUMBER;
            value->text = arena_join(lowerer->arena, digits, "", "");
        }
    }
    return MAKE(NODE_BLOCK, syntax, "", constants);
}

static Node *lower_if(Lowerer *lowerer, const Syntax *syntax) {
    return flagged(
        MAKE(NODE_BLOCK, syntax, "", PART("initializer"),
             MAKE(NODE_IF, syntax, "", PART("condition"), PART("consequence"), PART("alternative"))),
        FLAG_SCOPED);
}

static bool is_index_name(Lowerer *lowerer, const Node *name) {
    return strstr(" _ i j idx index ", arena_join(lowerer->arena, " ", name->text, " "));
}

/* The first of two variables is an index or a key. A key is part of the container, but none of its items. */
static Node *lower_range(Lowerer *lowerer, const Syntax *syntax, Node *body) {
    Node *target = PART("left"), *container = PART("right");
    if (target->kind == NODE_LIST) {
        Node *key = target->child;
        target = TAKE(key->next);
        target->next = NULL;
        if (!is_index_name(lowerer, key)) {
            container = declare(lowerer, syntax, "the range", container);
            body = MAKE(NODE_BLOCK, syntax, "",
                        declare(lowerer, syntax, key->text,
                                MAKE(NODE_MEMBER, syntax, "(key)", LEAF(NODE_NAME, syntax, "the range"))),
                        body);
        }
    } else if (is_index_name(lowerer, target)) {
        container = MAKE(NODE_UNARY, syntax, "range", container);
    }
    return flagged(MAKE(NODE_BLOCK, syntax, "", for_each(lowerer, syntax, target, container, NULL, body)),
                   FLAG_SCOPED);
}

static Node *lower_for(Lowerer *lowerer, const Syntax *whole) {
    const Syntax *syntax = syntax_nth(whole, 0);
    Node *body = lower_part(lowerer, whole, "body");
    if (syntax_is(syntax, "for_clause"))
        return for_steps(lowerer, whole, PART("initializer"), PART("condition"), PART("update"), body);
    if (!syntax_is(syntax, "range_clause"))
        return MAKE(NODE_LOOP, whole, "",
                    syntax_nth(whole, 1) ? lower(lowerer, syntax) : LEAF(NODE_WORD, whole, "true"), body);
    return lower_range(lowerer, syntax, body);
}

static Node *lower_case(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *list = syntax_child(syntax, "statement_list");
    Node *labels = syntax_is(syntax, "default_case") ? NULL
                   : syntax_is(syntax, "expression_case")
                       ? lower_all(lowerer, syntax_child(syntax, "value"), NULL)
                       : NOTHING;
    Node *body =
        flagged(MAKE(NODE_BLOCK, syntax, "", PART("communication"), lower(lowerer, list)), FLAG_SCOPED);
    return flagged(MAKE(NODE_CASE, syntax, "", MAKE(NODE_LIST, syntax, "", labels), body),
                   syntax_child(list, "fallthrough_statement") ? FLAG_CONTINUES : 0);
}

static Node *lower_switch(Lowerer *lowerer, const Syntax *syntax) {
    Chain cases = {0};
    FOR_CHILDREN (child, syntax)
        if (ends_with(child->type, "_case"))
            chain_add(&cases, lower_case(lowerer, child));
    Node *value = syntax_child(syntax, "value") ? PART("value") : LEAF(NODE_WORD, syntax, "true");
    if (syntax_child(syntax, "alias"))
        value = flagged(MAKE(NODE_ASSIGN, syntax, "", PART("alias"), value), FLAG_DECLARES);
    return flagged(
        MAKE(NODE_BLOCK, syntax, "", PART("initializer"), MAKE(NODE_SWITCH, syntax, "", value, cases.first)),
        FLAG_SCOPED);
}

static void add_parameters(Lowerer *lowerer, const Syntax *list, Chain *parameters) {
    FOR_CHILDREN (syntax, list) {
        Node *names = lower_all(lowerer, syntax, "name");
        for (Node *name = names ? names : NOTHING, *next; syntax->named && name; name = next) {
            next = TAKE(name->next);
            chain_add(parameters,
                      flagged(MAKE(NODE_PARAMETER, syntax, "", name, PART("type")),
                              syntax_is(syntax, "variadic_parameter_declaration") ? FLAG_REST : 0));
        }
    }
}

/* Named results are variables, and what a bare return gives. */
static void fill_returns(Lowerer *lowerer, Node *node, const Node *results) {
    if (node->kind == NODE_RETURN && node->child->kind == NODE_NOTHING) {
        Chain names = {0};
        for (const Node *result = results; result && (!names.first || !names.first->next);
             result = result->next)
            chain_add(&names, LEAF(NODE_NAME, NULL, result->child->text));
        node->child = results->next ? MAKE(NODE_LIST, NULL, "", names.first) : names.first;
    }
    for (Node *child = node->child; child && node->kind != NODE_FUNCTION; child = child->next)
        fill_returns(lowerer, child, results);
}

static Node *lower_function(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *receiver = syntax_child(syntax, "receiver"), *result = syntax_child(syntax, "result");
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    Chain parameters = {0}, results = {0}, variables = {0};
    add_parameters(lowerer, receiver, &parameters);
    const char *owner = parameters.first ? parameters.first->child->next->text : NULL;
    add_parameters(lowerer, syntax_child(syntax, "parameters"), &parameters);
    add_parameters(lowerer, syntax_is(result, "parameter_list") ? result : NULL, &results);
    Node *body = PART("body");
    if (results.first && results.first->child->kind == NODE_NAME) {
        fill_returns(lowerer, body, results.first);
        FOR_NODES (each, results.first)
            chain_add(&variables, declare(lowerer, syntax, each->child->text, NOTHING));
        body = MAKE(NODE_BLOCK, syntax, "", variables.first, body);
    }
    Node *type = results.first ? results.first->child->next : lower(lowerer, result);
    Node *function = flagged(MAKE(NODE_FUNCTION, syntax, name, MAKE(NODE_LIST, syntax, "", parameters.first),
                                  LEAF(NODE_LIST, syntax, ""), body, type),
                             FLAG_ARROW | (owner ? FLAG_RECEIVER : 0));
    return !*name ? function
                  : declare(lowerer, syntax, owner ? arena_join(lowerer->arena, owner, ".", name) : name,
                            function);
}

static Node *lower_class(Lowerer *lowerer, const Syntax *syntax, const char *name, const Syntax *type) {
    Chain bases = {0}, fields = {0};
    if (!syntax_is(type, "struct_type"))
        chain_add(&bases, lower(lowerer, type));
    FOR_CHILDREN (field, syntax_child(type, "field_declaration_list"))
        chain_add(syntax_child(field, "name") ? &fields : &bases, syntax_child(field, "name")
                                                                      ? lower_names(lowerer, field)
                                                                      : lower_part(lowerer, field, "type"));
    return flagged(MAKE(NODE_CLASS, syntax, name, MAKE(NODE_LIST, syntax, "", bases.first),
                        MAKE(NODE_BLOCK, syntax, "", fields.first)),
                   syntax_child(type, "method_elem") ? FLAG_ABSTRACT : 0);
}

static Node *lower_type(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    return declare(lowerer, syntax, name, lower_class(lowerer, syntax, name, syntax_child(syntax, "type")));
}

static Node *lower_struct(Lowerer *lowerer, const Syntax *syntax) {
    return lower_class(lowerer, syntax, "struct", syntax);
}

static Node *lower_import(Lowerer *lowerer, const Syntax *syntax) {
    const char *path = PART("path")->text, *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *module = LEAF(NODE_IMPORT, syntax, path);
    return equal(name, ".") ? MAKE(NODE_IMPORT_ALL, syntax, "", module)
                            : declare(lowerer, syntax,
                                      *name ? name : module_name(lowerer->arena, LANGUAGE_GO, path), module);
}

const Row go_rows[] = {
    {"identifier type_identifier field_identifier package_identifier iota", NODE_NAME, {"="}},
    {"int_literal float_literal", NODE_NUMBER, {"="}},
    {"true false nil", .lower = lower_word},
    {"interpreted_string_literal raw_string_literal rune_literal", .lower = lower_quoted},
    {"selector_expression", NODE_MEMBER, {"operand", "=field"}},
    {"qualified_type", NODE_MEMBER, {"package", "=name"}},
    {"index_expression", .lower = lower_index},
    {"slice_expression", .lower = lower_slice},
    {"call_expression", .lower = lower_call},
    {"keyed_element", NODE_PAIR, {"0", "1"}},
    {"variadic_argument", NODE_SPREAD, {"0"}},
    {"expression_list", .lower = lower_list},
    {"composite_literal literal_value", .lower = lower_literal},
    {"binary_expression", NODE_BINARY, {"left", "right", "=operator"}},
    {"unary_expression", .lower = lower_unary},
    {"inc_statement dec_statement", .lower = lower_update},
    {"type_assertion_expression type_conversion_expression", NODE_TYPED, {"operand", "type"}},
    {"parenthesized_expression parenthesized_type expression_statement pointer_type generic_type "
     "literal_element "
     "go_statement defer_statement",
     SAME_AS,
     {"0"}},
    {"assignment_statement", .lower = lower_assignment},
    {"slice_type", .lower = lower_slice_type},
    {"send_statement", NODE_ASSIGN, {"channel", "value"}},
    {"short_var_declaration receive_statement", NODE_ASSIGN, {"left", "right"}, FLAG_DECLARES},
    {"var_spec const_spec", .lower = lower_names},
    {"const_declaration", .lower = lower_constants},
    {"block", NODE_BLOCK, {"*"}, FLAG_SCOPED},
    {"statement_list var_declaration var_spec_list type_declaration import_declaration "
     "import_spec_list ERROR",
     NODE_BLOCK,
     {"*"}},
    {"if_statement", .lower = lower_if},
    {"for_statement", .lower = lower_for},
    {"expression_switch_statement type_switch_statement select_statement", .lower = lower_switch},
    {"labeled_statement", NODE_LABEL, {"1"}},
    {"return_statement", NODE_RETURN, {"0"}},
    {"break_statement", NODE_BREAK},
    {"continue_statement", NODE_CONTINUE},
    {"func_literal function_declaration method_declaration", .lower = lower_function},
    {"type_spec type_alias", .lower = lower_type},
    {"struct_type", .lower = lower_struct},
    {"import_spec", .lower = lower_import},
    {"package_clause array_type map_type interface_type function_type channel_type", NODE_NOTHING},
    {0},
};
