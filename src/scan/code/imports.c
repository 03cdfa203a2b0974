#include "scan/code/imports.h"

#include <ctype.h>

#include "base/file.h"

static bool is_version(const char *text) {
    return *text == 'v' && text[1] && strspn(text + 1, "0123456789") == strlen(text + 1);
}

const char *module_name(Arena *arena, Language language, const char *import) {
    if (language == LANGUAGE_SCRIPT)
        return starts_with(import, "node:") ? import + strlen("node:") : import;
    if (language != LANGUAGE_GO)
        return import;
    char *path = arena_text(arena, import, strlen(import)), *name = (char *)path_name(path);
    if (name > path && is_version(name)) {
        name[-1] = 0;
        name = (char *)path_name(path);
    }
    name += starts_with(name, "go-") ? strlen("go-") : 0;
    name[strcspn(name, ".-")] = 0;
    return name;
}

const char *folder_of(Arena *arena, const char *path) {
    return arena_text(arena, path, (size_t)(path_name(path) - path));
}

/* NULL above the top. */
static const char *parent_of(Arena *arena, const char *folder) {
    return folder && *folder ? folder_of(arena, arena_text(arena, folder, strlen(folder) - 1)) : NULL;
}

static const char *with_slashes(Arena *arena, const char *dotted) {
    char *path = arena_text(arena, dotted, strlen(dotted));
    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';
    return path;
}

static const char *first_that_exists(Arena *arena, const Tree *tree, const char *stem,
                                     const char *const *endings) {
    for (; *endings; endings++) {
        const char *path = arena_join(arena, stem, *endings, "");
        if (tree_has(tree, path))
            return path;
    }
    return NULL;
}

const char *module_find_in(Arena *arena, const Tree *tree, const char *folder, const char *name) {
    return first_that_exists(arena, tree, arena_join(arena, folder, name, ""),
                             (const char *[]){".py", "/", NULL});
}

static const char *find_python(Arena *arena, const Tree *tree, const char *folder, const char *import) {
    size_t dots = strspn(import, ".");
    const char *path = with_slashes(arena, import + dots), *found = NULL;
    for (size_t i = 1; i < dots; i++)
        folder = parent_of(arena, folder);
    if (dots)
        return folder && *path ? module_find_in(arena, tree, folder, path) : folder;
    /* Within a package, "import json" is not the json.py beside it. */
    for (; folder && !found; folder = parent_of(arena, folder))
        if (!*folder || !tree_has(tree, arena_join(arena, folder, "__init__.py", "")))
            found = module_find_in(arena, tree, folder, path)
                        ?: module_find_in(arena, tree, arena_join(arena, folder, "src/", ""), path);
    return found;
}

static const char *find_script_in(Arena *arena, const Tree *tree, const char *folder, const char *import) {
    static const char *const endings[] = {".ts",  ".js",       ".tsx",      ".jsx",       ".mjs", ".cjs",
                                          ".mts", "/index.ts", "/index.js", "/index.tsx", NULL};
    char *rest = arena_text(arena, import, strlen(import));
    for (const char *name; folder && (name = strsep(&rest, "/"));)
        folder = equal(name, "..")            ? parent_of(arena, folder)
                 : equal(name, ".") || !*name ? folder
                                              : arena_join(arena, folder, name, "/");
    if (!folder || !*folder)
        return NULL;
    char *stem = arena_text(arena, folder, strlen(folder) - 1);
    if (tree_has(tree, stem))
        return stem;
    /* TypeScript's imports name the file that it will be compiled to. */
    if (ends_with(stem, ".js"))
        stem[strlen(stem) - strlen(".js")] = 0;
    return first_that_exists(arena, tree, stem, endings);
}

static const char *find_script(Arena *arena, const Tree *tree, const char *folder, const char *import) {
    bool aliased = starts_with(import, "@/") || starts_with(import, "~/");
    const char *found = NULL;
    if (*import == '.')
        return find_script_in(arena, tree, folder, import);
    import += aliased ? 2 : 0;
    for (; folder && !found && (aliased || strchr(import, '/')); folder = parent_of(arena, folder))
        found = find_script_in(arena, tree, folder, import)
                    ?: find_script_in(arena, tree, arena_join(arena, folder, "src/", ""), import);
    return found;
}

/* A package's folder under this module's sources, or under those of a module beside it. */
static const char *find_java(Arena *arena, const Tree *tree, const char *folder, const char *import) {
    const char *path = arena_join(arena, with_slashes(arena, import), "/", ""), *found = NULL;
    const char *const roots[] = {path, arena_join(arena, "src/main/java/", path, ""), NULL};
    const char *sources = strstr(folder, "/src/");
    for (const char *above = folder; above && !found; above = parent_of(arena, above))
        found = first_that_exists(arena, tree, above, roots);
    if (found || !sources || starts_with(import, "java"))
        return found;
    AUTO_STRINGS Strings names = {0};
    AUTO_FREE char *project = path_folder(arena_text(arena, folder, (size_t)(sources - folder)));
    tree_list(tree, project, &names);
    for (size_t i = 0; i < names.count && !found; i++)
        found = first_that_exists(arena, tree,
                                  arena_join(arena, project, *project ? "/" : "", names.items[i]), roots + 1);
    return found;
}

static const char *find_go(Arena *arena, const Tree *tree, const char *folder, const char *import) {
    for (; folder; folder = parent_of(arena, folder)) {
        AUTO_SOURCE Source source = {0};
        const char *path = arena_join(arena, folder, "go.mod", "");
        if (!tree_has(tree, path) || !tree_read_source(tree, path, &source))
            continue;
        const char *text = buffer_text(&source.text);
        const char *line = starts_with(text, "module ") ? text : strstr(text, "\nmodule ");
        const char *name = line ? strchr(line, ' ') + 1 : "";
        size_t length = strcspn(name, " \t\r\n");
        if (length && strncmp(import, name, length) == 0 && (import[length] == '/' || !import[length]))
            return import[length] ? arena_join(arena, folder, import + length + 1, "/") : folder;
    }
    return NULL;
}

const char *module_find(Arena *arena, const Tree *tree, const CodeFile *from, const char *import) {
    static const char *(*const finders[])(Arena *, const Tree *, const char *,
                                          const char *) = {find_python, find_script, find_java, find_go};
    return *import ? finders[from->language](arena, tree, folder_of(arena, from->path), import) : NULL;
}
