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
#define JOURNAL "journal"

typedef struct Staging {
    int checkout, stage;
    const Ledger *ledger;
} Staging;

/* Whether a file may be run is left out: git's core.fileMode may say that this filesystem does not know. */
static bool is_same(const FileState *first, const FileState *second) {
    return (first->mode & S_IFMT) == (second->mode & S_IFMT) &&
           equal(first->digest.digits, second->digest.digits);
}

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

/* As git does, it leaves no folder that the move has emptied. */
static int move_out(const Staging *staging, const char *path, const char *name) {
    AUTO_FREE char *above = string_copy(path);
    AUTO_CLOSE int parent = open_parent(staging->checkout, path, false);
    if (parent < 0 || renameat(parent, path_name(path), staging->stage, name) < 0)
        return parent < 0 ? -1 : fail_errno("cannot replace %s", path);
    const LedgerEntry *entry = ledger_find(staging->ledger, path);
    for (char *slash; !(entry->before.mode && entry->after.mode) && (slash = strrchr(above, '/'));) {
        *slash = 0;
        AUTO_CLOSE int outer = open_parent(staging->checkout, above, false);
        if (unlinkat(outer, path_name(above), AT_REMOVEDIR) < 0)
            break;
    }
    return 0;
}

static int move_in(const Staging *staging, const char *name, const char *path) {
    AUTO_CLOSE int parent = open_parent(staging->checkout, path, true);
    struct stat status;
    if (parent < 0)
        return -1;
    /* An empty folder is nothing to git. Not all filesystems have RENAME_NOREPLACE. */
    unlinkat(parent, path_name(path), AT_REMOVEDIR);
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
                file_state_at(staging->checkout, entry->path, &now) == 0 && is_same(&now, &entry->after) &&
                move_out(staging, entry->path, name) < 0)
                return -1;
            if (!new &&is_staged(staging, name) && move_in(staging, name, entry->path) < 0)
                return -1;
        }
    return 0;
}

static int clear_stage(int checkout, int stage) {
    return unlinkat(stage, JOURNAL, 0) < 0 && errno != ENOENT
               ? fail_errno("cannot remove " APPLY_STAGE "/" JOURNAL)
               : remove_tree(checkout, APPLY_STAGE);
}

/* Puts back what an earlier try has left. */
static int recover(int checkout) {
    AUTO_BUFFER Buffer bytes = {0};
    AUTO_LEDGER Ledger ledger = {0};
    AUTO_CLOSE int stage = open_beneath(checkout, APPLY_STAGE, O_RDONLY | O_DIRECTORY, 0);
    if (stage < 0)
        return errno == ENOENT ? 0 : -1;
    int result = read_file_beneath(stage, JOURNAL, &bytes, GIB) < 0 && errno != ENOENT ? -1 : 0;
    Reader reader = reader_of(&bytes);
    if (result < 0 || get_ledger(&reader, &ledger) < 0 || undo_all(&(Staging){checkout, stage, &ledger}) < 0)
        return fail_context(
            "an apply that broke off cannot be undone, and your files from before it are in " APPLY_STAGE);
    if (ledger.count)
        notify("an apply that broke off was undone");
    return clear_stage(checkout, stage);
}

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

static void find_conflicts(int checkout, const Ledger *ledger, Strings *conflicts) {
    for (size_t i = 0; i < ledger->count; i++) {
        const LedgerEntry *entry = &ledger->entries[i];
        AUTO_FREE char *obstacle = entry->after.mode ? find_obstacle(checkout, ledger, entry->path) : NULL;
        AUTO_FREE char *beyond =
            obstacle ? string_format("%s is a link or a file, where a folder must be", obstacle) : NULL;
        FileState now;
        const char *problem = starts_with(entry->path, APPLY_STAGE)            ? "that name is Cordon's own"
                              : beyond                                         ? beyond
                              : file_state_at(checkout, entry->path, &now) < 0 ? failure()
                              : is_same(&now, &entry->before)                  ? NULL
                              : is_same(&now, &entry->after) ? "it already is as the patch would make it"
                              : !now.mode                    ? "it is gone"
                              : entry->before.mode           ? "it has changed since it went into the sandbox"
                                                             : "it exists already";
        if (problem)
            strings_add_owned(conflicts, string_format("%s: %s", entry->path, problem));
    }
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
        if (file_state_at(staging->stage, name, &made) < 0 || !is_same(&made, &entry->after) ||
            is_staged(staging, old))
            return fail("the patch does not make of %s what its attestation says", entry->path);
        if (keep_permissions(staging, entry, name) < 0)
            return -1;
    }
    return 0;
}

static int file_holding(const Buffer *bytes) {
    AUTO_CLOSE int fd = make_memory_file("apply");
    return fd < 0 || write_all(fd, bytes->data, bytes->length) < 0 || lseek(fd, 0, SEEK_SET) < 0
               ? -1
               : take_fd(&fd);
}

static int stage_and_move(const Staging *staging, const Buffer *patch) {
    AUTO_BUFFER Buffer journal = {0};
    for (size_t i = 0; i < staging->ledger->count; i++) {
        const LedgerEntry *entry = &staging->ledger->entries[i];
        put_ledger_entry(&journal, entry->path, entry->before, entry->after);
    }
    AUTO_CLOSE int text = file_holding(patch);
    AUTO_CLOSE int entries = file_holding(&journal);
    if (text < 0 || entries < 0 ||
        worker_run(WORKSPACE_WORKER, WORKSPACE_STAGE, NULL,
                   FDS(staging->checkout, staging->stage, text, entries), NULL) < 0 ||
        check_staged(staging) < 0 ||
        replace_file_durably(staging->stage, JOURNAL, journal.data, journal.length, 0600) < 0)
        return -1;
    return move_all(staging);
}

int apply_patch(int checkout, const Buffer *patch, const Ledger *ledger, Strings *conflicts) {
    sigset_t all, before;
    if (lock_fd(checkout, LOCK_EX) < 0 || recover(checkout) < 0)
        return -1;
    find_conflicts(checkout, ledger, conflicts);
    if (conflicts->count || !ledger->count)
        return 0;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    AUTO_CLOSE int stage = make_folder(checkout, APPLY_STAGE, 0700);
    int result = stage < 0 || stage_and_move(&(Staging){checkout, stage, ledger}, patch) < 0
                     ? -1
                     : clear_stage(checkout, stage);
    AUTO_FREE char *reason = string_copy(failure());
    if (result < 0 && recover(checkout) == 0)
        fail("%s; nothing was changed", reason);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result;
}
