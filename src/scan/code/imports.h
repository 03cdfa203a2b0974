/* From what an import says to a place in the tree. No build file is run, and of them only go.mod is read, so
 * this goes by the usual layouts. */
#pragma once

#include "scan/code/program.h"

/* As the rules know it: "fs" for "node:fs", "jwt" for a Go path that ends in "jwt/v5". */
const char *module_name(Arena *arena, Language language, const char *import);
/* The path of a file; of a folder, with a slash at its end ("" for the top); or NULL if it is not in the
 * tree. */
const char *module_find(Arena *arena, const Tree *tree, const CodeFile *from, const char *import);
/* Within a Python package's folder. */
const char *module_find_in(Arena *arena, const Tree *tree, const char *folder, const char *name);
/* With a slash at its end, unless it is the top. */
const char *folder_of(Arena *arena, const char *path);
