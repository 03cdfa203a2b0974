#include "scan/code/program.h"

#include <ctype.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "scan/code/lower.h"

#define SHELF_ROOM (128 * MIB)

bool language_of(const char *path, const char *text, Language *language, Grammar *grammar) {
    static const struct {
        const char *endings, *interpreter;
        Language language;
        Grammar grammar;
    } known[] = {{".py.pyw.pyi.wsgi.", "python", LANGUAGE_PYTHON, GRAMMAR_PYTHON},
                 {".js.jsx.mjs.cjs.", "node", LANGUAGE_SCRIPT, GRAMMAR_JAVASCRIPT},
                 {".ts.mts.cts.", "deno", LANGUAGE_SCRIPT, GRAMMAR_TYPESCRIPT},
                 {".tsx.", NULL, LANGUAGE_SCRIPT, GRAMMAR_TSX},
                 {".java.", NULL, LANGUAGE_JAVA, GRAMMAR_JAVA},
                 {".go.", NULL, LANGUAGE_GO, GRAMMAR_GO}};
    const char *dot = strrchr(path_name(path), '.');
    AUTO_FREE char *ending = string_format("%s.", dot ? dot : "none");
    size_t first_line = text && starts_with(text, "#!") ? strcspn(text, "\n") : 0;
    for (int by_name = 1; by_name >= 0; by_name--)
        for (size_t i = 0; i < COUNT_OF(known); i++) {
            const char *interpreter = first_line ? known[i].interpreter : NULL;
            *language = known[i].language;
            *grammar = known[i].grammar;
            if (by_name ? strcasestr(known[i].endings, ending) != NULL
                        : interpreter && memmem(text, first_line, interpreter, strlen(interpreter)))
                return true;
        }
    return false;
}

static void index_target(CodeFile *file, const Statement *statement, const Node *target) {
    const List *known = table_list(&file->binders, target->text);
    if (target->kind == NODE_NAME && (!known->count || known->items[known->count - 1] != statement))
        table_add(&file->arena, &file->binders, target->text, statement);
    FOR_NODES (child, target->kind == NODE_CALL ? NULL : target->child) {
        index_target(file, statement, child);
        if (target->kind == NODE_INDEX || target->kind == NODE_DEFAULT)
            break;
    }
}

static void index_statement(CodeFile *file, const Statement *statement, const Node *node) {
    if (node->kind == NODE_ASSIGN)
        index_target(file, statement, node->child);
    if (node->kind == NODE_IMPORT_ALL)
        list_add(&file->arena, &file->wildcards, node->child);
    FOR_NODES (child, node->kind == NODE_FUNCTION || node->kind == NODE_CLASS ? NULL : node->child)
        index_statement(file, statement, child);
}

bool is_import(const Node *node) {
    return node->kind == NODE_IMPORT || (node->kind == NODE_MEMBER && is_import(node->child));
}

static void add_statements(CodeFile *file, const Node *block) {
    FOR_NODES (node, block->child) {
        if (node->kind == NODE_BLOCK && !(node->flags & FLAG_SCOPED)) {
            add_statements(file, node);
            continue;
        }
        Statement *statement = ARENA_NEW(&file->arena, Statement, node, file->statements.count,
                                         node->kind == NODE_ASSIGN && is_import(node_child(node, 1)));
        list_add(&file->arena, &file->statements, statement);
        index_statement(file, statement, node);
    }
}

static void parse(CodeFile *file, Grammar grammar) {
    AUTO_ARENA Arena scratch = {0};
    uint32_t other_line;
    const Syntax *root = syntax_parse(&scratch, grammar, &file->source, &file->error_line);
    /* Flow's types in a .js file, and JSX in a .ts file, are closest to TSX. */
    const Syntax *other =
        root && file->error_line && file->language == LANGUAGE_SCRIPT && grammar != GRAMMAR_TSX
            ? syntax_parse(&scratch, GRAMMAR_TSX, &file->source, &other_line)
            : NULL;
    if (other && !other_line) {
        root = other;
        file->error_line = 0;
    }
    if (root)
        add_statements(file, lower_file(&file->arena, file->language, &file->source, root));
    else
        file->problem = arena_text(&file->arena, failure(), strlen(failure()));
}

static void load(const Program *program, CodeFile *file) {
    Grammar grammar;
    if (tree_read_source(program->tree, file->path, &file->source) &&
        language_of(file->path, buffer_text(&file->source.text), &file->language, &grammar))
        parse(file, grammar);
    else
        source_free(&file->source);
}

/* What a tree overrides is its own. */
static void *shelved(const Program *program, Table *table, List *all, const char *path, bool own,
                     size_t size) {
    Shelf *shelf = program->shelf;
    AUTO_FREE char *key = string_format("%p %s", own ? (void *)program->tree : NULL, path);
    pthread_mutex_lock(&shelf->lock);
    void *item = table_get(table, key);
    if (!item) {
        item = *table_slot(&shelf->arena, table, arena_text(&shelf->arena, key, strlen(key))) =
            arena_take(&shelf->arena, size);
        list_add(&shelf->arena, all, item);
    }
    pthread_mutex_unlock(&shelf->lock);
    return item;
}

const CodeFile *program_file(const Program *program, const char *path) {
    CodeFile *file = shelved(program, &program->shelf->files, &program->shelf->all_files, path,
                             tree_override_of(program->tree, path), sizeof *file);
    pthread_mutex_lock(&file->lock);
    if (!file->loaded) {
        file->path = arena_text(&file->arena, path, strlen(path));
        load(program, file);
        __atomic_add_fetch(&program->shelf->held, file->arena.total, __ATOMIC_RELAXED);
    }
    file->loaded = true;
    file->users++;
    pthread_mutex_unlock(&file->lock);
    return file->source.lines ? file : NULL;
}

static void unload(CodeFile *file) {
    source_free(&file->source);
    arena_free(&file->arena);
    memset(file, 0, offsetof(CodeFile, lock));
}

void program_release(const Program *program, const CodeFile *used) {
    CodeFile *file = (CodeFile *)used;
    pthread_mutex_lock(&file->lock);
    if (--file->users == 0 && __atomic_load_n(&program->shelf->held, __ATOMIC_RELAXED) > SHELF_ROOM) {
        __atomic_sub_fetch(&program->shelf->held, file->arena.total, __ATOMIC_RELAXED);
        unload(file);
    }
    pthread_mutex_unlock(&file->lock);
}

/* Which file declares what. Parsing all of a package would take too long, so this goes by how gofmt lays it
 * out. */
typedef struct Package {
    pthread_mutex_t lock;
    Arena arena;
    Table files;
    bool loaded;
} Package;

static const char *take_word(Arena *arena, const char *text) {
    size_t length = 0;
    while (isalnum((uint8_t)text[length]) || text[length] == '_' || (uint8_t)text[length] >= 0x80)
        length++;
    return arena_text(arena, text, length);
}

static const char *declared_by(Arena *arena, const char *line, bool *in_group) {
    size_t keyword = starts_with(line, "func ") || starts_with(line, "type ") ? 5
                     : starts_with(line, "var ")                              ? 4
                     : starts_with(line, "const ")                            ? 6
                                                                              : 0;
    *in_group = keyword ? *line != 'f' && line[keyword] == '(' : *in_group && *line != ')';
    if (!keyword)
        return *in_group ? take_word(arena, line + strspn(line, "\t ")) : "";
    const char *receiver_end = line + strcspn(line, ")\n"), *type = line + strcspn(line, "[)\n");
    if (*line != 'f' || line[keyword] != '(' || !starts_with(receiver_end, ") "))
        return take_word(arena, line + keyword);
    while (!strchr(" *(", type[-1]))
        type--;
    return arena_join(arena, take_word(arena, type), ".", take_word(arena, receiver_end + 2));
}

/* Where there are several, it is not known which one runs. */
static void add_implementation(Package *package, const char *abstract, const char *concrete) {
    void **slot =
        table_slot(&package->arena, &package->files, arena_join(&package->arena, ":", abstract, ""));
    *slot = (void *)(*slot ? "" : concrete);
}

static void index_go(Package *package, const char *path, const char *line) {
    for (bool in_group = false; *line; line = strchrnul(line, '\n'), line += *line != 0) {
        if (*line == '\t' && (!in_group || line[1] == '\t'))
            continue;
        const char *name = declared_by(&package->arena, line, &in_group), *dot = strchr(name, '.');
        if (!*name || table_get(&package->files, name))
            continue;
        *table_slot(&package->arena, &package->files, name) = (void *)path;
        if (dot && !strcasestr(name, "mock"))
            add_implementation(package, dot + 1, name);
    }
}

static void index_java(Package *package, const char *path, const char *text) {
    const char *name = take_word(&package->arena, path_name(path)),
               *head = arena_join(&package->arena, "class ", name, " ");
    text = strstr(text, head);
    for (text = text ? text + strlen(head) : ""; *text && *text != '{';) {
        const char *base = take_word(&package->arena, text);
        if (isupper((uint8_t)*base))
            add_implementation(package, base, name);
        text += *base ? strlen(base) : *text == '<' ? strcspn(text, ">{") : 1;
    }
}

static void index_package(const Program *program, const char *folder, Package *package) {
    AUTO_STRINGS Strings names = {0};
    tree_list(program->tree, folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_BUFFER Buffer bytes = {0};
        AUTO_SOURCE Source source = {0};
        const char *path = arena_join(&package->arena, folder, *folder ? "/" : "", names.items[i]);
        bool is_go = ends_with(path, ".go");
        if ((!is_go && !ends_with(path, ".java")) || ends_with(path, "_test.go") ||
            tree_read(program->tree, path, &bytes) != FILE_REGULAR)
            continue;
        /* Only UTF-16 is worth decoding for this. */
        if (strlen(buffer_text(&bytes)) < bytes.length)
            source_decode(&source, path, &bytes);
        (is_go ? index_go : index_java)(package, path, buffer_text(source.lines ? &source.text : &bytes));
    }
}

const char *program_find_in_package(const Program *program, const char *folder, const char *name) {
    Package *package = shelved(program, &program->shelf->packages, &program->shelf->all_packages, folder,
                               table_list(&program->tree->by_folder, folder)->count, sizeof *package);
    pthread_mutex_lock(&package->lock);
    if (!package->loaded)
        index_package(program, folder, package);
    package->loaded = true;
    pthread_mutex_unlock(&package->lock);
    return table_get(&package->files, name);
}

const char *program_find_implementation(const Program *program, const char *folder, const char *name) {
    AUTO_FREE char *key = string_format(":%s", name);
    AUTO_FREE char *bare = string_format("%.*s", (int)strlen(folder) - (*folder != 0), folder);
    const char *found = program_find_in_package(program, bare, key);
    return found && *found ? found : NULL;
}

void shelf_free(Shelf *shelf) {
    FOR_EACH (CodeFile, file, &shelf->all_files)
        unload(file);
    FOR_EACH (Package, package, &shelf->all_packages)
        arena_free(&package->arena);
    arena_free(&shelf->arena);
}
