#include "workspace/apply.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "workspace/jobs.h"

#define STAGED_OLD "old-%zu"
/* In a stage from the first rename on. */
#define MOVING "moving"
/* A journal is this as a u32, and then the ledger. */
#define JOURNAL_VERSION 1

typedef struct Staging {
    int checkout, stage;
    const Ledger *ledger;
} Staging;

static bool is_staged(const Staging *staging, const char *name) {
    struct stat status;
    return fstatat(staging->stage, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Follows no link. */
static int open_parent(int checkout, const char *path, bool make) {
    AUTO_FREE char *copy = string_copy(path);
    AUTO_CLOSE int folder = open_folder(checkout, ".");
    for (char *rest = copy, *name = strsep(&rest, "/"); rest && folder >= 0; name = strsep(&rest, "/")) {
        AUTO_CLOSE int above = take_fd(&folder);
        if (make && mkdirat(above, name, 0777) < 0 && errno != EEXIST)
            return fail_errno("cannot make a folder for %s", path);
        folder = open_beneath(above, name, O_RDONLY | O_DIRECTORY, 0);
    }
    return folder < 0 ? fail_errno("cannot reach %s", path) : take_fd(&folder);
}

static int move_out(const Staging *staging, const char *path, const char *name) {
    AUTO_CLOSE int parent = open_parent(staging->checkout, path, false);
    return parent < 0 ? -1
           : renameat(parent, path_name(path), staging->stage, name) < 0
               ? fail_errno("cannot replace %s", path)
               : 0;
}

/* As git does, it leaves no folder that it has emptied. */
static void prune(const Staging *staging) {
    for (size_t i = 0; i < staging->ledger->count; i++) {
        AUTO_FREE char *above = string_copy(staging->ledger->entries[i].path);
        for (char *slash; (slash = strrchr(above, '/'));) {
            *slash = 0;
            AUTO_CLOSE int outer = open_parent(staging->checkout, above, false);
            if (outer >= 0 && unlinkat(outer, path_name(above), AT_REMOVEDIR) < 0 && errno != ENOENT)
                break;
        }
    }
}

/* Folders with no file in them are nothing to git. */
static void remove_empty(int at, const char *name) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int folder = open_beneath(at, name, O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0 || list_folder(folder, &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++)
        remove_empty(folder, names.items[i]);
    unlinkat(at, name, AT_REMOVEDIR);
}

static int move_in(const Staging *staging, const char *name, const char *path) {
    AUTO_CLOSE int parent = open_parent(staging->checkout, path, true);
    struct stat status;
    if (parent < 0)
        return -1;
    remove_empty(parent, path_name(path));
    /* Not all filesystems have RENAME_NOREPLACE. */
    if (fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0)
        return fail("cannot write %s: something else is there", path);
    return renameat(staging->stage, name, parent, path_name(path)) < 0 ? fail_errno("cannot write %s", path)
                                                                       : 0;
}

static int move_all(const Staging *staging) {
    for (int new = 0; new < 2; new ++)
        for (size_t i = 0; i < staging->ledger->count; i++) {
            const LedgerEntry *entry = &staging->ledger->entries[i];
            AUTO_FREE char *name = string_format(new ? STAGED_NEW : STAGED_OLD, i);
            if (new ? entry->after.mode &&move_in(staging, name, entry->path) < 0
                    : entry->before.mode && move_out(staging, entry->path, name) < 0)
                return -1;
        }
    return 0;
}

/* A new file that somebody has edited since is not taken away. */
static int undo_all(const Staging *staging) {
    for (int new = 1; new >= 0; new --)
        for (size_t i = 0; i < staging->ledger->count; i++) {
            const LedgerEntry *entry = &staging->ledger->entries[i];
            AUTO_FREE char *name = string_format(new ? STAGED_NEW : STAGED_OLD, i);
            FileState now;
            if (new && entry->after.mode && !is_staged(staging, name) &&
                file_state_at(staging->checkout, entry->path, &now) == 0 &&
                is_same_state(&now, &entry->after) && move_out(staging, entry->path, name) < 0)
                return -1;
            if (!new &&is_staged(staging, name) && move_in(staging, name, entry->path) < 0)
                return -1;
        }
    return 0;
}

static int sync_checkout(const Staging *staging) {
    return syncfs(staging->stage) < 0 ? fail_errno("cannot write the checkout to its disk") : 0;
}

static int settle(const Staging *staging) {
    prune(staging);
    return sync_checkout(staging);
}

/* Without its journal, the stage is no longer undone. So a power cut must not bring that back. */
static int conclude(const Staging *staging, int journals, const char *name) {
    return unlinkat(journals, name, 0) < 0 || fsync(journals) < 0 ? fail_errno("cannot remove the journal")
                                                                  : remove_tree(staging->checkout, name);
}

/* Returns 1 if the checkout has a stage of that name, else 0. */
static int undo(int checkout, int journals, const char *name) {
    AUTO_BUFFER Buffer bytes = {0};
    AUTO_LEDGER Ledger ledger = {0};
    AUTO_CLOSE int stage = open_beneath(checkout, name, O_RDONLY | O_DIRECTORY, 0);
    if (stage < 0)
        return errno == ENOENT ? 0 : -1;
    const Staging staging = {checkout, stage, &ledger};
    int result = read_file(journals, name, &bytes, GIB);
    Reader reader = reader_of(&bytes);
    if (result == 0 && get_u32(&reader) > JOURNAL_VERSION)
        result = fail("its journal needs a newer Cordon");
    if (result < 0 || get_ledger(&reader, &ledger) < 0 ||
        (is_staged(&staging, MOVING) && (undo_all(&staging) < 0 || settle(&staging) < 0)))
        return fail_context(
            "an apply that broke off cannot be undone, and your files from before it are in %s", name);
    return conclude(&staging, journals, name) < 0 ? -1 : 1;
}

static int recover(int checkout, int journals) {
    AUTO_STRINGS Strings names = {0};
    int result = list_folder(journals, &names);
    for (size_t i = 0; result >= 0 && i < names.count; i++)
        if ((result = undo(checkout, journals, names.items[i])) > 0)
            notify("an apply that broke off was undone");
    return result;
}

/* A file that is replaced keeps who may read and write it. */
static int keep_permissions(const Staging *staging, const LedgerEntry *entry, const char *name) {
    struct stat old;
    if (!S_ISREG(entry->before.mode) || !S_ISREG(entry->after.mode) ||
        fstatat(staging->checkout, entry->path, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    mode_t mode = entry->before.mode == entry->after.mode
                      ? old.st_mode & 0777
                      : (old.st_mode & 0666) | (entry->after.mode & S_IXUSR ? (old.st_mode & 0444) >> 2 : 0);
    if (geteuid() == 0 && fchownat(staging->stage, name, old.st_uid, old.st_gid, AT_SYMLINK_NOFOLLOW) < 0)
        notify("%s is now root's: %s", entry->path, strerror(errno));
    return fchmodat(staging->stage, name, mode, 0) < 0 ? fail_errno("cannot set the mode of %s", entry->path)
                                                       : 0;
}

/* The worker has parsed the guest's bytes, so nothing that it made is taken on trust. */
static int check_staged(const Staging *staging) {
    for (size_t i = 0; i < staging->ledger->count; i++) {
        const LedgerEntry *entry = &staging->ledger->entries[i];
        AUTO_FREE char *name = string_format(STAGED_NEW, i);
        AUTO_FREE char *old = string_format(STAGED_OLD, i);
        FileState made;
        if (file_state_at(staging->stage, name, &made) < 0 || !is_same_state(&made, &entry->after) ||
            is_staged(staging, old))
            return fail("the patch does not make of %s what its attestation says", entry->path);
        if (keep_permissions(staging, entry, name) < 0)
            return -1;
    }
    return 0;
}

static int stage_and_move(const Staging *staging, const Buffer *patch, const Buffer *ledger) {
    AUTO_CLOSE int text = make_filled_file("patch", patch);
    AUTO_CLOSE int entries = make_filled_file("ledger", ledger);
    if (text < 0 || entries < 0 ||
        worker_run(WORKSPACE_WORKER, WORKSPACE_STAGE, NULL,
                   FDS(staging->checkout, staging->stage, text, entries), NULL) < 0 ||
        check_staged(staging) < 0)
        return -1;
    AUTO_CLOSE int mark = open_beneath(staging->stage, MOVING, O_WRONLY | O_CREAT | O_EXCL, 0600);
    /* The first sync keeps a power cut from leaving an empty file in an old one's place. */
    return mark < 0 || sync_checkout(staging) < 0 || move_all(staging) < 0 ? -1 : settle(staging);
}

static int apply_through(int checkout, int journals, const char *name, const Buffer *patch,
                         const Ledger *ledger) {
    AUTO_BUFFER Buffer entries = {0};
    AUTO_BUFFER Buffer journal = {0};
    for (size_t i = 0; i < ledger->count; i++)
        put_ledger_entry(&entries, ledger->entries[i].path, ledger->entries[i].before,
                         ledger->entries[i].after);
    put_u32(&journal, JOURNAL_VERSION);
    buffer_append(&journal, entries.data, entries.length);
    AUTO_CLOSE int stage = replace_file_durably(journals, name, journal.data, journal.length, 0600) < 0
                               ? -1
                               : make_folder(checkout, name, 0700);
    const Staging staging = {checkout, stage, ledger};
    if (stage >= 0 && stage_and_move(&staging, patch, &entries) == 0)
        return conclude(&staging, journals, name);
    Failure reason = failure_copy();
    if (undo(checkout, journals, name) < 0)
        return fail_context("%s", reason.text);
    unlinkat(journals, name, 0);
    return fail_because(reason.cause, "%s; nothing was changed", reason.text);
}

int apply_patch(int checkout, int journals, const Buffer *patch, const Ledger *ledger, Strings *conflicts) {
    sigset_t all, before;
    uint64_t unique;
    if (random_bytes(&unique, sizeof unique) < 0 || lock_fd(checkout, LOCK_EX) < 0 ||
        recover(checkout, journals) < 0)
        return -1;
    find_conflicts(checkout, ledger, conflicts);
    if (conflicts->count || !ledger->count)
        return 0;
    AUTO_FREE char *name = string_format(".cordon-apply-%016llx", (unsigned long long)unique);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    int result = apply_through(checkout, journals, name, patch, ledger);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}
