/* What keeps a patch from being applied to a checkout as it is now. */
#include "base/error.h"
#include "base/file.h"
#include "workspace/apply.h"
#include "workspace/git_names.h"

/* The first folder on the way that is a link or a file, and that the patch does not remove. */
static char *find_obstacle(int checkout, const Ledger *ledger, const char *path) {
    struct stat status;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *above = string_from(path, (size_t)(slash - path));
        const LedgerEntry *entry = ledger_find(ledger, above);
        if (entry && entry->after.mode)
            return TAKE(above);
        if (fstatat(checkout, above, &status, AT_SYMLINK_NOFOLLOW) < 0 || (entry && entry->before.mode))
            break;
        if (!S_ISDIR(status.st_mode))
            return TAKE(above);
    }
    return NULL;
}

/* Whether anything in the folder at `path`, if it is one, outlasts the patch. */
static bool is_occupied(int checkout, const Ledger *ledger, const char *path) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int folder = open_beneath(checkout, path, O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0 || list_folder(folder, &names) < 0)
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        bool is_folder =
            fstatat(folder, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
        if (is_folder ? is_occupied(checkout, ledger, inner) : !ledger_find(ledger, inner))
            return true;
    }
    return false;
}

/* No one patch makes a repository, but with what the checkout has gained meanwhile it could. */
static bool completes_repository(int checkout, const char *path) {
    for (const char *name = path; *name; name += strcspn(name, "/"), name += *name == '/') {
        AUTO_FREE char *own = string_from(name, strcspn(name, "/"));
        AUTO_FREE char *above = string_from(path, (size_t)(name - path));
        AUTO_STRINGS Strings names = {0};
        unsigned parts = repository_part(own);
        AUTO_CLOSE int folder = parts ? open_beneath(checkout, above, O_RDONLY | O_DIRECTORY, 0) : -1;
        if (folder >= 0 && list_folder(folder, &names) == 0)
            for (size_t i = 0; i < names.count; i++)
                parts |= repository_part(names.items[i]);
        if (parts_make_repository(parts))
            return true;
    }
    return false;
}

static char *find_problem(int checkout, const Ledger *ledger, const LedgerEntry *entry) {
    AUTO_FREE char *obstacle = entry->after.mode ? find_obstacle(checkout, ledger, entry->path) : NULL;
    FileState now;
    if (obstacle)
        return string_format("%s is a link or a file, where a folder must be", obstacle);
    if (entry->after.mode && completes_repository(checkout, entry->path))
        return string_copy(REPOSITORY_PART_REASON);
    if (file_state_at(checkout, entry->path, &now) < 0)
        return string_copy(failure());
    if (is_same_state(&now, &entry->before))
        return is_occupied(checkout, ledger, entry->path) ? string_copy("a folder with other files is there")
                                                          : NULL;
    if (is_same_state(&now, &entry->after))
        return string_copy("it already is as the patch would make it");
    return string_copy(!now.mode            ? "it is gone"
                       : entry->before.mode ? "it has changed since it went into the sandbox"
                                            : "it exists already");
}

void find_conflicts(int checkout, const Ledger *ledger, Strings *conflicts) {
    for (size_t i = 0; i < ledger->count; i++) {
        AUTO_FREE char *problem = find_problem(checkout, ledger, &ledger->entries[i]);
        if (problem)
            strings_add_owned(conflicts, string_format("%s: %s", ledger->entries[i].path, problem));
    }
}
