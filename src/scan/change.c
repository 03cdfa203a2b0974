/* What a change introduces: both sides are scanned whole, and the old side's findings are taken from the
 * new's. */
#include <ctype.h>

#include "base/file.h"
#include "scan/scan.h"

/* From a changed helper to its callers, to theirs, and so on. */
#define MAX_WAVES 6

typedef struct Change {
    Program *before, *after;
    Table leading; /* the files that the leads so far are in */
    Arena *arena;
    List *old_scans, *new_scans;
    Table scanned;
    Strings code_files;
} Change;

static void add_file(Change *change, const char *path, size_t size) {
    void **slot = table_slot(change->arena, &change->scanned, path);
    if (*slot)
        return;
    *slot = change;
    /* As they are now: later waves open more files, and both sides must see the same. */
    const Program *before = arena_copy(change->arena, change->before, sizeof(Program));
    const Program *after = arena_copy(change->arena, change->after, sizeof(Program));
    list_add(change->arena, change->old_scans,
             ARENA_NEW(change->arena, FileScan, before, path, {json_object(), json_object()}, size,
                       .only_outline = true));
    list_add(change->arena, change->new_scans,
             ARENA_NEW(change->arena, FileScan, after, path, {json_object(), json_object()}, size));
}

/* A name whose users may now have other findings. */
typedef struct Lead {
    const char *path, *module, *name;
} Lead;

/* What another file must mention to use it: its name, or its folder's. */
static const char *module_word(Arena *arena, const char *path) {
    const char *name = path_name(path);
    if (starts_with(name, "__init__.") || starts_with(name, "index.") || ends_with(name, ".go")) {
        AUTO_FREE char *folder = path_folder(path);
        return arena_join(arena, path_name(folder), "", "");
    }
    size_t length = ends_with(name, "Impl.java") ? strlen(name) - strlen("Impl.java")
                                                 : (size_t)(strchrnul(name, '.') - name);
    return arena_text(arena, name, length);
}

static bool has_rival(const Change *change, const char *path, const char *module) {
    static const char *const endings[] = {".py", ".js", ".ts", "/index.js", "/index.ts", "/__init__.py"};
    AUTO_FREE char *folder = path_folder(path);
    AUTO_FREE char *stem =
        starts_with(path_name(path), module) ? path_join(folder, module) : string_copy(folder);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (tree_has(change->before->tree, arena_join(change->arena, stem, endings[i], "")))
            return true;
    return false;
}

static void add_leads(Change *change, const FileScan *old, const FileScan *new, List *leads) {
    const char *name;
    json_t *contract;
    const char *module = module_word(change->arena, new->path);
    /* Its users may now get another module in its place, or it in another's. */
    bool gone = !new->exists &&json_object_size(old->contracts.exact) > 0;
    if (gone || (new->exists && !old->exists &&has_rival(change, new->path, module)))
        list_add(change->arena, leads, ARENA_NEW(change->arena, Lead, new->path, module, ""));
    json_object_foreach (old->only_outline ? NULL : old->contracts.exact, name, contract)
        if (new->exists && !json_equal(contract, json_object_get(new->contracts.exact, name)))
            list_add(change->arena, leads,
                     ARENA_NEW(change->arena, Lead, new->path, module,
                               equal(name, "default") || equal(name, "exports") ? "" : name));
}

static bool is_word_byte(char byte) {
    return isalnum((uint8_t)byte) || byte == '_';
}

static bool mentions(const char *text, const char *word) {
    for (const char *at = text; *word && (at = strstr(at, word)); at++)
        if ((at == text || !is_word_byte(at[-1])) && !is_word_byte(at[strlen(word)]))
            return true;
    return !*word;
}

static int is_code(void *context, const char *path) {
    Language language;
    Grammar grammar;
    return ends_with(path, "/")
               ? !ends_with(path, "node_modules/")
               : !strchr(path_name(path), '.') || language_of(path, NULL, &language, &grammar);
}

static bool may_use(const char *path, const char *text, const Lead *lead) {
    Language own, other;
    Grammar grammar;
    size_t folder = (size_t)(path_name(path) - path);
    bool beside =
        folder == (size_t)(path_name(lead->path) - lead->path) && strncmp(path, lead->path, folder) == 0;
    if (!language_of(path, text, &own, &grammar) || !language_of(lead->path, NULL, &other, &grammar) ||
        own != other)
        return false;
    AUTO_FREE char *package = path_folder(lead->path);
    bool names_module = *lead->module && mentions(text, lead->module);
    /* A script may import it under any name. A package may pass it on under its own. */
    if (!*lead->name || (own == LANGUAGE_SCRIPT && names_module))
        return names_module;
    return mentions(text, lead->name) && (beside || names_module || mentions(text, path_name(package)));
}

static int add_users(Change *change, const List *leads) {
    FOR_EACH (const Lead, lead, leads)
        *table_slot(change->arena, &change->leading, lead->path) = change;
    change->before->open = change->after->open = arena_copy(change->arena, &change->leading, sizeof(Table));
    if (!change->code_files.count &&
        tree_walk(change->after->tree, "", is_code, NULL, &change->code_files) < 0)
        return -1;
    for (size_t i = 0; i < change->code_files.count; i++) {
        AUTO_SOURCE Source source = {0};
        const char *path = change->code_files.items[i];
        if (table_get(&change->scanned, path) || !tree_read_source(change->after->tree, path, &source))
            continue;
        FOR_EACH (const Lead, lead, leads)
            if (may_use(path, buffer_text(&source.text), lead)) {
                add_file(change, arena_text(change->arena, path, strlen(path)), source.text.length);
                break;
            }
    }
    return 0;
}

static bool keeps_outline(const FileScan *old, const FileScan *new) {
    const char *name;
    json_t *contract;
    json_object_foreach (old->contracts.outline, name, contract)
        if (!json_equal(contract, json_object_get(new->contracts.outline, name)))
            return false;
    return true;
}

/* The old side starts with its outline alone. The rest is needed to pair off findings, or to see what has
 * really changed. */
static int complete_old_side(const Checks *checks, const Change *change) {
    List needed = {0};
    bool has_findings = false;
    FOR_EACH (const FileScan, new, change->new_scans)
        has_findings |= json_array_size(new->findings) > 0;
    for (uint32_t i = 0; i < change->old_scans->count; i++) {
        FileScan *old = change->old_scans->items[i];
        if (old->only_outline && (has_findings || !keeps_outline(old, change->new_scans->items[i]))) {
            old->only_outline = false;
            list_add(change->arena, &needed, old);
        }
    }
    return scan_files(checks, (FileScan **)needed.items, needed.count);
}

static int scan_wave(const Checks *checks, Change *change, uint32_t first, List *leads) {
    List both = {0};
    for (uint32_t i = first; i < change->new_scans->count; i++) {
        list_add(change->arena, &both, change->new_scans->items[i]);
        list_add(change->arena, &both, change->old_scans->items[i]);
    }
    if (scan_files(checks, (FileScan **)both.items, both.count) < 0 || complete_old_side(checks, change) < 0)
        return -1;
    for (uint32_t i = 0; i < both.count; i += 2)
        add_leads(change, both.items[i + 1], both.items[i], leads);
    return 0;
}

int scan_change(const Checks *checks, Program *before, Program *after, List *old_scans, List *new_scans) {
    static Arena arena;
    Change change = {before, after, {0}, &arena, old_scans, new_scans};
    int result = 0;
    for (int side = 0; side < 2; side++)
        FOR_EACH (const Override, override, &(side ? after : before)->tree->overrides)
            if (!override->is_context)
                add_file(&change, override->path, override->content.length);
    for (uint32_t wave = 1, first = 0; result == 0 && first < new_scans->count; wave++) {
        List leads = {0};
        result = scan_wave(checks, &change, first, &leads);
        first = new_scans->count;
        if (result == 0 && leads.count && wave < MAX_WAVES)
            result = add_users(&change, &leads);
    }
    strings_free(&change.code_files);
    return result;
}

/* The closest matches are paired first, so that of two equal faults the one that is left is the new one. */
static char *key_of(const json_t *finding, int closeness) {
    return string_format("%s\n%s\n%s\n%s\n%lld", json_get_text(finding, "rule"),
                         json_get_text(finding, "identity"),
                         closeness > 0 ? json_get_text(finding, "path") : "",
                         closeness > 1 ? json_get_text(finding, "context") : "",
                         closeness > 2 ? json_get_number(finding, "line") : 0);
}

void subtract_findings(json_t *findings, const json_t *old) {
    AUTO_FREE bool *paired = allocate(json_array_size(old) + 1);
    for (int closeness = 3; closeness >= 0; closeness--) {
        AUTO_JSON json_t *free_ones = json_object();
        AUTO_JSON json_t *left = json_array();
        size_t index;
        json_t *finding;
        json_array_foreach (old, index, finding) {
            AUTO_FREE char *key = key_of(finding, closeness);
            if (!json_object_get(free_ones, key))
                json_object_set_new(free_ones, key, json_array());
            if (!paired[index])
                json_array_append_new(json_object_get(free_ones, key), json_integer((json_int_t)index));
        }
        json_array_foreach (findings, index, finding) {
            AUTO_FREE char *key = key_of(finding, closeness);
            json_t *same = json_object_get(free_ones, key);
            if (!json_array_size(same)) {
                json_array_append(left, finding);
                continue;
            }
            paired[json_integer_value(json_array_get(same, json_array_size(same) - 1))] = true;
            json_array_remove(same, json_array_size(same) - 1);
        }
        json_array_clear(findings);
        json_array_extend(findings, left);
    }
}
