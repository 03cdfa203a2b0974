/* The one form of code that the engine reads. Each language's syntax is lowered to it, and all of it is an
 * expression. */
#pragma once

#include "scan/arena.h"

typedef enum Language {
    LANGUAGE_PYTHON,
    LANGUAGE_SCRIPT,
    LANGUAGE_JAVA,
    LANGUAGE_GO,
    LANGUAGE_COUNT
} Language;

/* In a text, stands for a part that is not known. */
#define HOLE "\1"

/* Each with its children. One that is missing is a NODE_NOTHING. */
typedef enum NodeKind {
    NODE_NOTHING,
    NODE_TEXT,
    NODE_NUMBER,
    NODE_WORD, /* true, false or null */
    NODE_NAME,
    NODE_MEMBER,  /* object */
    NODE_INDEX,   /* object, key */
    NODE_ELEMENT, /* container: any one of what it holds. As a target, all of it. */
    NODE_CALL,    /* function, arguments... */
    NODE_PAIR,    /* key, value: in a record, or a keyword argument */
    NODE_SPREAD,  /* container */
    NODE_CONCAT,  /* parts... */
    NODE_BINARY,  /* left, right */
    NODE_UNARY,   /* operand */
    NODE_LIST,    /* items... */
    NODE_RECORD,  /* type, pairs... */
    NODE_TYPED,   /* value, type */
    NODE_MIX,     /* anything: the result may come from any of them */
    NODE_IMPORT,
    NODE_IMPORT_ALL, /* module */
    NODE_ASSIGN,     /* target, value, type; its text is the operator of "+=" and the like */
    NODE_DEFAULT,    /* target, value: within a target */
    NODE_OUTER,      /* names that belong to an outer scope */
    NODE_BLOCK,      /* statements...: the result is the last one's */
    NODE_IF,         /* condition, then, else */
    NODE_LOOP,       /* condition, body */
    NODE_SWITCH,     /* value, cases... */
    NODE_CASE,       /* a list of labels, which is empty for the default; body */
    NODE_TRY,        /* body, finally, handlers... */
    NODE_RETURN,     /* value */
    NODE_THROW,      /* value */
    NODE_BREAK,      /* the switch's value */
    NODE_CONTINUE,
    NODE_LABEL,     /* statement */
    NODE_FUNCTION,  /* a list of parameters, a list of marks, body, the result's type */
    NODE_PARAMETER, /* target, type, default, a list of marks. Marks are decorators and annotations. */
    NODE_CLASS,     /* a list of bases, a block of members */
} NodeKind;

enum {
    FLAG_DECLARES = 1, /* assignment: in this scope, unless that has the name already */
    FLAG_HOISTED = 2,  /* assignment: in the function's scope */
    FLAG_SCOPED = 4,   /* block */
    FLAG_CONTINUES =
        8,             /* case: into the next. Return: it is a yield. List: it has any number of such items */
    FLAG_STATIC = 16,  /* function, field */
    FLAG_PRIVATE = 32, /* function: only this file can call it */
    FLAG_RECEIVER = 64,   /* function: its first parameter is the object */
    FLAG_REST = 128,      /* parameter */
    FLAG_DEFAULT = 256,   /* import: of the module's default export */
    FLAG_ARROW = 512,     /* function: it has no `this` of its own */
    FLAG_ADDRESS = 1024,  /* name: it is pointed to, and not copied */
    FLAG_ENUM = 2048,     /* class: its objects are all the program's own */
    FLAG_ABSTRACT = 4096, /* class: a Go interface */
    FLAG_LOCAL = 32768,   /* function: it is declared without "export" */
};

typedef struct Node {
    NodeKind kind : 16;
    uint16_t flags;
    uint32_t start, end;
    const char *text; /* never NULL */
    struct Node *child, *next;
} Node;

#define FOR_NODES(node, first) for (const Node *(node) = (first); (node); (node) = (node)->next)

const Node *node_child(const Node *node, unsigned index) __attribute__((returns_nonnull));
/* A long text keeps its start and its end, around a hole. */
const char *text_shorten(Arena *arena, const char *text);
