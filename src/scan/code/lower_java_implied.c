/* Code that Java means but does not spell out: generated members, and library calls that act as syntax. */
#include <ctype.h>

#include "scan/code/lower_java.h"

static Node *make_map(Lowerer *lowerer, const Syntax *syntax, Node *key) {
    Chain pairs = {0};
    for (Node *next; key && key->next; key = next) {
        Node *value = TAKE(key->next);
        next = TAKE(value->next);
        chain_add(&pairs, MAKE(NODE_PAIR, syntax, "", key, value));
    }
    return MAKE(NODE_RECORD, syntax, "", LEAF(NODE_NAME, syntax, "Map"), pairs.first);
}

/* filter(x -> test) becomes map(x -> test ? x : null), so that what the test proves stays with the item. */
static bool turn_filter(Lowerer *lowerer, const Syntax *syntax, Node *test) {
    Node *body = test->kind == NODE_FUNCTION ? test->child->next->next : NULL;
    if (!body || body->kind != NODE_RETURN || !test->child->child || test->child->child->next)
        return false;
    body->child =
        MAKE(NODE_IF, syntax, "", body->child, LEAF(NODE_NAME, syntax, test->child->child->child->text),
             LEAF(NODE_WORD, syntax, "null"));
    return true;
}

/* A request's and a session's attributes outlive the method, so each is a variable of the file as well. */
static Node *use_attribute(Lowerer *lowerer, const Syntax *syntax, Node *method, Node *key) {
    Node *variable = LEAF(NODE_NAME, syntax, arena_join(lowerer->arena, "the attribute ", key->text, ""));
    if (!key->next)
        return MAKE(NODE_MIX, syntax, "", variable, MAKE(NODE_CALL, syntax, "", method, key));
    Node *store = MAKE(NODE_ASSIGN, syntax, "", variable, TAKE(key->next));
    return MAKE(NODE_CALL, syntax, "", method, key, store);
}

/* anyMatch(value::equals) is contains(value). */
static Node *sought_by(const Node *test) {
    const Node *body = test->kind == NODE_FUNCTION ? node_child(test, 2) : NULL;
    Node *call = body && body->kind == NODE_RETURN ? body->child : NULL;
    if (!call || call->kind != NODE_CALL || call->child->kind != NODE_MEMBER || !call->child->next ||
        !java_is_among(call->child->text, "equals equalsIgnoreCase"))
        return NULL;
    const char *item = node_child(node_child(test->child, 0), 0)->text;
    Node *left = call->child->child, *right = call->child->next;
    return right->next ? NULL : equal(left->text, item) ? right : equal(right->text, item) ? left : NULL;
}

Node *java_call_method(Lowerer *lowerer, const Syntax *syntax, Node *object, const char *name,
                       Node *arguments) {
    bool single = arguments && !arguments->next;
    if (equal(name, "of") && java_is_among(object->text, "Map ImmutableMap"))
        return make_map(lowerer, syntax, arguments);
    if (equal(name, "orElse") && single)
        return MAKE(NODE_BINARY, syntax, "??", object, arguments);
    if (object->kind == NODE_NAME &&
        (arguments ? equal(name, "setLength") && equal(arguments->text, "0") : equal(name, "clear")) &&
        !java_is_among(object->text, "this super"))
        return MAKE(NODE_ASSIGN, syntax, "", MAKE(NODE_ELEMENT, syntax, "", object),
                    LEAF(arguments ? NODE_TEXT : NODE_LIST, syntax, ""));
    if (equal(name, "orElseGet") && single)
        return MAKE(NODE_BINARY, syntax, "??", object, MAKE(NODE_CALL, syntax, "", arguments));
    if (java_is_among(name, "isTrue checkArgument") &&
        java_is_among(object->text, "Assert Validate Preconditions") && arguments) {
        arguments->next = NULL;
        return MAKE(NODE_IF, syntax, "", arguments, NOTHING, MAKE(NODE_THROW, syntax, "", NOTHING));
    }
    if (equal(name, "allMatch") && single && object->kind == NODE_CALL &&
        equal(object->child->text, "chars") && object->child->child)
        return MAKE(NODE_CALL, syntax, "", arguments, object->child->child);
    if (java_is_among(name, "getAttribute setAttribute") && arguments && arguments->kind == NODE_TEXT)
        return use_attribute(lowerer, syntax, MAKE(NODE_MEMBER, syntax, name, object), arguments);
    if (equal(name, "anyMatch") && single && sought_by(arguments))
        return java_call_method(lowerer, syntax, object, "contains", sought_by(arguments));
    if (equal(name, "filter") && single && turn_filter(lowerer, syntax, arguments))
        name = "map";
    return MAKE(NODE_CALL, syntax, "", MAKE(NODE_MEMBER, syntax, name, object), arguments);
}

static Node *make_method(Lowerer *lowerer, const Syntax *syntax, const char *name, Node *parameters,
                         Node *body) {
    return declare(lowerer, syntax, arena_join(lowerer->arena, name, "(", ""),
                   java_make_function(lowerer, syntax, name, parameters, body));
}

static Node *own_field(Lowerer *lowerer, const Syntax *syntax, const char *name) {
    return MAKE(NODE_MEMBER, syntax, name, LEAF(NODE_NAME, syntax, "this"));
}

static Node *set_field(Lowerer *lowerer, const Syntax *syntax, const char *name) {
    return MAKE(NODE_ASSIGN, syntax, "", own_field(lowerer, syntax, name), LEAF(NODE_NAME, syntax, name));
}

static Node *make_getter(Lowerer *lowerer, const Syntax *syntax, const char *name, const char *field) {
    return make_method(lowerer, syntax, name, NULL,
                       MAKE(NODE_RETURN, syntax, "", own_field(lowerer, syntax, field)));
}

/* A compact constructor's statements come before those that fill the fields. */
static Node *record_members(Lowerer *lowerer, const Syntax *record) {
    const Syntax *compact = syntax_child(syntax_child(record, "body"), "compact_constructor_declaration");
    Chain members = {0}, body = {0};
    chain_add(&body, lower_part(lowerer, compact, "body"));
    FOR_CHILDREN (syntax, syntax_child(record, "parameters")) {
        const char *name = text_of(lowerer, syntax_child(syntax, "name"));
        if (!*name)
            continue;
        chain_add(&members, flagged(MAKE(NODE_ASSIGN, syntax, "", PART("name"), NOTHING,
                                         java_parameter_type(lowerer, syntax)),
                                    FLAG_DECLARES));
        chain_add(&members, make_getter(lowerer, syntax, name, name));
        chain_add(&body, set_field(lowerer, syntax, name));
    }
    chain_add(&members,
              make_method(lowerer, record, "constructor", java_parameters_of(lowerer, record)->child,
                          MAKE(NODE_BLOCK, record, "", body.first)));
    return members.first;
}

static const char *accessor_name(Lowerer *lowerer, const char *verb, const char *field) {
    return arena_join(lowerer->arena, verb, (char[]){(char)toupper((uint8_t)*field), 0}, field + 1);
}

static Node *lombok_members(Lowerer *lowerer, const Syntax *class) {
    Chain members = {0};
    FOR_CHILDREN (syntax, syntax_child(class, "body")) {
        const char *name = text_of(lowerer, syntax_child(syntax_child(syntax, "declarator"), "name"));
        if (!*name || java_flags_of(syntax) & FLAG_STATIC)
            continue;
        chain_add(&members, make_getter(lowerer, syntax, accessor_name(lowerer, "get", name), name));
        chain_add(&members,
                  make_method(lowerer, syntax, accessor_name(lowerer, "set", name),
                              java_make_parameter(lowerer, syntax, name), set_field(lowerer, syntax, name)));
    }
    return members.first;
}

/* What the compiler writes. Of two methods that fit, the earlier one is called, so these come last. */
Node *java_implied_members(Lowerer *lowerer, const Syntax *syntax) {
    if (syntax_is(syntax, "enum_declaration"))
        return make_method(lowerer, syntax, "valueOf", java_make_parameter(lowerer, syntax, "name"),
                           MAKE(NODE_RETURN, syntax, "", LEAF(NODE_MIX, syntax, "")));
    if (syntax_is(syntax, "record_declaration"))
        return record_members(lowerer, syntax);
    return java_find_mark(lowerer, syntax, "Data Getter Setter") ? lombok_members(lowerer, syntax) : NULL;
}
