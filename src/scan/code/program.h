/* The code of a tree: each file is parsed once, when it is first needed, and then shared by all threads. */
#pragma once

#include "scan/code/node.h"
#include "scan/syntax.h"
#include "scan/tree.h"

/* A statement at a file's top. */
typedef struct Statement {
    const Node *node;
    uint32_t number;
    bool only_imports;
} Statement;

typedef struct CodeFile {
    const char *path;
    Language language;
    Source source;
    const char *problem; /* why it has no statements, or NULL */
    uint32_t error_line; /* of the first syntax error, or 0 */
    List statements;
    Table binders;  /* for each name, a list of the statements that give it a value */
    List wildcards; /* the modules of which it imports all, as nodes */
    Arena arena;
    bool loaded;
    unsigned users;
    pthread_mutex_t lock;
} CodeFile;

/* The two sides of a change share one. */
typedef struct Shelf {
    pthread_mutex_t lock;
    Arena arena;
    Table files, packages;
    List all_files, all_packages;
    size_t held; /* bytes */
} Shelf;

void shelf_free(Shelf *shelf);

typedef struct Program {
    const Tree *tree;
    Shelf *shelf;
    const Table *open; /* paths to read whether or not they seem to matter; may be NULL */
} Program;

/* By the name or, if `text` is not NULL and the name does not say, by the first line. False if it is not
 * covered. */
bool language_of(const char *path, const char *text, Language *language, Grammar *grammar);
/* Whether it is a module, or a member of one. */
bool is_import(const Node *node);
/* NULL unless it is a regular file in a covered language. */
const CodeFile *program_file(const Program *program, const char *path);
/* Ends one use of it. Once the shelf holds much, a file that nobody else uses is dropped, and parsed again if
 * need be. */
void program_release(const Program *program, const CodeFile *used);
/* The file of the Go package in `folder` that declares `name`, or NULL. */
const char *program_find_in_package(const Program *program, const char *folder, const char *name);
/* In `folder`, which ends with a slash: the only Java class that derives from `name`, or the only Go method
 * of that name, as "Type.name". Else NULL. */
const char *program_find_implementation(const Program *program, const char *folder, const char *name);
