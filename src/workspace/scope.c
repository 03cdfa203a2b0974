#include "workspace/scope.h"

#include <search.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "workspace/glob.h"

typedef struct Rule {
    char *pattern, *prefix;
    bool negated, only_folders, anchored;
} Rule;

typedef struct Folder {
    char *path;
    Rule *rules;
    size_t count;
    bool fresh;
} Folder;

static int compare_folders(const void *a, const void *b) {
    return strcmp(((const Folder *)a)->path, ((const Folder *)b)->path);
}

static void folder_free(void *item) {
    Folder *folder = item;
    for (size_t i = 0; i < folder->count; i++) {
        free(folder->rules[i].pattern);
        free(folder->rules[i].prefix);
    }
    free(folder->rules);
    free(folder->path);
    free(folder);
}

void scope_free(Scope *scope) {
    tdestroy(TAKE(scope->folders), folder_free);
    buffer_free(&scope->journal);
    strings_free(&scope->withheld);
    strings_free(&scope->borrowed);
    strings_free(&scope->occupied);
}

static Folder *find_folder(const Scope *scope, const char *path) {
    Folder **found = tfind(&(Folder){.path = (char *)path}, &scope->folders, compare_folders);
    return found ? *found : NULL;
}

/* Drops a carriage return, and the spaces at the end that no backslash keeps. */
static void trim(char *line) {
    size_t length = strlen(line), kept = 0;
    length -= length > 0 && line[length - 1] == '\r';
    for (size_t i = 0; i < length; i++) {
        bool escaped = line[i] == '\\' && i + 1 < length;
        i += escaped;
        if (escaped || line[i] != ' ')
            kept = i + 1;
    }
    line[kept] = 0;
}

static void add_rule(Folder *folder, const char *prefix, char *line) {
    trim(line);
    if (*line == '#')
        return;
    Rule rule = {.negated = *line == '!', .only_folders = ends_with(line, "/")};
    line += rule.negated;
    if (rule.only_folders)
        line[strlen(line) - 1] = 0;
    rule.anchored = strchr(line, '/');
    line += *line == '/';
    if (!*line || ends_with(line, "/"))
        return;
    rule.pattern = string_copy(line);
    rule.prefix = string_copy(prefix);
    folder->rules = grow_array(folder->rules, folder->count, sizeof rule);
    folder->rules[folder->count++] = rule;
}

void scope_add_rules(Scope *scope, const char *path, const char *prefix, bool fresh, Reader text) {
    put_string(&scope->journal, path);
    put_string(&scope->journal, prefix);
    put_u8(&scope->journal, fresh);
    put_blob(&scope->journal, text.next, text.left);
    Folder *folder = find_folder(scope, path);
    if (!folder) {
        folder = allocate(sizeof *folder);
        folder->path = string_copy(path);
        if (!tsearch(folder, &scope->folders, compare_folders))
            abort();
    }
    folder->fresh |= fresh;
    if (text.left >= 3 && memcmp(text.next, "\xef\xbb\xbf", 3) == 0)
        get_bytes(&text, 3);
    /* A NUL ends only its own line. */
    while (text.left) {
        const uint8_t *end = memchr(text.next, '\n', text.left);
        size_t length = end ? (size_t)(end - text.next) : text.left;
        AUTO_FREE char *line = string_from(get_bytes(&text, length + (end != NULL)), length);
        add_rule(folder, prefix, line);
    }
}

static bool rule_matches(const Rule *rule, const char *relative, bool is_folder) {
    if (rule->only_folders && !is_folder)
        return false;
    if (!rule->anchored)
        return glob_matches(rule->pattern, path_name(relative));
    AUTO_FREE char *whole = *rule->prefix ? path_join(rule->prefix, relative) : NULL;
    return glob_matches(rule->pattern, whole ? whole : relative);
}

bool scope_ignores(const Scope *scope, const char *path, bool is_folder) {
    AUTO_FREE char *above = string_copy(path);
    do {
        char *slash = strrchr(above, '/');
        *(slash ? slash : above) = 0;
        const Folder *folder = find_folder(scope, above);
        for (size_t i = folder ? folder->count : 0; i-- > 0;)
            if (rule_matches(&folder->rules[i], path + strlen(above) + (slash != NULL), is_folder))
                return !folder->rules[i].negated;
        if (folder && folder->fresh)
            break;
    } while (*above);
    return false;
}

int scope_save(const Scope *scope, int fd) {
    AUTO_BUFFER Buffer bytes = {0};
    put_strings(&bytes, &scope->withheld);
    put_strings(&bytes, &scope->borrowed);
    put_strings(&bytes, &scope->occupied);
    put_u8(&bytes, scope->sha256);
    buffer_append(&bytes, scope->journal.data, scope->journal.length);
    return write_all(fd, bytes.data, bytes.length);
}

int scope_load(Scope *scope, int fd) {
    AUTO_BUFFER Buffer bytes = {0};
    struct stat status;
    /* Not read(): workers that run at the same time share the file's position. */
    if (fstat(fd, &status) < 0 ||
        pread(fd, buffer_extend(&bytes, (size_t)status.st_size), (size_t)status.st_size, 0) != status.st_size)
        return fail_errno("cannot read the ignore rules");
    if (bytes.length == 0)
        return 0;
    Reader reader = reader_of(&bytes);
    get_strings(&reader, &scope->withheld);
    get_strings(&reader, &scope->borrowed);
    get_strings(&reader, &scope->occupied);
    strings_sort(&scope->occupied);
    scope->sha256 = get_u8(&reader);
    strings_sort(&scope->withheld);
    strings_sort(&scope->borrowed);
    while (reader.left && !reader.failed) {
        const char *folder = get_string(&reader), *prefix = get_string(&reader);
        bool fresh = get_u8(&reader);
        scope_add_rules(scope, folder, prefix, fresh, get_blob(&reader));
    }
    return reader_end(&reader, "ignore rules");
}
