#include "scan/code/lower.h"

static unsigned flags_of(const Syntax *syntax) {
    const Syntax *modifiers = syntax_child(syntax, "modifiers");
    return (syntax_child(modifiers, "static") ? FLAG_STATIC : 0) |
           (syntax_child(modifiers, "private") ? FLAG_PRIVATE : 0);
}

static Node *marks_of(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_LIST, syntax, "", lower_all(lowerer, syntax_child(syntax, "modifiers"), NULL));
}

static Node *lower_scoped(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_MEMBER, syntax, text_of(lowerer, syntax_nth(syntax, 1)), PART("0"));
}

static Node *lower_invocation(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *callee = syntax_child(syntax, "object") ? MAKE(NODE_MEMBER, syntax, name, PART("object"))
                                                  : LEAF(NODE_NAME, syntax, name);
    return MAKE(NODE_CALL, syntax, "", callee, lower_all(lowerer, syntax_child(syntax, "arguments"), NULL));
}

static Node *lower_creation(Lowerer *lowerer, const Syntax *syntax) {
    Node *type = PART("type");
    if (syntax_child(syntax, "class_body"))
        type = MAKE(NODE_CLASS, syntax, type->text, MAKE(NODE_LIST, syntax, "", type), PART("class_body"));
    return MAKE(NODE_CALL, syntax, "", type, lower_all(lowerer, syntax_child(syntax, "arguments"), NULL));
}

static Node *lower_variables(Lowerer *lowerer, const Syntax *syntax) {
    Chain all = {0};
    /* A framework fills such a field, so its first value says nothing. */
    bool injected = syntax_child(syntax_child(syntax, "modifiers"), "annotation");
    FOR_CHILDREN (child, syntax) {
        Node *value = equal(child->field, "declarator") ? lower_part(lowerer, child, "value") : NULL;
        if (value)
            chain_add(&all,
                      flagged(MAKE(NODE_ASSIGN, child, "", lower_part(lowerer, child, "name"),
                                   injected && value->kind == NODE_WORD ? NOTHING : value, PART("type")),
                              FLAG_DECLARES | flags_of(syntax)));
    }
    return MAKE(NODE_BLOCK, syntax, "", all.first);
}

static Node *lower_for(Lowerer *lowerer, const Syntax *syntax) {
    if (syntax_is(syntax, "enhanced_for_statement"))
        return flagged(
            MAKE(NODE_BLOCK, syntax, "",
                 for_each(lowerer, syntax, PART("name"), PART("value"), PART("type"), PART("body"))),
            FLAG_SCOPED);
    return for_steps(lowerer, syntax, lower_all(lowerer, syntax, "init"), PART("condition"),
                     lower_all(lowerer, syntax, "update"), PART("body"));
}

static Node *lower_case(Lowerer *lowerer, const Syntax *syntax) {
    Chain labels = {0}, body = {0};
    FOR_CHILDREN (child, syntax)
        if (syntax_is(child, "switch_label"))
            chain_add(&labels, lower_all(lowerer, child, NULL));
        else if (child->named)
            chain_add(&body, lower(lowerer, child));
    return flagged(MAKE(NODE_CASE, syntax, "", MAKE(NODE_LIST, syntax, "", labels.first),
                        MAKE(NODE_BLOCK, syntax, "", body.first)),
                   syntax_is(syntax, "switch_rule") ? 0 : FLAG_CONTINUES);
}

static Node *lower_try(Lowerer *lowerer, const Syntax *syntax) {
    Node *body = MAKE(NODE_BLOCK, syntax, "", lower_all(lowerer, syntax_child(syntax, "resources"), NULL),
                      PART("body"));
    return MAKE(NODE_TRY, syntax, "", flagged(body, FLAG_SCOPED), PART("finally_clause"),
                lower_all(lowerer, syntax, "catch_clause"));
}

static Node *lower_parameter(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *rest = syntax_child(syntax, "variable_declarator");
    Node *name = rest            ? lower_part(lowerer, rest, "name")
                 : syntax->child ? PART("name")
                                 : lower(lowerer, syntax);
    return flagged(MAKE(NODE_PARAMETER, syntax, "", name, PART("type"), NOTHING, marks_of(lowerer, syntax)),
                   rest ? FLAG_REST : 0);
}

static Node *parameters_of(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *list = syntax_child(syntax, "parameters");
    Chain parameters = {0};
    if (syntax_is(list, "identifier"))
        chain_add(&parameters, lower_parameter(lowerer, list));
    FOR_CHILDREN (child, list)
        if (child->named)
            chain_add(&parameters, lower_parameter(lowerer, child));
    return MAKE(NODE_LIST, syntax, "", parameters.first);
}

static Node *lower_lambda(Lowerer *lowerer, const Syntax *syntax) {
    Node *body = PART("body");
    return flagged(MAKE(NODE_FUNCTION, syntax, "", parameters_of(lowerer, syntax),
                        LEAF(NODE_LIST, syntax, ""),
                        body->kind == NODE_BLOCK ? body : MAKE(NODE_RETURN, syntax, "", body)),
                   FLAG_ARROW);
}

/* Methods and fields have separate names, so a method's ends with a bracket. */
static Node *lower_method(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = syntax_is(syntax, "method_declaration")
                           ? text_of(lowerer, syntax_child(syntax, "name"))
                           : "constructor";
    Node *function = MAKE(NODE_FUNCTION, syntax, name, parameters_of(lowerer, syntax),
                          marks_of(lowerer, syntax), PART("body"), PART("type"));
    return declare(lowerer, syntax, arena_join(lowerer->arena, name, "(", ""),
                   flagged(function, flags_of(syntax)));
}

static Node *lower_class(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *bases =
        MAKE(NODE_LIST, syntax, "", lower_all(lowerer, syntax_child(syntax, "superclass"), NULL),
             lower_all(lowerer, syntax_child(syntax_child(syntax, "interfaces"), "type_list"), NULL));
    return declare(lowerer, syntax, name, MAKE(NODE_CLASS, syntax, name, bases, PART("body")));
}

static Node *lower_import(Lowerer *lowerer, const Syntax *syntax) {
    Node *path = PART("0"), *root = path;
    while (root->child)
        root = root->child;
    root->kind = NODE_IMPORT;
    return syntax_child(syntax, "asterisk") ? MAKE(NODE_IMPORT_ALL, syntax, "", path)
                                            : declare(lowerer, syntax, path->text, path);
}

const Row java_rows[] = {
    {"identifier type_identifier this super integral_type floating_point_type boolean_type",
     NODE_NAME,
     {"="}},
    {"decimal_integer_literal hex_integer_literal decimal_floating_point_literal", NODE_NUMBER, {"="}},
    {"true false null_literal", .lower = lower_word},
    {"string_literal character_literal", .lower = lower_quoted},
    {"field_access", NODE_MEMBER, {"object", "=field"}},
    {"scoped_identifier scoped_type_identifier", .lower = lower_scoped},
    {"array_access", NODE_INDEX, {"array", "index"}},
    {"method_invocation", .lower = lower_invocation},
    {"object_creation_expression", .lower = lower_creation},
    {"explicit_constructor_invocation", NODE_CALL, {"constructor", "arguments*"}},
    {"array_initializer", NODE_LIST, {"*"}},
    {"array_creation_expression", SAME_AS, {"value"}},
    {"binary_expression", NODE_BINARY, {"left", "right", "=operator"}},
    {"unary_expression", NODE_UNARY, {"operand", "=operator"}},
    {"update_expression", .lower = lower_update},
    {"cast_expression", NODE_TYPED, {"value", "type"}},
    {"ternary_expression if_statement", NODE_IF, {"condition", "consequence", "alternative"}},
    {"parenthesized_expression expression_statement generic_type annotation marker_annotation finally_clause",
     SAME_AS,
     {"0"}},
    {"assignment_expression", NODE_ASSIGN, {"left", "right", "=operator"}},
    {"resource", NODE_ASSIGN, {"name", "value", "type"}, FLAG_DECLARES},
    {"instanceof_expression", NODE_ASSIGN, {"name", "left"}, FLAG_DECLARES},
    {"local_variable_declaration field_declaration constant_declaration", .lower = lower_variables},
    {"block constructor_body", NODE_BLOCK, {"*"}, FLAG_SCOPED},
    {"class_body interface_body enum_body enum_body_declarations static_initializer synchronized_statement "
     "ERROR",
     NODE_BLOCK,
     {"*"}},
    {"for_statement enhanced_for_statement", .lower = lower_for},
    {"while_statement", NODE_LOOP, {"condition", "body"}},
    {"do_statement", .lower = lower_do},
    {"switch_expression", NODE_SWITCH, {"condition", "body*"}},
    {"switch_block_statement_group switch_rule", .lower = lower_case},
    {"try_statement try_with_resources_statement", .lower = lower_try},
    {"catch_clause", SAME_AS, {"body"}},
    {"labeled_statement", NODE_LABEL, {"1"}},
    {"return_statement", NODE_RETURN, {"0"}},
    {"throw_statement", NODE_THROW, {"0"}},
    {"yield_statement", NODE_BREAK, {"0"}},
    {"break_statement", NODE_BREAK},
    {"continue_statement", NODE_CONTINUE},
    {"lambda_expression", .lower = lower_lambda},
    {"method_declaration constructor_declaration compact_constructor_declaration", .lower = lower_method},
    {"class_declaration interface_declaration enum_declaration record_declaration", .lower = lower_class},
    {"import_declaration", .lower = lower_import},
    {"package_declaration array_type annotation_type_declaration class_literal method_reference",
     NODE_NOTHING},
    {0},
};
