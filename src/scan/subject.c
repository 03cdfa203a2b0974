#include "scan/subject.h"

#include <errno.h>

#include "base/error.h"
#include "base/file.h"
#include "workspace/patch_read.h"
#include "workspace/scope.h"

Subject *subject_new(int folder, uint64_t file_limit) {
    Subject *subject = allocate(sizeof *subject);
    subject->ground = (Ground){.folder = folder, .file_limit = file_limit, .lock = PTHREAD_MUTEX_INITIALIZER};
    subject->before.ground = subject->after.ground = &subject->ground;
    return subject;
}

typedef struct Walk {
    Subject *subject;
    const Repository *repository;
    Scope scope;
    bool follows_rules;
    char *ignored; /* a folder that is entered only for what is tracked */
} Walk;

static void enter_folder(Walk *walk, const char *folder) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_FREE char *path = path_join(folder, ".gitignore");
    if (tree_read(&walk->subject->after, path, &text) == FILE_REGULAR)
        scope_add_rules(&walk->scope, folder, "", false, reader_of(&text));
}

static int is_wanted(void *context, const char *given) {
    Walk *walk = context;
    bool is_folder = ends_with(given, "/");
    AUTO_FREE char *path = string_from(given, strlen(given) - is_folder);
    AUTO_FREE char *marker = path_join(path, "pyvenv.cfg");
    bool tracked = repository_tracks(walk->repository, path, is_folder);
    bool within = walk->ignored && starts_with(given, walk->ignored);
    if (within || (walk->follows_rules && scope_ignores(&walk->scope, path, is_folder))) {
        if (is_folder && !within)
            string_set(&walk->ignored, given);
        return tracked;
    }
    if (is_folder && !tracked &&
        (equal(path_name(path), "node_modules") || tree_has(&walk->subject->after, marker))) {
        strings_add(&walk->subject->packages, given);
        return 0;
    }
    if (is_folder)
        enter_folder(walk, path);
    return 1;
}

/* What the user names is scanned whole, if the repository disowns it. */
static int add_folder(Subject *subject, const Repository *repository, const char *folder) {
    Walk walk = {subject, repository, .follows_rules = repository->own >= 0};
    scope_add_rules(&walk.scope, "", "", true, reader_of(&repository->excludes));
    enter_folder(&walk, "");
    for (size_t length = 1; length <= strlen(folder); length++) {
        AUTO_FREE char *above = folder[length] == '/' || !folder[length] ? string_from(folder, length) : NULL;
        walk.follows_rules &= !above || !scope_ignores(&walk.scope, above, true);
        if (above)
            enter_folder(&walk, above);
    }
    int result = tree_walk(&subject->after, folder, is_wanted, &walk, &subject->paths);
    scope_free(&walk.scope);
    free(walk.ignored);
    return result;
}

int subject_add_paths(Subject *subject, const Repository *repository, const Strings *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_CLOSE int folder =
            open_beneath(subject->ground.folder, paths->items[i], O_PATH | O_DIRECTORY, 0);
        if (folder < 0)
            strings_add(&subject->paths, paths->items[i]);
        else if (add_folder(subject, repository, paths->items[i]) < 0)
            return -1;
    }
    return 0;
}

static FileKind kind_after(const FilePatch *part, int before) {
    if (part->new_mode)
        return S_ISREG(part->new_mode) ? FILE_REGULAR : FILE_OTHER;
    return before == FILE_OTHER ? FILE_OTHER : FILE_REGULAR;
}

/* Takes `tree` from one side of the part to the other. */
static int add_part(Tree *tree, const FilePatch *part, bool reverse) {
    AUTO_BUFFER Buffer given = {0};
    AUTO_BUFFER Buffer result = {0};
    const char *from = reverse ? part->new_path : part->old_path,
               *to = reverse ? part->old_path : part->new_path;
    /* As git has it, a rename takes the file as it was, whatever an earlier part has put under its name. */
    const Tree ground = {tree->ground};
    bool from_ground = !reverse && from && to && !equal(from, to) && tree_has(&ground, from);
    int found = from ? tree_read(from_ground ? &ground : tree, from, &given) : FILE_REGULAR;
    FileKind kind = kind_after(part, found);
    if (part->new_mode == (S_IFDIR | S_IFLNK) || (!to && found == FILE_OTHER))
        kind = FILE_OTHER;
    else if (found <= FILE_ABSENT)
        return fail("it does not apply to %.300s: %s", from,
                    found < 0 ? "it cannot be read" : "there is no such file");
    else if (part->lacks_content || found == FILE_WITHHELD)
        kind = FILE_WITHHELD;
    else if (found == FILE_TOO_LARGE || part->body.left > 4 * tree->ground->file_limit + MIB)
        kind = FILE_TOO_LARGE;
    else if (patch_apply(part, &given, reverse, &result) < 0)
        return fail_context("it does not apply to %.300s", from ? from : to);
    if (from && (!part->copies || reverse) && !(from_ground && tree_override_of(tree, from)))
        tree_override(tree, from, FILE_ABSENT, (Reader){0});
    if (to && !(part->copies && reverse))
        tree_override(tree, to, kind, reader_of(&result));
    return 0;
}

typedef struct Parts {
    FilePatch *items;
    size_t count;
} Parts;

static void parts_free(Parts *parts) {
    for (size_t i = 0; i < parts->count; i++)
        file_patch_free(&parts->items[i]);
    free(parts->items);
}

static int add_parts(Tree *tree, const Parts *parts, bool reverse) {
    for (size_t i = 0; i < parts->count; i++)
        if (add_part(tree, &parts->items[reverse ? parts->count - 1 - i : i], reverse) < 0)
            return -1;
    return 0;
}

int subject_add_patch(Subject *subject, Reader patch, bool may_be_applied) {
    CLEANUP(parts_free) Parts parts = {0};
    AUTO_FILE_PATCH FilePatch part = {0};
    int result;
    subject->is_change = true;
    for (; (result = patch_next(&patch, &part)) > 0; part = (FilePatch){0}) {
        parts.items = grow_array(parts.items, parts.count, sizeof part);
        parts.items[parts.count++] = part;
    }
    if (result < 0 || ((result = add_parts(&subject->after, &parts, false)) < 0 && !may_be_applied))
        return -1;
    if (result < 0) {
        Failure reason = failure_copy();
        tree_reset(&subject->after);
        return add_parts(&subject->before, &parts, true) < 0 ? fail_again(&reason) : 0;
    }
    /* Whatever the ground has there, the patch says that it brings the file. */
    for (size_t i = 0; may_be_applied && i < parts.count; i++)
        if (!parts.items[i].old_path)
            tree_override(&subject->before, parts.items[i].new_path, FILE_ABSENT, (Reader){0});
    return 0;
}

void put_baseline(Buffer *buffer, const Subject *subject) {
    FOR_EACH (const Override, override, &subject->before.overrides) {
        put_string(buffer, override->path);
        put_u8(buffer, override->is_context);
        put_u8(buffer, (uint8_t) override->kind);
        put_blob(buffer, override->content.data, override->content.length);
    }
}

void get_baseline(Reader *reader, Subject *subject) {
    while (reader->left && !reader->failed) {
        const char *path = get_string(reader);
        bool is_context = get_u8(reader);
        FileKind kind = (FileKind)smaller(get_u8(reader), FILE_WITHHELD);
        tree_override(&subject->before, path, kind, get_blob(reader))->is_context = is_context;
    }
}
