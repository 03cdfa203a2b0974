/* From a language's syntax to nodes. Most of it is a table for each language; syntax that no row names
 * becomes a NODE_MIX, through which data still flows. */
#pragma once

#include "scan/code/node.h"
#include "scan/syntax.h"

typedef struct Lowerer Lowerer;

/* In place of a kind: the node of the first part itself. */
#define SAME_AS ((NodeKind)255)

typedef struct Row {
    const char *types; /* separated by spaces */
    NodeKind kind;
    /* The children. Each is a field, a type or the number of a named child; a * after it takes that one's
     * named children, and a * alone takes all. With = in front, it gives the node's text instead. */
    const char *parts[4];
    uint16_t flags;
    Node *(*lower)(Lowerer *lowerer, const Syntax *syntax);
} Row;

/* Each ends with a row of no types. */
extern const Row python_rows[], script_rows[], java_rows[], go_rows[];

struct Lowerer {
    Arena *arena;
    const char *text;
    const Table *rows;
};

/* Returns a block. */
const Node *lower_file(Arena *arena, Language language, const Source *source, const Syntax *root);

/* For the languages. All accept a NULL syntax. */
Node *lower(Lowerer *lowerer, const Syntax *syntax);
Node *lower_part(Lowerer *lowerer, const Syntax *parent, const char *name);
/* The named children, chained. With `field`, only those that have it as their field or type. */
Node *lower_all(Lowerer *lowerer, const Syntax *parent, const char *field);
const char *text_of(Lowerer *lowerer, const Syntax *syntax);
Node *node_new(Lowerer *lowerer, NodeKind kind, const Syntax *at, const char *text, Node *const *children);
/* Each child may be a chain of any length, none too. */
#define MAKE(kind, at, text, ...)                                                                            \
    node_new(lowerer, kind, at, text, (Node *const[]){__VA_ARGS__, END_OF_CHILDREN})
#define END_OF_CHILDREN ((Node *)&python_rows)
#define LEAF(kind, at, text) MAKE(kind, at, text, NULL)
#define NOTHING LEAF(NODE_NOTHING, NULL, "")
#define PART(name) lower_part(lowerer, syntax, name)

typedef struct Chain {
    Node *first, *last;
} Chain;

void chain_add(Chain *chain, Node *nodes);
Node *flagged(Node *node, unsigned flags);
Node *declare(Lowerer *lowerer, const Syntax *at, const char *name, Node *value);
/* Of the source from `start` to `end`. */
Node *text_between(Lowerer *lowerer, uint32_t start, uint32_t end, bool raw);

/* Rows that several languages share. */
Node *lower_quoted(Lowerer *lowerer, const Syntax *syntax);
Node *lower_word(Lowerer *lowerer, const Syntax *syntax);
Node *lower_update(Lowerer *lowerer, const Syntax *syntax);
Node *lower_do(Lowerer *lowerer, const Syntax *syntax);
Node *for_each(Lowerer *lowerer, const Syntax *at, Node *target, Node *container, Node *type, Node *body);
Node *for_steps(Lowerer *lowerer, const Syntax *at, Node *start, Node *condition, Node *step, Node *body);
