/* The worker's half of applying a patch: it writes each file's new version into the stage, named by its place
 * in the ledger. The other half checks them, and moves them into the checkout. */
#include <git2.h>
#include <limits.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "workspace/apply.h"
#include "workspace/jobs.h"
#include "workspace/patch_read.h"

enum { FD_CHECKOUT, FD_STAGE, FD_PATCH, FD_LEDGER };

enum { SEEN_BEFORE = 1, SEEN_AFTER = 2 };

#define DISAGREE "the patch does not do to %s what its attestation says"

/* It was the patch that was scanned, so the ledger may hold nothing more. */
static int check_seen(const Ledger *ledger, const uint8_t *seen) {
    for (size_t i = 0; i < ledger->count; i++)
        if (seen[i] != ((ledger->entries[i].before.mode ? SEEN_BEFORE : 0) |
                        (ledger->entries[i].after.mode ? SEEN_AFTER : 0)))
            return fail(DISAGREE, ledger->entries[i].path);
    return 0;
}

static int read_version(int checkout, const LedgerEntry *entry, Buffer *content) {
    char target[PATH_MAX];
    if (!S_ISLNK(entry->before.mode))
        return read_file_beneath(checkout, entry->path, content, GIB);
    ssize_t length = readlinkat(checkout, entry->path, target, sizeof target);
    buffer_append(content, target, length < 0 ? 0 : (size_t)length);
    return length < 0 ? fail_errno("cannot read %s", entry->path) : 0;
}

static int stage_part(int checkout, int stage, const Ledger *ledger, const FilePatch *part, uint8_t *seen) {
    AUTO_BUFFER Buffer old = {0};
    AUTO_BUFFER Buffer new = {0};
    const LedgerEntry *from = part->old_path ? ledger_find(ledger, part->old_path) : NULL;
    const LedgerEntry *to = part->new_path ? ledger_find(ledger, part->new_path) : NULL;
    if ((part->old_path && !from) || (part->new_path && !to))
        return fail("the patch changes a file that its attestation does not list");
    if (from)
        seen[from - ledger->entries] |= SEEN_BEFORE;
    if (!to)
        return 0;
    seen[to - ledger->entries] |= SEEN_AFTER;
    if (part->copies || to->after.mode != (part->new_mode || !from ? part->new_mode : from->before.mode))
        return fail(DISAGREE, to->path);
    if ((from && read_version(checkout, from, &old) < 0) || patch_apply(part, &old, false, &new) < 0)
        return fail_context("%s", to->path);
    AUTO_FREE char *name = string_format(STAGED_NEW, (size_t)(to - ledger->entries));
    if (S_ISLNK(to->after.mode))
        return symlinkat(buffer_text(&new), stage, name) < 0 ? fail_errno("cannot make the link %s", to->path)
                                                             : 0;
    AUTO_CLOSE int fd =
        open_beneath(stage, name, O_WRONLY | O_CREAT | O_EXCL, to->after.mode & S_IXUSR ? 0777 : 0666);
    return fd < 0 || write_all(fd, new.data, new.length) < 0 ? fail_context("cannot write %s", to->path) : 0;
}

int job_stage(Message *request, Buffer *reply) {
    AUTO_BUFFER Buffer patch = {0};
    AUTO_BUFFER Buffer bytes = {0};
    AUTO_LEDGER Ledger ledger = {0};
    AUTO_FILE_PATCH FilePatch part = {0};
    int checkout = message_fd(request, FD_CHECKOUT), stage = message_fd(request, FD_STAGE), result;
    const Grant grants[] = {{NULL, checkout, ACCESS_READ}, {NULL, stage, ACCESS_READ | ACCESS_WRITE}};
    if (worker_confine_reader(grants, COUNT_OF(grants)) < 0 ||
        read_to_end(message_fd(request, FD_PATCH), &patch, APPLY_PATCH_LIMIT) < 0 ||
        read_to_end(message_fd(request, FD_LEDGER), &bytes, GIB) < 0)
        return -1;
    Reader text = reader_of(&patch), entries = reader_of(&bytes);
    if (get_ledger(&entries, &ledger) < 0 || git_libgit2_init() < 0)
        return fail_context("cannot start");
    AUTO_FREE uint8_t *seen = allocate(ledger.count + 1);
    while ((result = patch_next(&text, &part)) > 0)
        if (stage_part(checkout, stage, &ledger, &part, seen) < 0)
            return -1;
    return result < 0 ? -1 : check_seen(&ledger, seen);
}
