#include "scan/subject.h"

#include <errno.h>

#include "base/error.h"
#include "base/file.h"
#include "workspace/patch_format.h"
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

static bool may_be_result(const FilePatch *part, const Buffer *content) {
    return starts_with(blob_id(content, false).digits, part->new_id) ||
           starts_with(blob_id(content, true).digits, part->new_id);
}

/* Returns whether the ground has the part's result, and then gives the `before` tree what it was made from.
 */
static bool undo(Subject *subject, const FilePatch *part, bool applies) {
    AUTO_BUFFER Buffer old = {0};
    AUTO_BUFFER Buffer new = {0};
    int kind = part->new_path ? tree_read(&subject->after, part->new_path, &new) : FILE_REGULAR;
    bool certain =
        part->new_path && (*part->new_id ? may_be_result(part, &new)
                                         : memmem(part->body.next, part->body.left, "\n+", 2) != NULL);
    if ((applies && !certain) || (kind != FILE_REGULAR && kind != FILE_OTHER) ||
        (!part->new_path && tree_has(&subject->after, part->old_path)) ||
        patch_apply(part, &new, true, &old) < 0)
        return false;
    if (part->new_path)
        tree_override(&subject->before, part->new_path, FILE_ABSENT, (Reader){0});
    if (part->old_path)
        tree_override(&subject->before, part->old_path, (FileKind)kind, reader_of(&old));
    return true;
}

static int add_part(Subject *subject, const FilePatch *part, bool may_be_applied) {
    AUTO_BUFFER Buffer old = {0};
    AUTO_BUFFER Buffer new = {0};
    /* A rename takes the file as it was, whatever an earlier part has put under its name. */
    bool moves = part->old_path && part->new_path && !equal(part->old_path, part->new_path);
    const Tree ground = {&subject->ground};
    int before = !part->old_path
                     ? FILE_REGULAR
                     : tree_read(moves && tree_has(&ground, part->old_path) ? &ground : &subject->after,
                                 part->old_path, &old);
    FileKind kind = kind_after(part, before);
    int result = before < 0 ? -1 : before == FILE_ABSENT ? fail("there is no such file") : 0;
    if (part->new_mode == (S_IFDIR | S_IFLNK))
        result = 0;
    else if (part->lacks_content || before == FILE_WITHHELD)
        kind = FILE_WITHHELD, result = 0;
    else if (before == FILE_TOO_LARGE || part->body.left > 4 * subject->ground.file_limit + MIB)
        kind = FILE_TOO_LARGE;
    else if (result == 0)
        result = patch_apply(part, &old, false, &new);
    AUTO_FREE char *reason = string_copy(result < 0 ? failure() : "");
    if (may_be_applied && kind <= FILE_OTHER && undo(subject, part, result == 0))
        return 0;
    if (result < 0)
        return fail("it does not apply to %.300s: %s", part->old_path ? part->old_path : part->new_path,
                    reason);
    if (part->old_path && !part->copies && !(moves && tree_override_of(&subject->after, part->old_path)))
        tree_override(&subject->after, part->old_path, FILE_ABSENT, (Reader){0});
    if (part->new_path)
        tree_override(&subject->after, part->new_path, kind, reader_of(&new));
    /* Whatever the ground has there, the patch says that it brings the file. */
    if (may_be_applied && !part->old_path && !tree_override_of(&subject->before, part->new_path))
        tree_override(&subject->before, part->new_path, FILE_ABSENT, (Reader){0});
    return 0;
}

int subject_add_patch(Subject *subject, Reader patch, bool may_be_applied) {
    AUTO_FILE_PATCH FilePatch part = {0};
    int result;
    subject->is_change = true;
    while ((result = patch_next(&patch, &part)) > 0)
        if (add_part(subject, &part, may_be_applied) < 0)
            return -1;
    return result;
}

void put_baseline(Buffer *buffer, const Subject *subject) {
    FOR_EACH (const Override, override, &subject->before.overrides) {
        put_string(buffer, override->path);
        put_u8(buffer, (uint8_t) override->kind);
        put_blob(buffer, override->content.next, override->content.left);
    }
}

void get_baseline(Reader *reader, Subject *subject) {
    while (reader->left && !reader->failed) {
        const char *path = get_string(reader);
        FileKind kind = (FileKind)smaller(get_u8(reader), FILE_WITHHELD);
        tree_override(&subject->before, path, kind, get_blob(reader));
    }
}
