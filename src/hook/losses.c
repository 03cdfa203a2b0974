#include "hook/losses.h"

#include <errno.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "hook/paths.h"
#include "wire/hook.h"

/* No conversation's name starts with a dot. */
#define SLIPS ".slips"
#define LATEST_LOSS ".lost"
#define LOSS "the agent's hook could not record a prompt or a tool's result"

void slip_leave(Slip *slip) {
    if (*slip->name) {
        close_fd(&slip->fd);
        close_fd(&slip->folder);
    }
    *slip->name = 0;
}

void slip_withdraw(Slip *slip) {
    if (*slip->name)
        unlinkat(slip->folder, slip->name, 0);
    slip_leave(slip);
}

int slip_new(const State *state, Slip *slip) {
    uint8_t random[ID_DIGITS / 2];
    AUTO_CLOSE int folder = state_area(state, AREA_CONVERSATIONS "/" SLIPS);
    AUTO_CLOSE int fd = folder < 0 ? -1 : make_unnamed_file(folder, 0);
    if (fd < 0 || lock_fd(fd, LOCK_EX) < 0 || random_bytes(random, sizeof random) < 0)
        return -1;
    Slip made = {.folder = folder, .fd = fd};
    text_hex(made.name, random, sizeof random);
    if (linkat(AT_FDCWD, fd_path(fd).text, folder, made.name, AT_SYMLINK_FOLLOW) < 0)
        return fail_errno("cannot write to the state folder %s", state->path);
    *slip = made;
    folder = fd = -1;
    return 0;
}

int slip_assign(Slip *slip, const Talk *talk) {
    AUTO_CLOSE int folder = make_folder(talk->folder, SLIPS, 0700);
    if (folder < 0 || renameat(slip->folder, slip->name, folder, slip->name) < 0)
        return fail_errno("cannot write to the conversation's folder");
    close_fd(&slip->folder);
    slip->folder = take_fd(&folder);
    return 0;
}

void losses_note_without_state(void) {
    AUTO_FREE char *path = path_resolve("/", "~/" HOOK_LOST_FILE, false);
    write_file(AT_FDCWD, path, "");
}

int losses_follow(const Talk *talk) {
    AUTO_CLOSE int fd = open_beneath(talk->folder, TALK_ACTIVE, O_WRONLY | O_CREAT, 0600);
    return fd < 0 ? -1 : 0;
}

static int64_t time_of(int at, const char *path) {
    struct stat status;
    return fstatat(at, path, &status, 0) < 0 ? -1
                                             : status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
}

/* With a conversation, each slip is waited for and becomes its gap. Without, its time is what counts. */
static int sweep(int at, Talk *talk) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int folder = make_folder(at, SLIPS, 0700);
    if (folder < 0 || list_folder(folder, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int fd = open_beneath(folder, names.items[i], O_RDONLY, 0);
        if (fd < 0 || flock(fd, LOCK_SH | (talk ? 0 : LOCK_NB)) < 0 ||
            faccessat(folder, names.items[i], F_OK, 0) < 0)
            continue;
        if (talk && journal_add_gap(&talk->journal, LOSS) < 0)
            return -1;
        if (!talk && time_of(folder, names.items[i]) > time_of(at, LATEST_LOSS) &&
            renameat(folder, names.items[i], at, LATEST_LOSS) < 0 && errno != ENOENT)
            return fail_errno("cannot write to the state folder");
        unlinkat(folder, names.items[i], 0);
    }
    return 0;
}

int losses_settle(Talk *talk) {
    AUTO_FREE char *in_home = path_resolve("/", "~/" HOOK_LOST_FILE, false);
    AUTO_CLOSE int area = state_area(talk->state, AREA_CONVERSATIONS);
    if (area < 0 || sweep(area, NULL) < 0 || sweep(talk->folder, talk) < 0)
        return -1;
    int64_t looked = time_of(talk->folder, TALK_ACTIVE);
    if (looked < 0 || (time_of(area, LATEST_LOSS) < looked && time_of(AT_FDCWD, in_home) < looked))
        return 0;
    return journal_add_gap(&talk->journal, LOSS) < 0 ? -1 : write_file(talk->folder, TALK_ACTIVE, "");
}
