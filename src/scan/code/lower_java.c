#include "scan/code/lower_java.h"

#include <ctype.h>

#define MAX_ARRAY 16

unsigned java_flags_of(const Syntax *syntax) {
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

bool java_is_among(const char *word, const char *words) {
    const char *at = *word ? strstr(words, word) : NULL;
    while (at && ((at > words && at[-1] != ' ') || (at[strlen(word)] && at[strlen(word)] != ' ')))
        at = strstr(at + 1, word);
    return at;
}

const Syntax *java_find_mark(Lowerer *lowerer, const Syntax *syntax, const char *names) {
    FOR_CHILDREN (mark, syntax_child(syntax, "modifiers"))
        if (java_is_among(text_of(lowerer, syntax_child(mark, "name")), names))
            return mark;
    return NULL;
}

Node *java_make_function(Lowerer *lowerer, const Syntax *syntax, const char *name, Node *parameters,
                         Node *body) {
    return MAKE(NODE_FUNCTION, syntax, name, MAKE(NODE_LIST, syntax, "", parameters),
                LEAF(NODE_LIST, syntax, ""), body);
}

Node *java_make_parameter(Lowerer *lowerer, const Syntax *syntax, const char *name) {
    return MAKE(NODE_PARAMETER, syntax, "", LEAF(NODE_NAME, syntax, name));
}

/* As a lambda of one parameter. String::trim calls that parameter's method, and Long::valueOf passes it. */
static Node *lower_reference(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = text_of(lowerer, syntax_nth(syntax, 1));
    Node *owner = PART("0"), *item = LEAF(NODE_NAME, syntax, "the item");
    bool is_type = isupper((uint8_t)*owner->text) && islower((uint8_t)owner->text[1]);
    Node *call = !*name ? MAKE(NODE_CALL, syntax, "", owner, item)
                 : is_type && (equal(owner->text, "String") || starts_with(name, "get"))
                     ? MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, name, item))
                     : MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, name, owner), item);
    return flagged(java_make_function(lowerer, syntax, "", java_make_parameter(lowerer, syntax, item->text),
                                      MAKE(NODE_RETURN, syntax, "", call)),
                   FLAG_ARROW | FLAG_PRIVATE);
}

static Node *lower_delegation(Lowerer *lowerer, const Syntax *syntax) {
    return java_call_method(lowerer, syntax, PART("constructor"), "constructor",
                            lower_all(lowerer, syntax_child(syntax, "arguments"), NULL));
}

static Node *lower_array(Lowerer *lowerer, const Syntax *syntax) {
    Node *size = lower_part(lowerer, syntax_child(syntax, "dimensions_expr"), "0");
    long count = size->kind == NODE_NUMBER ? strtol(size->text, NULL, 10) : 0;
    Chain items = {0};
    for (long i = 0; i < count && count <= MAX_ARRAY; i++)
        chain_add(&items, NOTHING);
    return items.first ? MAKE(NODE_LIST, syntax, "", items.first) : PART("value");
}

/* Spring's @Value("${name:fallback}"). */
static Node *setting_of(Lowerer *lowerer, const Syntax *syntax) {
    Node *text =
        lower_part(lowerer, syntax_child(java_find_mark(lowerer, syntax, "Value"), "arguments"), "0");
    const char *colon = starts_with(text->text, "${") ? strchr(text->text, ':') : NULL;
    if (!colon || strchr(colon, '{'))
        return NOTHING;
    text->text = arena_text(lowerer->arena, colon + 1, strcspn(colon + 1, "}"));
    return MAKE(NODE_IF, syntax, "", NOTHING, text, NOTHING);
}

/* A collection of numbers is as harmless as one. */
Node *java_parameter_type(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *type = syntax_child(syntax, "type"), *arguments = syntax_child(type, "type_arguments");
    const Syntax *item = arguments ? syntax_nth(arguments, 0) : syntax_child(type, "element");
    bool holds =
        !arguments || java_is_among(text_of(lowerer, syntax_nth(type, 0)), "List Set Collection Optional");
    return lower(lowerer, holds && java_is_among(text_of(lowerer, item), "int long Integer Long Double UUID")
                              ? item
                              : type);
}

static Node *lower_invocation(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *arguments = lower_all(lowerer, syntax_child(syntax, "arguments"), NULL);
    return syntax_child(syntax, "object")
               ? java_call_method(lowerer, syntax, PART("object"), name, arguments)
               : MAKE(NODE_CALL, syntax, "", LEAF(NODE_NAME, syntax, name), arguments);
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
            chain_add(&all, flagged(MAKE(NODE_ASSIGN, child, "", lower_part(lowerer, child, "name"),
                                         injected && (value->kind == NODE_WORD || !value->kind)
                                             ? setting_of(lowerer, syntax)
                                             : value,
                                         PART("type")),
                                    FLAG_DECLARES | java_flags_of(syntax)));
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

static Node *lower_switch(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_SWITCH, syntax, "", declare(lowerer, syntax, "the subject", PART("condition")),
                lower_all(lowerer, syntax_child(syntax, "body"), NULL));
}

static Node *bind_pattern(Lowerer *lowerer, const Syntax *syntax) {
    return syntax ? flagged(MAKE(NODE_ASSIGN, syntax, "", PART("1"), LEAF(NODE_NAME, syntax, "the subject"),
                                 PART("0")),
                            FLAG_DECLARES)
                  : NULL;
}

static Node *lower_case(Lowerer *lowerer, const Syntax *syntax) {
    Chain labels = {0}, body = {0};
    FOR_CHILDREN (child, syntax)
        if (syntax_is(child, "switch_label")) {
            chain_add(&labels, lower_all(lowerer, child, NULL));
            chain_add(&body,
                      bind_pattern(lowerer, syntax_child(syntax_child(child, "pattern"), "type_pattern")));
        } else if (child->named) {
            chain_add(&body, lower(lowerer, child));
        }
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

static Node *lower_throw(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_THROW, syntax, "",
                flagged(declare(lowerer, syntax, "what is thrown", PART("0")), FLAG_HOISTED));
}

static Node *lower_catch(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *name = syntax_child(syntax_child(syntax, "catch_formal_parameter"), "name");
    Node *take = declare(lowerer, syntax, text_of(lowerer, name),
                         MAKE(NODE_MIX, syntax, "", LEAF(NODE_NAME, syntax, "what is thrown")));
    return flagged(MAKE(NODE_BLOCK, syntax, "", take, PART("body")), FLAG_SCOPED);
}

static Node *lower_parameter(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *rest = syntax_child(syntax, "variable_declarator");
    Node *name = rest            ? lower_part(lowerer, rest, "name")
                 : syntax->child ? PART("name")
                                 : lower(lowerer, syntax);
    return flagged(MAKE(NODE_PARAMETER, syntax, "", name, java_parameter_type(lowerer, syntax), NOTHING,
                        marks_of(lowerer, syntax)),
                   rest ? FLAG_REST : 0);
}

Node *java_parameters_of(Lowerer *lowerer, const Syntax *syntax) {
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
    return flagged(MAKE(NODE_FUNCTION, syntax, "", java_parameters_of(lowerer, syntax),
                        LEAF(NODE_LIST, syntax, ""),
                        body->kind == NODE_BLOCK ? body : MAKE(NODE_RETURN, syntax, "", body)),
                   FLAG_ARROW);
}

/* Methods and fields have separate names, so a method's ends with a bracket. */
static Node *lower_method(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = syntax_is(syntax, "method_declaration")
                           ? text_of(lowerer, syntax_child(syntax, "name"))
                           : "constructor";
    Node *function = MAKE(NODE_FUNCTION, syntax, name, java_parameters_of(lowerer, syntax),
                          marks_of(lowerer, syntax), PART("body"), PART("type"));
    return declare(lowerer, syntax, arena_join(lowerer->arena, name, "(", ""),
                   flagged(function, java_flags_of(syntax)));
}

static Node *lower_class(Lowerer *lowerer, const Syntax *syntax) {
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *bases =
        MAKE(NODE_LIST, syntax, "", lower_all(lowerer, syntax_child(syntax, "superclass"), NULL),
             lower_all(lowerer, syntax_child(syntax_child(syntax, "interfaces"), "type_list"), NULL));
    Node *members = MAKE(NODE_BLOCK, syntax, "", PART("body")->child, java_implied_members(lowerer, syntax));
    return declare(lowerer, syntax, name,
                   flagged(MAKE(NODE_CLASS, syntax, name, bases, members),
                           syntax_is(syntax, "enum_declaration") ? FLAG_ENUM : 0));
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
    {"explicit_constructor_invocation", .lower = lower_delegation},
    {"method_reference", .lower = lower_reference},
    {"array_initializer", NODE_LIST, {"*"}},
    {"array_creation_expression", .lower = lower_array},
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
    {"switch_expression", .lower = lower_switch},
    {"switch_block_statement_group switch_rule", .lower = lower_case},
    {"try_statement try_with_resources_statement", .lower = lower_try},
    {"catch_clause", .lower = lower_catch},
    {"labeled_statement", NODE_LABEL, {"1"}},
    {"return_statement", NODE_RETURN, {"0"}},
    {"throw_statement", .lower = lower_throw},
    {"yield_statement", NODE_BREAK, {"0"}},
    {"break_statement", NODE_BREAK},
    {"continue_statement", NODE_CONTINUE},
    {"lambda_expression", .lower = lower_lambda},
    {"method_declaration constructor_declaration", .lower = lower_method},
    {"class_declaration interface_declaration enum_declaration record_declaration", .lower = lower_class},
    {"import_declaration", .lower = lower_import},
    {"package_declaration array_type annotation_type_declaration class_literal "
     "compact_constructor_declaration",
     NODE_NOTHING},
    {0},
};
