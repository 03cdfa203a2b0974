/* JavaScript and TypeScript. What a module exports are its names, and one more: "exports", or "default". */
#include <ctype.h>

#include "scan/code/lower.h"

static Node *lower_template(Lowerer *lowerer, const Syntax *syntax) {
    Chain parts = {0};
    uint32_t start = syntax->start + 1;
    FOR_CHILDREN (child, syntax) {
        if (!syntax_is(child, "template_substitution"))
            continue;
        chain_add(&parts, text_between(lowerer, start, child->start, false));
        chain_add(&parts, lower_part(lowerer, child, "0"));
        start = child->end;
    }
    Node *rest = text_between(lowerer, smaller(start, syntax->end) == start ? start : syntax->end,
                              syntax->end - (syntax->end > 0), false);
    return parts.first ? MAKE(NODE_CONCAT, syntax, "", parts.first, rest) : rest;
}

static Node *lower_regex(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *pattern = syntax_child(syntax, "pattern");
    return pattern ? text_between(lowerer, pattern->start, pattern->end, true) : NOTHING;
}

static Node *lower_member(Lowerer *lowerer, const Syntax *syntax) {
    Node *object = PART("0");
    const Syntax *key = syntax_child(syntax, "property");
    const char *name = text_of(lowerer, key ? key : syntax_child(syntax, "name"));
    return object->kind == NODE_NAME && equal(object->text, "module") && equal(name, "exports")
               ? LEAF(NODE_NAME, syntax, name)
               : MAKE(NODE_MEMBER, syntax, name, object);
}

static bool replaces_once(Lowerer *lowerer, const Syntax *pattern) {
    return syntax_is(pattern, "string") ||
           (syntax_is(pattern, "regex") && !strchr(text_of(lowerer, syntax_child(pattern, "flags")), 'g'));
}

/* What compilers and promise libraries put around a module. It has the same members afterwards. */
static bool wraps_module(const char *name) {
    return equal(name, "__importStar") || equal(name, "_interopRequireWildcard") || equal(name, "__toESM") ||
           equal(name, "promisifyAll");
}

static bool wraps_default(const char *name) {
    return equal(name, "__importDefault") || equal(name, "_interopRequireDefault");
}

static bool calls_base(const Node *callee, const Node *arguments) {
    return callee->kind == NODE_MEMBER && equal(callee->text, "call") && callee->child->kind == NODE_NAME &&
           isupper((uint8_t)*callee->child->text) && arguments && equal(arguments->text, "this");
}

/* Base.call(this, a) runs Base as a method of the object. */
static Node *call_base(Lowerer *lowerer, const Syntax *syntax, Node *base, Node *object) {
    Node *arguments = TAKE(object->next);
    Node *method = MAKE(NODE_MEMBER, syntax, "the base", LEAF(NODE_NAME, syntax, "this"));
    return MAKE(NODE_BLOCK, syntax, "", MAKE(NODE_ASSIGN, syntax, "", method, base),
                MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, "the base", object), arguments));
}

/* list.push.apply(list, more) */
static bool pushes_all(const Node *callee, const Node *arguments) {
    return callee->kind == NODE_MEMBER && equal(callee->text, "apply") &&
           equal(callee->child->text, "push") && arguments && arguments->next;
}

static Node *make_call(Lowerer *lowerer, const Syntax *syntax, Node *callee, Node *arguments) {
    if (arguments && !arguments->next && wraps_module(callee->text))
        return arguments;
    if (arguments && arguments->kind == NODE_IMPORT && wraps_default(callee->text))
        return MAKE(NODE_RECORD, syntax, "", NOTHING,
                    MAKE(NODE_PAIR, syntax, "", LEAF(NODE_TEXT, syntax, "default"),
                         flagged(arguments, FLAG_DEFAULT)));
    if (calls_base(callee, arguments))
        return call_base(lowerer, syntax, callee->child, arguments);
    if (!pushes_all(callee, arguments))
        return MAKE(NODE_CALL, syntax, "", callee, arguments);
    Node *more = MAKE(NODE_SPREAD, syntax, "", TAKE(arguments->next));
    return MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, "push", arguments), more);
}

/* A template's tag gets the parts one by one, which is how sql`...` makes parameters of them. */
static Node *lower_call(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *function = syntax_nth(syntax, 0), *list = syntax_child(syntax, "arguments");
    Node *callee = lower(lowerer, function);
    if (syntax_is(list, "template_string") && callee->kind == NODE_MEMBER &&
        equal(callee->child->text, "String"))
        return lower(lowerer, list);
    if (syntax_is(list, "template_string"))
        return MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, "`", callee), lower(lowerer, list));
    if (list && callee->kind == NODE_MEMBER && equal(callee->text, "replace") &&
        replaces_once(lowerer, syntax_nth(list, 0)))
        callee->text = "replaceFirst";
    Node *arguments = lower_all(lowerer, list, NULL);
    if (arguments && arguments->kind == NODE_TEXT &&
        (syntax_is(function, "import") || (callee->kind == NODE_NAME && equal(callee->text, "require"))))
        return LEAF(NODE_IMPORT, syntax, arguments->text);
    return make_call(lowerer, syntax, callee, arguments);
}

static Node *call_global(Lowerer *lowerer, const Syntax *at, const char *object, const char *method,
                         Node *first, Node *second) {
    return MAKE(NODE_CALL, at, "", MAKE(NODE_MEMBER, at, method, LEAF(NODE_NAME, at, object)), first, second);
}

/* "a in b" and "typeof a === 'number'" become calls, which the rules can name. */
static Node *lower_binary(Lowerer *lowerer, const Syntax *syntax) {
    const char *sign = text_of(lowerer, syntax_child(syntax, "operator"));
    Node *left = PART("left"), *right = PART("right");
    if (equal(sign, "in"))
        return call_global(lowerer, syntax, "Reflect", "has", right, left);
    if (left->kind != NODE_UNARY || !equal(left->text, "typeof") || right->kind != NODE_TEXT ||
        !equal(right->text, "number") || !strchr("=!", *sign))
        return MAKE(NODE_BINARY, syntax, sign, left, right);
    Node *test = call_global(lowerer, syntax, "Number", "isFinite", left->child, NULL);
    return *sign == '=' ? test : MAKE(NODE_UNARY, syntax, "!", test);
}

static Node *key_of(Lowerer *lowerer, const Syntax *key) {
    return key && ends_with(key->type, "property_identifier") ? LEAF(NODE_TEXT, key, text_of(lowerer, key))
                                                              : lower(lowerer, key);
}

static Node *lower_pair(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_PAIR, syntax, "", key_of(lowerer, syntax_child(syntax, "key")), PART("value"));
}

static Node *lower_shorthand(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *left = syntax->child ? syntax_child(syntax, "left") : NULL;
    const char *name = text_of(lowerer, left ? left : syntax);
    Node *value = LEAF(NODE_NAME, syntax, name);
    return MAKE(NODE_PAIR, syntax, "", LEAF(NODE_TEXT, syntax, name),
                left ? MAKE(NODE_DEFAULT, syntax, "", value, PART("right")) : value);
}

/* "exports" is there without being declared, and must be a variable before it can get members. */
static Node *lower_assignment(Lowerer *lowerer, const Syntax *syntax) {
    Node *target = PART("left"), *assignment = MAKE(NODE_ASSIGN, syntax, "", target, PART("right"));
    if (target->kind != NODE_MEMBER || target->child->kind != NODE_NAME ||
        !equal(target->child->text, "exports"))
        return assignment;
    return MAKE(
        NODE_BLOCK, syntax, "",
        MAKE(NODE_ASSIGN, syntax, "", LEAF(NODE_NAME, syntax, "exports"), LEAF(NODE_NAME, syntax, "exports")),
        assignment);
}

static Node *mark_local(Node *declaration, bool is_local) {
    Node *value = declaration->kind == NODE_ASSIGN ? declaration->child->next : NULL;
    if (value && value->kind == NODE_FUNCTION)
        value->flags = (uint16_t)(is_local ? value->flags | FLAG_LOCAL : value->flags & ~FLAG_LOCAL);
    for (Node *each = declaration->kind == NODE_BLOCK ? declaration->child : NULL; each; each = each->next)
        mark_local(each, is_local);
    return declaration;
}

static Node *lower_declaration(Lowerer *lowerer, const Syntax *syntax) {
    Node *block = MAKE(NODE_BLOCK, syntax, "", lower_all(lowerer, syntax, NULL));
    for (Node *each = block->child; each; each = each->next)
        flagged(each, syntax_is(syntax, "variable_declaration") ? FLAG_HOISTED : FLAG_DECLARES);
    return mark_local(block, true);
}

static Node *lower_for(Lowerer *lowerer, const Syntax *syntax) {
    if (syntax_is(syntax, "for_in_statement"))
        return flagged(MAKE(NODE_BLOCK, syntax, "",
                            for_each(lowerer, syntax, PART("left"), PART("right"), NULL, PART("body"))),
                       FLAG_SCOPED);
    return for_steps(lowerer, syntax, PART("initializer"), PART("condition"), PART("increment"),
                     PART("body"));
}

static Node *lower_case(Lowerer *lowerer, const Syntax *syntax) {
    return flagged(MAKE(NODE_CASE, syntax, "",
                        MAKE(NODE_LIST, syntax, "", lower_all(lowerer, syntax, "value")),
                        MAKE(NODE_BLOCK, syntax, "", lower_all(lowerer, syntax, "body"))),
                   FLAG_CONTINUES);
}

static Node *lower_try(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_TRY, syntax, "", PART("body"), PART("finalizer"), lower_all(lowerer, syntax, "handler"));
}

static Node *lower_throw(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_THROW, syntax, "",
                flagged(declare(lowerer, syntax, "what is thrown", PART("0")), FLAG_HOISTED));
}

static Node *lower_catch(Lowerer *lowerer, const Syntax *syntax) {
    Node *take = MAKE(NODE_ASSIGN, syntax, "", PART("parameter"), LEAF(NODE_NAME, syntax, "what is thrown"));
    return flagged(MAKE(NODE_BLOCK, syntax, "", flagged(take, FLAG_DECLARES), PART("body")), FLAG_SCOPED);
}

static Node *lower_unary(Lowerer *lowerer, const Syntax *syntax) {
    const char *sign = text_of(lowerer, syntax_child(syntax, "operator"));
    return equal(sign, "delete") ? MAKE(NODE_ASSIGN, syntax, "", PART("argument"), NOTHING)
                                 : MAKE(NODE_UNARY, syntax, sign, PART("argument"));
}

/* Whether it allows only numbers and texts that it lists. */
static bool is_closed_type(Lowerer *lowerer, const Syntax *type) {
    if (!syntax_is(type, "type_annotation") && !syntax_is(type, "union_type") &&
        !syntax_is(type, "array_type"))
        return syntax_is(type, "literal_type") ||
               (syntax_is(type, "predefined_type") && equal(text_of(lowerer, type), "number"));
    FOR_CHILDREN (child, type)
        if (child->named && !is_closed_type(lowerer, child))
            return false;
    return true;
}

/* Nothing checks the type of what a decorator fills in, but a pipe does: @Param("id", ParseIntPipe). */
static Node *parameter_type(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *decorator = syntax_child(syntax, "decorator"),
                 *call = decorator ? syntax_nth(decorator, 0) : NULL,
                 *arguments = syntax_child(call, "arguments"),
                 *pipe = arguments ? syntax_nth(arguments, 1) : NULL;
    if (syntax_is(pipe, "identifier"))
        return lower(lowerer, pipe);
    return !decorator && is_closed_type(lowerer, syntax_child(syntax, "type"))
               ? LEAF(NODE_NAME, syntax, "number")
               : PART("type");
}

static Node *lower_parameter(Lowerer *lowerer, const Syntax *syntax) {
    bool typed = ends_with(syntax->type, "_parameter"), has_default = syntax_is(syntax, "assignment_pattern");
    Node *target = typed ? PART("pattern") : has_default ? PART("left") : lower(lowerer, syntax);
    return flagged(MAKE(NODE_PARAMETER, syntax, "", target->kind == NODE_SPREAD ? target->child : target,
                        typed ? parameter_type(lowerer, syntax) : NOTHING,
                        typed         ? PART("value")
                        : has_default ? PART("right")
                                      : NOTHING,
                        MAKE(NODE_LIST, syntax, "", lower_all(lowerer, syntax, "decorator"))),
                   target->kind == NODE_SPREAD ? FLAG_REST : 0);
}

static Node *lower_function(Lowerer *lowerer, const Syntax *syntax) {
    Chain parameters = {0}, fields = {0};
    const Syntax *only = syntax_child(syntax, "parameter"), *body = syntax_child(syntax, "body");
    if (only)
        chain_add(&parameters, lower_parameter(lowerer, only));
    FOR_CHILDREN (child, syntax_child(syntax, "parameters")) {
        if (!child->named)
            continue;
        chain_add(&parameters, lower_parameter(lowerer, child));
        const char *name = parameters.last->child->text;
        if (syntax_child(child, "accessibility_modifier") || syntax_child(child, "readonly"))
            chain_add(&fields, MAKE(NODE_ASSIGN, child, "",
                                    MAKE(NODE_MEMBER, child, name, LEAF(NODE_NAME, child, "this")),
                                    LEAF(NODE_NAME, child, name)));
    }
    if (!parameters.first && starts_with(syntax->type, "function"))
        chain_add(&parameters,
                  flagged(MAKE(NODE_PARAMETER, syntax, "", LEAF(NODE_NAME, syntax, "arguments")), FLAG_REST));
    Node *code = syntax_is(body, "statement_block") ? lower(lowerer, body)
                                                    : MAKE(NODE_RETURN, body, "", lower(lowerer, body));
    return flagged(MAKE(NODE_FUNCTION, syntax, text_of(lowerer, syntax_child(syntax, "name")),
                        MAKE(NODE_LIST, syntax, "", parameters.first),
                        MAKE(NODE_LIST, syntax, "",
                             syntax_child(syntax, "get") ? LEAF(NODE_NAME, syntax, "property") : NULL),
                        MAKE(NODE_BLOCK, body, "", fields.first, code)),
                   (syntax_is(syntax, "arrow_function") ? FLAG_ARROW : 0) |
                       (syntax_child(syntax, "static") ? FLAG_STATIC : 0));
}

static Node *lower_method(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_PAIR, syntax, "", key_of(lowerer, syntax_child(syntax, "name")),
                lower_function(lowerer, syntax));
}

static Node *lower_class(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *heritage = syntax_child(syntax, "class_heritage"),
                 *clause = syntax_child(heritage, "extends_clause");
    Chain members = {0};
    FOR_CHILDREN (child, syntax_child(syntax, "body")) {
        const Syntax *key = syntax_child(child, "name");
        Node *name = LEAF(NODE_NAME, child, text_of(lowerer, key ? key : syntax_child(child, "property")));
        if (syntax_is(child, "method_definition"))
            chain_add(&members, declare(lowerer, child, syntax_child(child, "set") ? "a setter" : name->text,
                                        lower_function(lowerer, child)));
        else if (ends_with(child->type, "field_definition"))
            chain_add(&members,
                      flagged(MAKE(NODE_ASSIGN, child, "", name, lower_part(lowerer, child, "value"),
                                   lower_part(lowerer, child, "type")),
                              FLAG_DECLARES));
        else if (!syntax_is(child, "decorator"))
            chain_add(&members, lower(lowerer, child));
    }
    return MAKE(
        NODE_CLASS, syntax, text_of(lowerer, syntax_child(syntax, "name")),
        MAKE(NODE_LIST, syntax, "", heritage ? lower_part(lowerer, clause ? clause : heritage, "0") : NULL),
        MAKE(NODE_BLOCK, syntax, "", members.first));
}

static Node *lower_definition(Lowerer *lowerer, const Syntax *syntax) {
    Node *value =
        strstr(syntax->type, "class") ? lower_class(lowerer, syntax) : lower_function(lowerer, syntax);
    return mark_local(declare(lowerer, syntax, value->text, value), true);
}

/* `module` is NULL where they rename this file's own. */
static void add_specifiers(Lowerer *lowerer, const Syntax *list, const char *module, Chain *bindings) {
    FOR_CHILDREN (child, list) {
        const Syntax *alias = syntax_child(child, "alias");
        const char *name = text_of(lowerer, syntax_child(child, "name"));
        if (*name && !module && !alias)
            chain_add(bindings, LEAF(NODE_NAME, child, name));
        else if (*name)
            chain_add(bindings,
                      declare(lowerer, child, alias ? text_of(lowerer, alias) : name,
                              !module ? LEAF(NODE_NAME, child, name)
                              : equal(name, "default")
                                  ? flagged(LEAF(NODE_IMPORT, child, module), FLAG_DEFAULT)
                                  : MAKE(NODE_MEMBER, child, name, LEAF(NODE_IMPORT, child, module))));
    }
}

static Node *lower_import(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *old_style = syntax_child(syntax, "import_require_clause");
    const char *module = lower_part(lowerer, old_style ? old_style : syntax, "source")->text;
    Chain bindings = {0};
    FOR_CHILDREN (child, old_style ? old_style : syntax_child(syntax, "import_clause"))
        if (syntax_is(child, "identifier"))
            chain_add(&bindings, declare(lowerer, child, text_of(lowerer, child),
                                         flagged(LEAF(NODE_IMPORT, child, module), FLAG_DEFAULT)));
        else if (syntax_is(child, "namespace_import"))
            chain_add(&bindings, declare(lowerer, child, text_of(lowerer, syntax_nth(child, 0)),
                                         LEAF(NODE_IMPORT, child, module)));
        else if (syntax_is(child, "named_imports"))
            add_specifiers(lowerer, child, module, &bindings);
    return MAKE(NODE_BLOCK, syntax, "", bindings.first);
}

static Node *lower_export(Lowerer *lowerer, const Syntax *syntax) {
    const char *module = syntax_child(syntax, "source") ? PART("source")->text : NULL;
    const Syntax *clause = syntax_child(syntax, "export_clause");
    Chain bindings = {0};
    if (syntax_child(syntax, "declaration")) {
        chain_add(&bindings, mark_local(PART("declaration"), false));
        if (syntax_child(syntax, "default"))
            chain_add(&bindings, declare(lowerer, syntax, "default",
                                         LEAF(NODE_NAME, syntax, node_child(bindings.first, 0)->text)));
    } else if (module && syntax_child(syntax, "namespace_export")) {
        chain_add(&bindings,
                  declare(lowerer, syntax,
                          text_of(lowerer, syntax_nth(syntax_child(syntax, "namespace_export"), 0)),
                          LEAF(NODE_IMPORT, syntax, module)));
    } else if (clause) {
        add_specifiers(lowerer, clause, module, &bindings);
    } else {
        chain_add(&bindings, module ? MAKE(NODE_IMPORT_ALL, syntax, "", LEAF(NODE_IMPORT, syntax, module))
                                    : declare(lowerer, syntax, "default",
                                              PART(syntax_child(syntax, "value") ? "value" : "0")));
    }
    return MAKE(NODE_BLOCK, syntax, "", bindings.first);
}

const Row script_rows[] = {
    {"identifier this super type_identifier predefined_type", NODE_NAME, {"="}},
    {"number", NODE_NUMBER, {"="}},
    {"true false null undefined", .lower = lower_word},
    {"string", .lower = lower_quoted},
    {"template_string", .lower = lower_template},
    {"regex", .lower = lower_regex},
    {"member_expression nested_type_identifier", .lower = lower_member},
    {"subscript_expression", NODE_INDEX, {"object", "index"}},
    {"call_expression new_expression", .lower = lower_call},
    {"pair pair_pattern", .lower = lower_pair},
    {"shorthand_property_identifier shorthand_property_identifier_pattern object_assignment_pattern",
     .lower = lower_shorthand},
    {"assignment_pattern", NODE_DEFAULT, {"left", "right"}},
    {"spread_element rest_pattern", NODE_SPREAD, {"0"}},
    {"array array_pattern", NODE_LIST, {"*"}},
    {"object object_pattern", NODE_RECORD, {"none", "*"}},
    {"binary_expression", .lower = lower_binary},
    {"unary_expression", .lower = lower_unary},
    {"update_expression", .lower = lower_update},
    {"ternary_expression if_statement", NODE_IF, {"condition", "consequence", "alternative"}},
    {"parenthesized_expression await_expression as_expression satisfies_expression non_null_expression "
     "decorator "
     "type_annotation generic_type else_clause computed_property_name expression_statement",
     SAME_AS,
     {"0"}},
    {"type_assertion", SAME_AS, {"1"}},
    {"assignment_expression", .lower = lower_assignment},
    {"augmented_assignment_expression", NODE_ASSIGN, {"left", "right", "=operator"}},
    {"variable_declarator", NODE_ASSIGN, {"name", "value", "type"}},
    {"lexical_declaration variable_declaration", .lower = lower_declaration},
    {"statement_block", NODE_BLOCK, {"*"}, FLAG_SCOPED},
    {"sequence_expression ERROR", NODE_BLOCK, {"*"}},
    {"for_statement for_in_statement", .lower = lower_for},
    {"while_statement", NODE_LOOP, {"condition", "body"}},
    {"do_statement", .lower = lower_do},
    {"switch_statement", NODE_SWITCH, {"value", "body*"}},
    {"switch_case switch_default", .lower = lower_case},
    {"try_statement", .lower = lower_try},
    {"catch_clause", .lower = lower_catch},
    {"finally_clause", SAME_AS, {"body"}},
    {"labeled_statement", NODE_LABEL, {"body"}},
    {"return_statement", NODE_RETURN, {"0"}},
    {"yield_expression", NODE_RETURN, {"0"}, FLAG_CONTINUES},
    {"throw_statement", .lower = lower_throw},
    {"break_statement", NODE_BREAK},
    {"continue_statement", NODE_CONTINUE},
    {"function_expression generator_function arrow_function", .lower = lower_function},
    {"method_definition", .lower = lower_method},
    {"class", .lower = lower_class},
    {"function_declaration generator_function_declaration class_declaration abstract_class_declaration",
     .lower = lower_definition},
    {"import_statement", .lower = lower_import},
    {"export_statement", .lower = lower_export},
    {"interface_declaration type_alias_declaration ambient_declaration function_signature object_type "
     "union_type "
     "function_type array_type type_arguments",
     NODE_NOTHING},
    {0},
};
