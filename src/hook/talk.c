#include "hook/talk.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/error.h"
#include "hook/paths.h"
#include "workspace/jobs.h"
#include "workspace/top.h"

void talk_close(Talk *talk) {
    if (talk->name) {
        close_fd(&talk->folder);
        close_fd(&talk->journal.fd);
    }
    string_set(&talk->name, NULL);
    string_set(&talk->workspace, NULL);
}

char *talk_recall(const Talk *talk, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    return read_file(talk->folder, name, &text, PATH_MAX) < 0 ? NULL : string_copy(buffer_text(&text));
}

static int link_as(const Talk *talk, int file, const char *name) {
    return linkat(AT_FDCWD, fd_path(file).text, talk->folder, name, AT_SYMLINK_FOLLOW) < 0 && errno != EEXIST
               ? fail_errno("cannot save %s for the conversation", name)
               : 0;
}

int talk_keep(const Talk *talk, int file, const char *name) {
    unlinkat(talk->folder, name, 0);
    return link_as(talk, file, name);
}

/* Later events may come from a folder that the model has chosen, so the first one decides. */
static int pin_workspace(const Talk *talk, const char *working_folder) {
    AUTO_FREE char *path = path_resolve("/", working_folder, true);
    AUTO_FREE char *home = path_resolve("/", "~/", true);
    AUTO_FREE char *top = string_from(path, find_top(path));
    const char *chosen = *top && !equal(top, home) ? top : path;

    AUTO_CLOSE int file = make_unnamed_file(talk->folder, 0);
    return file < 0 || write_all(file, chosen, strlen(chosen)) < 0 ? -1 : link_as(talk, file, TALK_WORKSPACE);
}

int talk_open(const State *state, const char *name, const char *working_folder, Talk *talk) {
    *talk = (Talk){.state = state, .name = conversation_name(name), .journal.fd = -1};
    if ((talk->folder = conversation_folder(state, name, working_folder)) < 0 ||
        conversation_open(state, name, working_folder, 0, &talk->journal) < 0 ||
        (working_folder && faccessat(talk->folder, TALK_WORKSPACE, F_OK, 0) < 0 &&
         pin_workspace(talk, working_folder) < 0))
        return -1;
    return (talk->workspace = talk_recall(talk, TALK_WORKSPACE)) ? 0 : fail_context("conversation %s", name);
}

/* Its notices would come with every command. A new sandbox gives them once. */
static int await_quietly(Worker *packer) {
    AUTO_MESSAGE Message message = {0};
    do {
        if (message_receive(packer->socket, &message, NO_DEADLINE) < 0)
            return worker_explain_end(packer);
    } while (message.type == MESSAGE_NOTICE);
    return message.type == MESSAGE_OK ? 0 : get_failure(&message.body);
}

int talk_check_workspace(const Talk *talk) {
    AUTO_FREE char *home = path_resolve("/", "~/", true);
    if (path_is_within(home, talk->workspace) || path_is_within(talk->workspace, talk->state->path))
        return fail("%s cannot be a workspace: start the agent in a project's folder", talk->workspace);
    return 0;
}

int talk_pack(const Talk *talk, const Policy *policy) {
    if (talk_check_workspace(talk) < 0)
        return -1;
    AUTO_WORKER Worker packer = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_CLOSE int drive = make_unnamed_file(talk->folder, 0);
    AUTO_CLOSE int scope = make_memory_file("scope");
    put_pack_order(&body, &(PackOrder){.path = talk->workspace, .include = &policy->include});
    if (drive < 0 || scope < 0 ||
        worker_start(&packer, WORKSPACE_WORKER, WORKSPACE_PACK, &body, FDS(talk->state->fd, drive, scope)) <
            0 ||
        await_quietly(&packer) < 0)
        return fail_context("cannot read the workspace %s", talk->workspace);
    return take_fd(&drive);
}
