#include "workspace/changes.h"

#include <errno.h>
#include <limits.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"

/* Leaves room for the folder that the patch is applied in. */
#define PATH_LIMIT (PATH_MAX - 512)

/* A folder on the walk. */
typedef struct Level {
    const char *path;
    ErofsInode base;
    enum {
        VIEW_TOUCHED, /* what the guest does not list is as it was */
        VIEW_WHOLE,   /* what it does not list is gone */
        VIEW_GONE,
    } view;
    bool ignored;
    unsigned depth;
} Level;

void changes_free(Changes *changes) {
    for (size_t i = 0; i < changes->count; i++) {
        free(changes->items[i].path);
        free(changes->items[i].new_target);
    }
    free(changes->items);
}

void leave_out(Collection *collection, const char *path, const char *reason) {
    if (collection->left_out_count++ < REPORTED_PATHS) {
        strings_add_owned(&collection->left_out, string_format("%.500s", path));
        strings_add(&collection->left_out, reason);
    }
}

static uint32_t git_mode(uint32_t mode) {
    return S_ISLNK(mode) ? S_IFLNK : !S_ISREG(mode) ? 0 : S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static void add_change(Changes *changes, const char *path, const ErofsInode *old, const Entry *new) {
    Change change = {.old = *old, .old_mode = git_mode(old->mode)};
    if (new && (new->kind == ENTRY_FILE || new->kind == ENTRY_LINK))
        change.new_mode = git_mode(new->kind == ENTRY_LINK ? S_IFLNK : S_IFREG | new->mode);
    if (!change.old_mode && !change.new_mode)
        return;
    change.path = string_copy(path);
    change.new_size = S_ISREG(change.new_mode) ? new->size : 0;
    change.new_target = S_ISLNK(change.new_mode) ? string_copy(new->target) : NULL;
    changes->items = grow_array(changes->items, changes->count, sizeof change);
    changes->items[changes->count++] = change;
}

static const char *find_obstacle(const Changes *changes, const Level *level, const char *path,
                                 const Entry *new) {
    if (strings_sorted_contain(&changes->scope->withheld, path))
        return "the host has something of that name which did not go in";
    if (new->kind == ENTRY_OTHER)
        return "it is not a file, a folder or a link";
    if (is_git_name(new->name) ||
        (new->kind == ENTRY_LINK && (strcasestr(path, ".gitmodules") || strcasestr(path, "gitmod~"))))
        return "git refuses that name";
    if (level->depth >= WORKSPACE_MAX_DEPTH || strlen(path) > PATH_LIMIT)
        return "its path is too long";
    return NULL;
}

static int walk(Changes *changes, const Level *level);

/* `new` is NULL for what is gone. */
static int visit(Changes *changes, const Level *level, const char *name, const ErofsInode *old,
                 const Entry *new) {
    AUTO_FREE char *path = path_join(level->path, name);
    if (equal(name, ".git") || strings_sorted_contain(&changes->scope->borrowed, path))
        return 0;
    bool is_folder = new && (new->kind == ENTRY_FOLDER || new->kind == ENTRY_REPLACED_FOLDER);
    bool was_folder = S_ISDIR(old->mode);
    bool ignored = new && (level->ignored || scope_ignores(changes->scope, path, is_folder));
    /* What went in is tracked or was not ignored, so the rules are only for what is new. */
    if (ignored && !(old->mode && was_folder == is_folder))
        new = NULL;
    const char *obstacle = new ? find_obstacle(changes, level, path, new) : NULL;
    if (obstacle) {
        leave_out(changes->collection, path, obstacle);
        return 0;
    }
    if (!new &&is_git_name(name))
        return 0;
    add_change(changes, path, old, new);
    if (!was_folder && !(new &&is_folder))
        return 0;
    bool touched = level->view == VIEW_TOUCHED && was_folder && new &&new->kind == ENTRY_FOLDER;
    return walk(changes, &(Level){.path = path,
                                  .base = *old,
                                  .view = touched           ? VIEW_TOUCHED
                                          : new &&is_folder ? VIEW_WHOLE
                                                            : VIEW_GONE,
                                  .ignored = ignored,
                                  .depth = level->depth + 1});
}

static int walk(Changes *changes, const Level *level) {
    AUTO_EROFS_LISTING ErofsListing before = {0};
    AUTO_LISTING Listing after = {0};
    ErofsInode old;
    int error =
        level->view == VIEW_GONE
            ? 0
            : remote_list(changes->remote, level->view == VIEW_TOUCHED ? FILES_LIST_TOUCHED : FILES_LIST,
                          level->path, &after);
    if (error > 0) {
        leave_out(changes->collection, *level->path ? level->path : ".", strerror(error));
        return 0;
    }
    if (error < 0 || erofs_list(&changes->base, &level->base, &before) < 0)
        return -1;
    for (size_t i = 0; level->view != VIEW_TOUCHED && i < before.names.count; i++) {
        const char *name = before.names.items[i];
        if (!listing_find(&after, name) && (erofs_find(&changes->base, &before, name, &old) < 0 ||
                                            visit(changes, level, name, &old, NULL) < 0))
            return -1;
    }
    for (size_t i = 0; i < after.count; i++) {
        const Entry *entry = &after.entries[i];
        if (erofs_find(&changes->base, &before, entry->name, &old) < 0 ||
            visit(changes, level, entry->name, &old, entry->kind == ENTRY_REMOVED ? NULL : entry) < 0)
            return -1;
    }
    return 0;
}

int changes_find(Changes *changes) {
    return walk(changes, &(Level){.path = "", .base = changes->base.root, .view = VIEW_TOUCHED});
}
