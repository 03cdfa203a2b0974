/* A struct is a class with fields only. Its methods are the package's, under the names "Type.Method". */
#include "scan/code/imports.h"
#include "scan/code/lower.h"

static Node *lower_list(Lowerer *lowerer, const Syntax *syntax) {
    return syntax_nth(syntax, 1) ? MAKE(NODE_LIST, syntax, "", lower_all(lowerer, syntax, NULL)) : PART("0");
}

static Node *lower_unary(Lowerer *lowerer, const Syntax *syntax) {
    const char *sign = text_of(lowerer, syntax_child(syntax, "operator"));
    return equal(sign, "&") || equal(sign, "*") || equal(sign, "<-")
               ? PART("operand")
               : MAKE(NODE_UNARY, syntax, sign, PART("operand"));
}

static Node *lower_literal(Lowerer *lowerer, const Syntax *whole) {
    const Syntax *body = syntax_is(whole, "literal_value") ? whole : syntax_child(whole, "body");
    const Syntax *type = syntax_child(whole, "type");
    Node *items = lower_all(lowerer, body, NULL);
    bool is_list = items ? items->kind != NODE_PAIR : syntax_is(type, "slice_type");
    for (Node *item = items; item && !syntax_is(type, "map_type"); item = item->next)
        if (item->kind == NODE_PAIR && item->child->kind == NODE_NAME)
            item->child->kind = NODE_TEXT;
    return is_list ? MAKE(NODE_LIST, whole, "", items)
                   : MAKE(NODE_RECORD, whole, "", lower(lowerer, type), items);
}

static Node *lower_names(Lowerer *lowerer, const Syntax *syntax) {
    Node *names = lower_all(lowerer, syntax, "name");
    return flagged(MAKE(NODE_ASSIGN, syntax, "",
                        names && !names->next ? names : MAKE(NODE_LIST, syntax, "", names), PART("value"),
                        PART("type")),
                   FLAG_DECLARES);
}

static Node *lower_if(Lowerer *lowerer, const Syntax *syntax) {
    return flagged(
        MAKE(NODE_BLOCK, syntax, "", PART("initializer"),
             MAKE(NODE_IF, syntax, "", PART("condition"), PART("consequence"), PART("alternative"))),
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
    /* The first of two is an index or a key, and the second is the element. */
    Node *target = PART("left");
    target = target->kind == NODE_LIST ? target->child->next : target;
    target->next = NULL;
    return flagged(MAKE(NODE_BLOCK, whole, "", for_each(lowerer, whole, target, PART("right"), NULL, body)),
                   FLAG_SCOPED);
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
        FOR_NODES(each, results.first)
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

static Node *lower_type(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    const Syntax *type = syntax_child(syntax, "type");
    Chain bases = {0}, fields = {0};
    if (!syntax_is(type, "struct_type"))
        chain_add(&bases, lower(lowerer, type));
    FOR_CHILDREN (field, syntax_child(type, "field_declaration_list"))
        chain_add(syntax_child(field, "name") ? &fields : &bases, syntax_child(field, "name")
                                                                      ? lower_names(lowerer, field)
                                                                      : lower_part(lowerer, field, "type"));
    return declare(lowerer, syntax, name,
                   MAKE(NODE_CLASS, syntax, name, MAKE(NODE_LIST, syntax, "", bases.first),
                        MAKE(NODE_BLOCK, syntax, "", fields.first)));
}

static Node *lower_import(Lowerer *lowerer, const Syntax *syntax) {
    const char *path = PART("path")->text, *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *module = LEAF(NODE_IMPORT, syntax, path);
    return equal(name, ".") ? MAKE(NODE_IMPORT_ALL, syntax, "", module)
                            : declare(lowerer, syntax,
                                      *name ? name : module_name(lowerer->arena, LANGUAGE_GO, path), module);
}

const Row go_rows[] = {
    {"identifier type_identifier field_identifier package_identifier", NODE_NAME, {"="}},
    {"int_literal float_literal", NODE_NUMBER, {"="}},
    {"true false nil", .lower = lower_word},
    {"interpreted_string_literal raw_string_literal rune_literal", .lower = lower_quoted},
    {"selector_expression", NODE_MEMBER, {"operand", "=field"}},
    {"qualified_type", NODE_MEMBER, {"package", "=name"}},
    {"index_expression", NODE_INDEX, {"operand", "index"}},
    {"slice_expression", NODE_MIX, {"operand"}},
    {"call_expression", NODE_CALL, {"function", "arguments*"}},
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
    {"assignment_statement", NODE_ASSIGN, {"left", "right", "=operator"}},
    {"send_statement", NODE_ASSIGN, {"channel", "value"}},
    {"short_var_declaration receive_statement", NODE_ASSIGN, {"left", "right"}, FLAG_DECLARES},
    {"var_spec const_spec", .lower = lower_names},
    {"block", NODE_BLOCK, {"*"}, FLAG_SCOPED},
    {"statement_list var_declaration var_spec_list const_declaration type_declaration import_declaration "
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
    {"import_spec", .lower = lower_import},
    {"package_clause slice_type array_type map_type struct_type interface_type function_type channel_type",
     NODE_NOTHING},
    {0},
};
