#include "scan/code/lower.h"

/* {n:d} takes only a number, and {text!r} is repr(text). */
static Node *lower_field(Lowerer *lowerer, const Syntax *syntax) {
    const char *format = text_of(lowerer, syntax_child(syntax, "format_specifier"));
    if (ends_with(format, "d") || ends_with(format, "f"))
        return MAKE(NODE_UNARY, syntax, "+", PART("expression"));
    if (equal(text_of(lowerer, syntax_child(syntax, "type_conversion")), "!r"))
        return MAKE(NODE_CALL, syntax, "", LEAF(NODE_NAME, syntax, "repr"), PART("expression"));
    return PART("expression");
}

static Node *lower_string(Lowerer *lowerer, const Syntax *syntax) {
    Chain parts = {0};
    bool raw = strpbrk(text_of(lowerer, syntax->child), "rR");
    FOR_CHILDREN (child, syntax)
        if (syntax_is(child, "string_content"))
            chain_add(&parts, text_between(lowerer, child->start, child->end, raw));
        else if (syntax_is(child, "interpolation"))
            chain_add(&parts, lower_field(lowerer, child));
    if (!parts.first)
        return LEAF(NODE_TEXT, syntax, "");
    return syntax_child(syntax, "interpolation") ? MAKE(NODE_CONCAT, syntax, "", parts.first) : parts.first;
}

static Node *lower_iteration(Lowerer *lowerer, const Syntax *syntax, Node *result) {
    Chain steps = {0}, conditions = {0};
    FOR_CHILDREN (child, syntax) {
        if (syntax_is(child, "if_clause") && !conditions.first)
            chain_add(&conditions, lower_part(lowerer, child, "0"));
        else if (syntax_is(child, "if_clause"))
            chain_add(&steps, lower_part(lowerer, child, "0"));
        if (syntax_is(child, "for_in_clause"))
            chain_add(&steps,
                      flagged(MAKE(NODE_ASSIGN, child, "", lower_part(lowerer, child, "left"),
                                   MAKE(NODE_ELEMENT, child, "", lower_part(lowerer, child, "right"))),
                              FLAG_DECLARES));
    }
    return flagged(MAKE(NODE_BLOCK, syntax, "", steps.first,
                        conditions.first ? MAKE(NODE_IF, syntax, "", conditions.first, result) : result),
                   FLAG_SCOPED);
}

/* a[b:c] is a.slice(b, c). */
static Node *lower_subscript(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *slice = syntax_child(syntax, "subscript");
    if (!syntax_is(slice, "slice"))
        return MAKE(NODE_INDEX, syntax, "", PART("value"), PART("subscript"));
    Chain bounds = {0};
    uint32_t place = slice->start;
    /* The syntax has no colons, and only they say which bounds are left out. */
    FOR_CHILDREN (child, slice) {
        unsigned colons = 0;
        for (; place < child->start; place++)
            colons += lowerer->text[place] == ':';
        for (unsigned i = bounds.first != NULL; i < colons; i++)
            chain_add(&bounds, LEAF(NODE_WORD, child, "null"));
        chain_add(&bounds, lower(lowerer, child));
        place = child->end;
    }
    return MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, "slice", PART("value")), bounds.first);
}

static bool is_among(Lowerer *lowerer, const char *word, const char *words) {
    return strstr(words, arena_join(lowerer->arena, " ", word, " "));
}

static bool limits_option(Lowerer *lowerer, const Node *pair) {
    const Node *value = node_child(pair, 1);
    const char *type = value->kind == NODE_CALL ? value->child->text : value->text;
    return equal(pair->child->text, "choices") ||
           (equal(pair->child->text, "type") &&
            is_among(lowerer, type, " int float INT FLOAT IntRange Choice "));
}

/* The name of an option of argparse or Click that can only be a number or one of a list. Else NULL. */
static const char *limited_option(Lowerer *lowerer, const Node *call) {
    const char *name = "";
    bool is_limited = false;
    if (call->kind != NODE_CALL || !is_among(lowerer, call->child->text, " add_argument option argument "))
        return NULL;
    FOR_NODES (argument, call->child->next) {
        if (argument->kind == NODE_TEXT && (!starts_with(name, "--") || *argument->text != '-'))
            name = argument->text;
        if (argument->kind == NODE_PAIR && equal(argument->child->text, "dest"))
            name = node_child(argument, 1)->text;
        is_limited |= argument->kind == NODE_PAIR && limits_option(lowerer, argument);
    }
    name += strspn(name, "-");
    char *copy = arena_text(lowerer->arena, name, strlen(name));
    for (char *dash = copy; (dash = strchr(dash, '-'));)
        *dash = '_';
    return is_limited && *copy ? copy : NULL;
}

/* The parser keeps such an option as a member with no data, and the rules hand that on to what it parses. */
static Node *note_option(Lowerer *lowerer, const Syntax *syntax, Node *call) {
    const Node *parser = node_child(call->child, 0);
    const char *name = equal(call->child->text, "add_argument") ? limited_option(lowerer, call) : NULL;
    if (!name || parser->kind != NODE_NAME)
        return call;
    Node *member = MAKE(NODE_MEMBER, syntax, name, LEAF(NODE_NAME, syntax, parser->text));
    return MAKE(NODE_BLOCK, syntax, "", MAKE(NODE_ASSIGN, syntax, "", member, NOTHING), call);
}

static Node *lower_call(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *arguments = syntax_child(syntax, "arguments"), *function = syntax_child(syntax, "function");
    const char *name = syntax_is(function, "identifier") ? text_of(lowerer, function) : "";
    const Syntax *only = arguments && !syntax_nth(arguments, 1) ? syntax_nth(arguments, 0) : NULL;
    if (equal(name, "__import__") && syntax_is(only, "string") && !syntax_child(only, "interpolation"))
        return LEAF(NODE_IMPORT, syntax, lower(lowerer, only)->text);
    if (syntax_is(arguments, "generator_expression") && (equal(name, "all") || equal(name, "any")))
        return MAKE(NODE_UNARY, syntax, name,
                    lower_iteration(lowerer, arguments, lower_part(lowerer, arguments, "body")));
    Node *given = syntax_is(arguments, "argument_list") ? lower_all(lowerer, arguments, NULL)
                                                        : lower(lowerer, arguments);
    return note_option(lowerer, syntax, MAKE(NODE_CALL, syntax, "", PART("function"), given));
}

static Node *lower_keyword(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *name = syntax_child(syntax, "name");
    return MAKE(NODE_PAIR, syntax, "", LEAF(NODE_TEXT, name, text_of(lowerer, name)), PART("value"));
}

/* a < b < c, where b can be read twice. Else NULL. */
static Node *lower_range_test(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *sign = syntax_child(syntax, "operators"), *middle = syntax_nth(syntax, 1);
    if (!sign || !middle || middle->child || !middle->next || !syntax_nth(syntax, 2) ||
        syntax_nth(syntax, 3) || !strchr("<>", *sign->type) || !strchr("<>", *middle->next->type))
        return NULL;
    return MAKE(NODE_BINARY, syntax, "and", MAKE(NODE_BINARY, syntax, sign->type, PART("0"), PART("1")),
                MAKE(NODE_BINARY, syntax, middle->next->type, PART("1"), PART("2")));
}

static Node *lower_comparison(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *sign = syntax_child(syntax, "operators");
    Node *range = lower_range_test(lowerer, syntax);
    if (range)
        return range;
    const char *type = sign && !syntax_nth(syntax, 2) ? sign->type : "<>";
    if (!ends_with(type, "in"))
        return MAKE(NODE_BINARY, syntax,
                    equal(type, "is")       ? "=="
                    : equal(type, "is not") ? "!="
                                            : type,
                    PART("0"),
                    MAKE(NODE_BLOCK, syntax, "",
                         syntax->child && syntax->child->next
                             ? lower_all(lowerer, &(Syntax){.child = syntax->child->next}, NULL)
                             : NULL));
    Node *container = PART("1");
    Node *method = container->kind == NODE_MEMBER && equal(container->text, "parents")
                       ? MAKE(NODE_MEMBER, syntax, "is_relative_to", container->child)
                       : MAKE(NODE_MEMBER, syntax, "contains", container);
    Node *call = MAKE(NODE_CALL, syntax, "", method, PART("0"));
    return equal(type, "in") ? call : MAKE(NODE_UNARY, syntax, "!", call);
}

static Node *lower_not(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_UNARY, syntax, "!", PART("argument"));
}

static Node *lower_assert(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_IF, syntax, "", PART("0"), NOTHING, MAKE(NODE_THROW, syntax, "", PART("1")));
}

static Node *lower_assignment(Lowerer *lowerer, const Syntax *syntax) {
    return flagged(MAKE(NODE_ASSIGN, syntax, "", PART("left"), PART("right"),
                        syntax_child(syntax, "right") ? NULL : PART("type")),
                   FLAG_DECLARES);
}

static Node *lower_if(Lowerer *lowerer, const Syntax *syntax) {
    Node *first = MAKE(NODE_IF, syntax, "", PART("condition"), PART("consequence")), *last = first;
    unsigned depth = 0;
    FOR_CHILDREN (child, syntax) {
        if (!equal(child->field, "alternative"))
            continue;
        Node *next =
            syntax_is(child, "elif_clause") ? lower_if(lowerer, child) : lower_part(lowerer, child, "body");
        /* Python's chains are flat, so the limit on nesting has not seen them. */
        if (++depth % 256 == 0) {
            last = next;
            first = MAKE(NODE_BLOCK, syntax, "", first, MAKE(NODE_LABEL, child, "", next));
        } else if (last->kind == NODE_IF) {
            last = last->child->next->next = next;
        }
    }
    return first;
}

/* A break skips it. */
static Node *lower_loop_else(Lowerer *lowerer, const Syntax *syntax) {
    return syntax_child(syntax, "alternative") ? MAKE(NODE_IF, syntax, "", NOTHING, PART("alternative"))
                                               : NULL;
}

static Node *lower_delete(Lowerer *lowerer, const Syntax *syntax) {
    Node *target = PART("0");
    if (target->kind != NODE_INDEX)
        return target;
    Node *key = TAKE(target->child->next);
    return MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, "pop", target->child), key);
}

static Node *lower_for(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_BLOCK, syntax, "",
                for_each(lowerer, syntax, PART("left"), PART("right"), NULL, PART("body")),
                lower_loop_else(lowerer, syntax));
}

static Node *lower_while(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_BLOCK, syntax, "", MAKE(NODE_LOOP, syntax, "", PART("condition"), PART("body")),
                lower_loop_else(lowerer, syntax));
}

static Node *lower_comprehension(Lowerer *lowerer, const Syntax *syntax) {
    return lower_iteration(lowerer, syntax,
                           flagged(MAKE(NODE_LIST, syntax, "", PART("body")), FLAG_CONTINUES));
}

static Node *lower_try(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_TRY, syntax, "", MAKE(NODE_BLOCK, syntax, "", PART("body"), PART("else_clause")),
                PART("finally_clause"), lower_all(lowerer, syntax, "except_clause"));
}

static void add_labels(Lowerer *lowerer, const Syntax *pattern, Chain *labels) {
    FOR_CHILDREN (child, pattern)
        if (syntax_is(child, "union_pattern") || syntax_is(child, "case_pattern"))
            add_labels(lowerer, child, labels);
        else if (child->named && !equal(child->field, "consequence"))
            chain_add(labels, lower(lowerer, child));
}

#define SUBJECT "the subject of the match"

static void add_captures(Lowerer *lowerer, const Syntax *pattern, Chain *captures) {
    FOR_CHILDREN (child, pattern)
        if (syntax_is(child, "dotted_name")
                ? !syntax_nth(child, 1) && !syntax_is(pattern, "class_pattern")
                : syntax_is(child, "identifier") && !syntax_is(pattern, "keyword_pattern"))
            chain_add(captures, declare(lowerer, child, text_of(lowerer, child),
                                        MAKE(NODE_MIX, child, "", LEAF(NODE_NAME, child, SUBJECT))));
        else if (ends_with(child->type, "pattern"))
            add_captures(lowerer, child, captures);
}

static Node *lower_match(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_SWITCH, syntax, "", declare(lowerer, syntax, SUBJECT, PART("subject")),
                lower_all(lowerer, syntax_child(syntax, "body"), NULL));
}

static Node *lower_case(Lowerer *lowerer, const Syntax *syntax) {
    Chain labels = {0}, captures = {0};
    add_labels(lowerer, syntax, &labels);
    add_captures(lowerer, syntax, &captures);
    /* With a guard, no case is sure to be taken. */
    if (syntax_child(syntax, "guard"))
        labels.first = MAKE(NODE_MIX, syntax, "", labels.first);
    return MAKE(NODE_CASE, syntax, "", MAKE(NODE_LIST, syntax, "", labels.first),
                MAKE(NODE_BLOCK, syntax, "", captures.first, PART("consequence")));
}

/* Optional[int] and list[int] say what int does, and Literal["a", "b"] what Literal does. */
static Node *simple_type(Node *type) {
    if (type->kind != NODE_MIX || !type->child || !type->child->next)
        return type;
    Node *outer = type->child, *inner = outer->next->child;
    if (equal(outer->text, "Literal")) {
        outer->next = NULL;
        return outer;
    }
    return inner && !inner->next && (equal(outer->text, "Optional") || equal(inner->text, "int"))
               ? simple_type(inner)
               : type;
}

/* FastAPI says where a parameter comes from in its default, or in Annotated[type, marks...]. */
static Node *lower_parameter(Lowerer *lowerer, const Syntax *syntax) {
    const Syntax *name = syntax;
    bool rest = false;
    for (; name && name->child; name = syntax_nth(name, 0))
        rest |= ends_with(name->type, "splat_pattern");
    Node *type = PART("type"), *value = PART("value"), *marks = NULL;
    if (type->kind == NODE_MIX && type->child && equal(type->child->text, "Annotated") && type->child->next &&
        type->child->next->child) {
        type = type->child->next->child;
        marks = TAKE(type->next);
    }
    Node *fallback = value->kind == NODE_CALL ? NULL : TAKE(value);
    return flagged(MAKE(NODE_PARAMETER, syntax, "", lower(lowerer, name), simple_type(type),
                        fallback ? fallback : NOTHING, MAKE(NODE_LIST, syntax, "", marks, value)),
                   rest ? FLAG_REST : 0);
}

/* The pattern of a function's only route, or NULL. */
static const char *only_route(Lowerer *lowerer, const Node *marks) {
    const char *found = NULL;
    FOR_NODES (mark, marks) {
        const Node *route = node_child(mark, 1);
        if (mark->kind != NODE_CALL ||
            !is_among(lowerer, mark->child->text, " route get post put patch delete "))
            continue;
        if (found || route->kind != NODE_TEXT || *route->text != '/')
            return NULL;
        found = route->text;
    }
    return found;
}

/* A request's path is its route's, up to the first variable. */
static void fix_paths(Lowerer *lowerer, Node *node, const char *route) {
    for (Node *child = node->child; child && node->kind != NODE_FUNCTION; child = child->next)
        fix_paths(lowerer, child, route);
    if (node->kind != NODE_MEMBER || !equal(node->text, "path") ||
        !equal(node_child(node, 0)->text, "request"))
        return;
    size_t length = strcspn(route, "<{:*(");
    Node *rest = route[length] ? arena_copy(lowerer->arena, node, sizeof *node) : NOTHING;
    rest->next = NULL;
    node->kind = NODE_CONCAT;
    node->child = LEAF(NODE_TEXT, NULL, arena_text(lowerer->arena, route, length));
    node->child->next = rest;
}

static Node *with_limited_options(Lowerer *lowerer, const Syntax *syntax, const Node *marks, Node *body) {
    Chain options = {0};
    FOR_NODES (mark, marks) {
        const char *name = limited_option(lowerer, mark);
        chain_add(&options, name ? declare(lowerer, syntax, name, NOTHING) : NULL);
    }
    return options.first ? MAKE(NODE_BLOCK, syntax, "", options.first, body) : body;
}

static Node *lower_function(Lowerer *lowerer, const Syntax *syntax, Node *marks) {
    Chain parameters = {0};
    bool is_static = false;
    FOR_CHILDREN (child, syntax_child(syntax, "parameters"))
        if (child->named && !ends_with(child->type, "separator"))
            chain_add(&parameters, lower_parameter(lowerer, child));
    FOR_NODES (mark, marks)
        is_static |= equal(mark->text, "staticmethod");
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *body = *name ? PART("body") : MAKE(NODE_RETURN, syntax, "", PART("body"));
    const char *route = only_route(lowerer, marks);
    if (route && (!parameters.first || strpbrk(route, "<{")))
        fix_paths(lowerer, body, route);
    body = with_limited_options(lowerer, syntax, marks, body);
    return flagged(MAKE(NODE_FUNCTION, syntax, name, MAKE(NODE_LIST, syntax, "", parameters.first),
                        MAKE(NODE_LIST, syntax, "", marks), body),
                   FLAG_ARROW | (is_static ? FLAG_STATIC : 0));
}

static Node *lower_lambda(Lowerer *lowerer, const Syntax *syntax) {
    return lower_function(lowerer, syntax, NULL);
}

/* A method that is named for an HTTP verb gets the mark "BASE.VERB.override". */
static Node *lower_class(Lowerer *lowerer, const Syntax *syntax, const char *name) {
    Node *bases = lower_all(lowerer, syntax_child(syntax, "superclasses"), NULL), *body = PART("body");
    for (Node *member = body->child; bases && member; member = member->next) {
        Node *method = member->kind == NODE_ASSIGN ? member->child->next : NULL;
        if (!method || method->kind != NODE_FUNCTION ||
            !strstr(" get post put patch delete ", arena_join(lowerer->arena, " ", method->text, " ")))
            continue;
        Node *base = arena_copy(lowerer->arena, bases, sizeof *bases), *marks = method->child->next;
        base->next = NULL;
        Node *mark = MAKE(NODE_MEMBER, syntax, "override", MAKE(NODE_MEMBER, syntax, method->text, base));
        mark->next = marks->child;
        marks->child = mark;
    }
    bool is_enum = false;
    FOR_NODES (base, bases)
        is_enum |= is_among(lowerer, base->text, " Enum StrEnum IntEnum TextChoices ");
    return flagged(MAKE(NODE_CLASS, syntax, name, MAKE(NODE_LIST, syntax, "", bases), body),
                   is_enum ? FLAG_ENUM : 0);
}

static Node *lower_definition(Lowerer *lowerer, const Syntax *whole) {
    const Syntax *syntax =
        syntax_is(whole, "decorated_definition") ? syntax_child(whole, "definition") : whole;
    const char *name = text_of(lowerer, syntax_child(syntax, "name"));
    Node *marks = syntax_is(syntax, "class_definition") ? NULL : lower_all(lowerer, whole, "decorator");
    /* The name stays the getter's. */
    if (marks && (equal(marks->text, "setter") || equal(marks->text, "deleter")))
        name = arena_join(lowerer->arena, name, " ", marks->text);
    return declare(lowerer, whole, name,
                   syntax_is(syntax, "class_definition") ? lower_class(lowerer, syntax, name)
                                                         : lower_function(lowerer, syntax, marks));
}

static Node *lower_import(Lowerer *lowerer, const Syntax *syntax) {
    const char *module = text_of(lowerer, syntax_child(syntax, "module_name"));
    Chain bindings = {0};
    if (syntax_child(syntax, "wildcard_import"))
        return MAKE(NODE_IMPORT_ALL, syntax, "", LEAF(NODE_IMPORT, syntax, module));
    FOR_CHILDREN (child, syntax) {
        if (!equal(child->field, "name"))
            continue;
        const Syntax *alias = syntax_child(child, "alias");
        const char *name = text_of(lowerer, alias ? syntax_child(child, "name") : syntax_nth(child, 0));
        Node *value = *module ? MAKE(NODE_MEMBER, child, name, LEAF(NODE_IMPORT, child, module))
                              : LEAF(NODE_IMPORT, child, name);
        chain_add(&bindings, declare(lowerer, child, alias ? text_of(lowerer, alias) : name, value));
    }
    return MAKE(NODE_BLOCK, syntax, "", bindings.first);
}

const Row python_rows[] = {
    {"identifier", NODE_NAME, {"="}},
    {"integer float", NODE_NUMBER, {"="}},
    {"true false none", .lower = lower_word},
    {"string", .lower = lower_string},
    {"concatenated_string", NODE_CONCAT, {"*"}},
    {"attribute", NODE_MEMBER, {"object", "=attribute"}},
    {"subscript", .lower = lower_subscript},
    {"slice", NODE_UNARY, {"0"}},
    {"call", .lower = lower_call},
    {"keyword_argument", .lower = lower_keyword},
    {"pair", NODE_PAIR, {"key", "value"}},
    {"list_splat dictionary_splat list_splat_pattern", NODE_SPREAD, {"0"}},
    {"list tuple set expression_list pattern_list tuple_pattern list_pattern", NODE_LIST, {"*"}},
    {"dictionary", NODE_RECORD, {"none", "*"}},
    {"list_comprehension set_comprehension dictionary_comprehension generator_expression",
     .lower = lower_comprehension},
    {"binary_operator boolean_operator", NODE_BINARY, {"left", "right", "=operator"}},
    {"comparison_operator", .lower = lower_comparison},
    {"not_operator", .lower = lower_not},
    {"unary_operator", NODE_UNARY, {"argument", "=operator"}},
    {"conditional_expression", NODE_IF, {"1", "0", "2"}},
    {"parenthesized_expression await type decorator as_pattern_target", SAME_AS, {"0"}},
    {"assignment", .lower = lower_assignment},
    {"augmented_assignment", NODE_ASSIGN, {"left", "right", "=operator"}},
    {"named_expression", NODE_ASSIGN, {"name", "value"}, FLAG_HOISTED},
    {"as_pattern", NODE_ASSIGN, {"alias", "0"}, FLAG_DECLARES},
    {"global_statement nonlocal_statement", NODE_OUTER, {"*"}},
    {"block expression_statement with_statement with_clause with_item else_clause except_clause "
     "finally_clause ERROR",
     NODE_BLOCK,
     {"*"}},
    {"if_statement", .lower = lower_if},
    {"assert_statement", .lower = lower_assert},
    {"for_statement", .lower = lower_for},
    {"while_statement", .lower = lower_while},
    {"try_statement", .lower = lower_try},
    {"match_statement", .lower = lower_match},
    {"case_clause", .lower = lower_case},
    {"return_statement", NODE_RETURN, {"0"}},
    {"yield", NODE_RETURN, {"0"}, FLAG_CONTINUES},
    {"raise_statement", NODE_THROW, {"0"}},
    {"delete_statement", .lower = lower_delete},
    {"break_statement", NODE_BREAK},
    {"continue_statement", NODE_CONTINUE},
    {"lambda", .lower = lower_lambda},
    {"function_definition class_definition decorated_definition", .lower = lower_definition},
    {"import_statement import_from_statement", .lower = lower_import},
    {"dotted_name future_import_statement", NODE_NOTHING},
    {0},
};
