#include "scan/code/lower.h"

#include <ctype.h>
#include <pthread.h>

#define TEXT_HEAD 200
#define TEXT_TAIL 100

static Table rows[LANGUAGE_COUNT];

const Node *node_child(const Node *node, unsigned index) {
    static const Node nothing = {.text = ""};
    for (node = node->child; node && index; index--)
        node = node->next;
    return node ? node : &nothing;
}

const char *text_shorten(Arena *arena, const char *text) {
    size_t length = strlen(text);
    return length <= TEXT_HEAD + 1 + TEXT_TAIL
               ? text
               : arena_join(arena, arena_text(arena, text, TEXT_HEAD), HOLE, text + length - TEXT_TAIL);
}

const char *text_of(Lowerer *lowerer, const Syntax *syntax) {
    return syntax ? arena_text(lowerer->arena, lowerer->text + syntax->start,
                               smaller(syntax->end - syntax->start, TEXT_HEAD))
                  : "";
}

void chain_add(Chain *chain, Node *nodes) {
    if (nodes)
        *(chain->last ? &chain->last->next : &chain->first) = nodes;
    for (; nodes; nodes = nodes->next)
        chain->last = nodes;
}

Node *node_new(Lowerer *lowerer, NodeKind kind, const Syntax *at, const char *text, Node *const *children) {
    Chain chain = {0};
    for (; *children != END_OF_CHILDREN; children++)
        chain_add(&chain, *children);
    return ARENA_NEW(lowerer->arena, Node, kind, 0, at ? at->start : 0, at ? at->end : 0, text, chain.first);
}

Node *flagged(Node *node, unsigned flags) {
    node->flags |= (uint16_t)flags;
    return node;
}

Node *declare(Lowerer *lowerer, const Syntax *at, const char *name, Node *value) {
    return flagged(MAKE(NODE_ASSIGN, at, "", LEAF(NODE_NAME, at, name), value), FLAG_DECLARES);
}

Node *lower_part(Lowerer *lowerer, const Syntax *parent, const char *name) {
    return lower(lowerer, isdigit((uint8_t)*name) ? syntax_nth(parent, (unsigned)*name - '0')
                                                  : syntax_child(parent, name));
}

Node *lower_all(Lowerer *lowerer, const Syntax *parent, const char *field) {
    Chain chain = {0};
    FOR_CHILDREN (child, parent)
        if (child->named && (!field || equal(child->field, field) || equal(child->type, field)))
            chain_add(&chain, lower(lowerer, child));
    return chain.first;
}

static Node *lower_by_row(Lowerer *lowerer, const Syntax *syntax, const Row *row) {
    Chain chain = {0};
    const char *text = "";
    for (const char *const *part = row->parts; part < row->parts + COUNT_OF(row->parts) && *part; part++) {
        if (**part == '=') {
            text = text_of(lowerer, (*part)[1] ? syntax_child(syntax, *part + 1) : syntax);
        } else if (ends_with(*part, "*")) {
            const char *name = arena_text(lowerer->arena, *part, strlen(*part) - 1);
            chain_add(&chain, lower_all(lowerer, *name ? syntax_child(syntax, name) : syntax, NULL));
        } else {
            chain_add(&chain, lower_part(lowerer, syntax, *part));
        }
    }
    return flagged(row->kind == SAME_AS && chain.first ? chain.first
                                                       : MAKE(row->kind, syntax, text, chain.first),
                   row->flags);
}

Node *lower(Lowerer *lowerer, const Syntax *syntax) {
    const Row *row = syntax && syntax->named ? table_get(lowerer->rows, syntax->type) : NULL;
    if (!row)
        return syntax && syntax->child ? MAKE(NODE_MIX, syntax, "", lower_all(lowerer, syntax, NULL))
                                       : NOTHING;
    return row->lower ? row->lower(lowerer, syntax) : lower_by_row(lowerer, syntax, row);
}

static void index_rows(void) {
    static const Row *const languages[] = {python_rows, script_rows, java_rows, go_rows};
    static Arena arena;
    for (Language language = 0; language < LANGUAGE_COUNT; language++)
        for (const Row *row = languages[language]; row->types; row++)
            for (char *rest = arena_text(&arena, row->types, strlen(row->types)); rest;)
                *table_slot(&arena, &rows[language], strsep(&rest, " ")) = (void *)row;
}

const Node *lower_file(Arena *arena, Language language, const Source *source, const Syntax *root) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_rows);
    Lowerer *lowerer = &(Lowerer){arena, buffer_text(&source->text), &rows[language]};
    return MAKE(NODE_BLOCK, root, "", lower_all(lowerer, root, NULL));
}

Node *text_between(Lowerer *lowerer, uint32_t start, uint32_t end, bool raw) {
    char *text = arena_text(lowerer->arena, lowerer->text + start, end > start ? end - start : 0),
         *kept = text;
    for (const char *next = text; *next; next++) {
        bool escaped = !raw && *next == '\\' && next[1] && strchr("\\'\"`nt\n", next[1]);
        next += escaped;
        *kept++ = (char)(escaped && strchr("nt\n", *next) ? ' ' : *next);
    }
    *kept = 0;
    return LEAF(NODE_TEXT, (&(Syntax){.start = start, .end = end}), text_shorten(lowerer->arena, text));
}

Node *lower_quoted(Lowerer *lowerer, const Syntax *syntax) {
    const char *text = lowerer->text + syntax->start;
    uint32_t quotes =
        starts_with(text, "\"\"\"") && syntax->end - syntax->start >= 6 ? 3 : syntax->end > syntax->start;
    return text_between(lowerer, syntax->start + quotes, syntax->end - quotes, *text == '`');
}

Node *lower_word(Lowerer *lowerer, const Syntax *syntax) {
    return LEAF(NODE_WORD, syntax,
                syntax_is(syntax, "true") || syntax_is(syntax, "false") ? syntax->type : "null");
}

Node *lower_update(Lowerer *lowerer, const Syntax *syntax) {
    return MAKE(NODE_ASSIGN, syntax, "", PART("0"), NOTHING);
}

Node *lower_do(Lowerer *lowerer, const Syntax *syntax) {
    Node *leave = MAKE(NODE_IF, syntax, "", PART("condition"), NOTHING, LEAF(NODE_BREAK, syntax, ""));
    return MAKE(NODE_LOOP, syntax, "", LEAF(NODE_WORD, syntax, "true"),
                MAKE(NODE_BLOCK, syntax, "", PART("body"), leave));
}

/* As in "if (!isLetter(c) && c != '_') return false". */
static bool rejects_characters(const Node *body) {
    while (body->kind == NODE_BLOCK && body->child && !node_child(body, 2)->kind &&
           (!body->child->next || !body->child->kind))
        body = body->child->next ? body->child->next : body->child;
    const Node *test = node_child(body, 0);
    while (test->kind == NODE_BINARY && equal(test->text, "&&"))
        test = test->child;
    const char *name = node_child(node_child(test, 0), 0)->text;
    return body->kind == NODE_IF && equal(test->text, "!") &&
           (ends_with(name, "Letter") || ends_with(name, "Digit"));
}

Node *for_each(Lowerer *lowerer, const Syntax *at, Node *target, Node *container, Node *type, Node *body) {
    /* What each character passes, the whole text has passed. So that loop is sure to run, on the whole. */
    bool whole = rejects_characters(body);
    Node *take =
        MAKE(NODE_ASSIGN, at, "", target, whole ? container : MAKE(NODE_ELEMENT, at, "", container), type);
    if (whole)
        return MAKE(NODE_LOOP, at, "", LEAF(NODE_WORD, at, "true"),
                    MAKE(NODE_BLOCK, at, "", flagged(take, FLAG_DECLARES), body, LEAF(NODE_BREAK, at, "")));
    return MAKE(NODE_LOOP, at, "", NOTHING, MAKE(NODE_BLOCK, at, "", flagged(take, FLAG_DECLARES), body));
}

Node *for_steps(Lowerer *lowerer, const Syntax *at, Node *start, Node *condition, Node *step, Node *body) {
    Node *loop = MAKE(NODE_LOOP, at, "", condition, MAKE(NODE_BLOCK, at, "", body, step));
    return flagged(MAKE(NODE_BLOCK, at, "", start, loop), FLAG_SCOPED);
}
