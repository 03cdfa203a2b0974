/* The workspace on its way out: the patch, the artifacts and the commits. */
#include <errno.h>
#include <git2.h>
#include <unistd.h>

#include "base/error.h"
#include "workspace/download.h"
#include "workspace/glob.h"
#include "workspace/patch.h"

/* The workload can make git hang. */
#define COMMITS_PATIENCE_MS 60000

enum { FD_FILES, FD_DRIVE, FD_SCOPE, FD_PATCH, FD_LEDGER, FD_COMMITS, FD_ARTIFACTS };

static int collect_artifacts(Remote *remote, const CollectOrder *order, int folder, Collection *collection) {
    AUTO_STRINGS Strings patterns = {0};
    AUTO_FREE bool *used = allocate(order->artifacts.count * sizeof(bool));
    for (size_t i = 0; i < order->artifacts.count; i++)
        strings_add_owned(&patterns, glob_normalise(order->artifacts.items[i]));
    Download download = {.remote = remote,
                         .folder = folder,
                         .budget = order->total_limit,
                         .patterns = &patterns,
                         .pattern_used = used,
                         .problems = &collection->problems};
    if (download_tree(&download, "", &(Entry){.kind = ENTRY_FOLDER}, "") < 0)
        return -1;
    collection->artifact_count = download.file_count;
    for (size_t i = 0; i < patterns.count; i++)
        if (!used[i])
            add_problem(&collection->problems, "--artifact %.200s matches nothing",
                        order->artifacts.items[i]);
    return 0;
}

/* Saved as they come, and never opened on the host. The patch is whole without them, so their loss is a
 * warning. */
static int collect_commits(Remote *remote, uint64_t budget, int output, Collection *collection) {
    AUTO_LISTING Listing written = {0};
    int error = remote_list(remote, FILES_LIST_TOUCHED, ".git/objects", &written);
    if (error != 0)
        return error < 0 ? -1 : 0;
    remote->records.patience_ms = COMMITS_PATIENCE_MS;
    uint64_t left = budget;
    error = remote_request(remote, FILES_COMMITS, "", NULL) < 0 ? -1
                                                                : remote_receive(remote, NULL, output, &left);
    collection->has_commits = error == 0 && left < budget;
    if (error != 0)
        add_problem(&collection->problems, "the commits are not in the bundle: %s",
                    error < 0 ? failure() : "git failed");
    return 0;
}

static int announce_patch(const Collection *collection) {
    AUTO_BUFFER Buffer body = {0};
    put_collection(&body, collection);
    put_u8(&body, true);
    return message_reply(WORKER_SOCKET, 0, &body, NULL);
}

static int collect(const Message *request, const CollectOrder *order, Collection *collection) {
    AUTO_REMOTE Remote remote = remote_on(message_fd(request, FD_FILES));
    AUTO_SCOPE Scope scope = {0};
    AUTO_CHANGES Changes changes = {.remote = &remote, .scope = &scope, .collection = collection};
    int commits = message_fd(request, FD_COMMITS), artifacts = message_fd(request, FD_ARTIFACTS);
    if (git_libgit2_init() < 0)
        return fail("cannot start libgit2");
    if (worker_confine(&(Grant){NULL, artifacts, ACCESS_READ | ACCESS_WRITE}, artifacts >= 0) < 0 ||
        scope_load(&scope, message_fd(request, FD_SCOPE)) < 0 ||
        (order->has_workspace && erofs_open(&changes.base, message_fd(request, FD_DRIVE)) < 0) ||
        changes_find(&changes) < 0 ||
        patch_write(&changes, order, message_fd(request, FD_PATCH), message_fd(request, FD_LEDGER)) < 0 ||
        (commits >= 0 && (announce_patch(collection) < 0 || changes_warn_of_moves(&changes) < 0)) ||
        (artifacts >= 0 && collect_artifacts(&remote, order, artifacts, collection) < 0))
        return -1;
    return commits < 0 ? 0 : collect_commits(&remote, order->total_limit, commits, collection);
}

int job_collect(Message *request, Buffer *reply) {
    AUTO_COLLECTION Collection collection = {0};
    CollectOrder order = {0};
    get_collect_order(&request->body, &order);
    int result = reader_end(&request->body, "request") < 0 ? -1 : collect(request, &order, &collection);
    strings_free(&order.artifacts);
    put_collection(reply, &collection);
    return result;
}
