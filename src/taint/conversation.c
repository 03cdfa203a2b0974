#include "taint/conversation.h"

#include <errno.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

char *conversation_name(const char *name) {
    return check_name("conversation", name) == 0
               ? string_copy(name)
               : string_format("conversation-%.40s", digest_of(name, strlen(name)).digits);
}

int conversation_folder(const State *state, const char *name, bool create) {
    AUTO_FREE char *entry = conversation_name(name);
    AUTO_FREE char *path = path_join(AREA_CONVERSATIONS, entry);
    int folder = create ? state_area(state, path) : open_folder(state->fd, path);
    return folder < 0 && !create && errno == ENOENT ? fail("there is no conversation %s", name) : folder;
}

/* It gets its name only once it has its first record. Of several makers, one wins. */
static int make_journal(int folder) {
    AUTO_CLOSE int fd = make_unnamed_file(folder, 0);
    if (fd < 0 || journal_start(&(Journal){.fd = fd}) < 0)
        return -1;
    return linkat(AT_FDCWD, fd_path(fd).text, folder, CONVERSATION_JOURNAL, AT_SYMLINK_FOLLOW) < 0 &&
                   errno != EEXIST
               ? fail_errno("cannot make the taint journal")
               : 0;
}

int conversation_open(const State *state, const char *name, bool create, uint64_t limit, Journal *journal) {
    AUTO_CLOSE int folder = conversation_folder(state, name, create);
    if (folder < 0 ||
        (create && faccessat(folder, CONVERSATION_JOURNAL, F_OK, 0) < 0 && make_journal(folder) < 0))
        return -1;
    int fd = open_beneath(folder, CONVERSATION_JOURNAL, O_RDWR | O_APPEND, 0);
    if (fd < 0)
        return fail_context("conversation %s", name);
    *journal = (Journal){.fd = fd, .limit = limit};
    return 0;
}

int conversation_forget(int folder, const char *why) {
    AUTO_BUFFER Buffer bytes = {0};
    AUTO_CLOSE int fd = journal_new();
    if (fd < 0 || journal_add_gap(&(Journal){.fd = fd}, why) < 0 ||
        read_file(AT_FDCWD, fd_path(fd).text, &bytes, MIB) < 0)
        return -1;
    return replace_file_durably(folder, CONVERSATION_JOURNAL, bytes.data, bytes.length, 0600);
}
