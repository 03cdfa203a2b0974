/* Files to and from a running sandbox. A worker talks to the guest; this process only hands it descriptors.
 */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "sandbox/control.h"
#include "sandbox/sandbox.h"
#include "workspace/git_names.h"

typedef struct FileService {
    Message reply; /* holds the descriptors */
    Buffer order;
    uint64_t disk;
} FileService;

#define AUTO_FILE_SERVICE CLEANUP(file_service_free)

static void file_service_free(FileService *service) {
    message_free(&service->reply);
    buffer_free(&service->order);
}

static int file_service_open(Sandbox *sandbox, bool as_workload, FileService *service) {
    AUTO_BUFFER Buffer body = {0};
    CollectOrder order = {0};
    put_u8(&body, as_workload);
    if (sandbox_ask(sandbox, CONTROL_FILES, &body, NULL, &service->reply) < 0)
        return -1;
    get_collect_order(&service->reply.body, &order);
    strings_free(&order.artifacts);
    put_collect_order(&service->order, &order);
    service->disk = get_u64(&service->reply.body);
    return 0;
}

int sandbox_diff(Sandbox *sandbox, int output, Collection *collection) {
    AUTO_FILE_SERVICE FileService service = {0};
    AUTO_MESSAGE Message reply = {0};
    if (file_service_open(sandbox, false, &service) < 0)
        return -1;
    const int *fds = service.reply.fds.items;
    if (worker_run(WORKSPACE_WORKER, WORKSPACE_COLLECT, &service.order, FDS(fds[0], fds[1], fds[2], output),
                   &reply) < 0)
        return fail_context("cannot collect the changes");
    get_collection(&reply.body, collection);
    return reader_end(&reply.body, "reply from the worker");
}

/* The last part of a path that names something; "." if it means a folder's content. */
static char *copy_name(const char *path) {
    AUTO_FREE char *trimmed = string_copy(path);
    for (size_t length = strlen(trimmed); length > 0 && trimmed[length - 1] == '/';)
        trimmed[--length] = 0;
    return string_copy(is_entry_name(path_name(trimmed)) ? path_name(trimmed) : ".");
}

static bool touches_keys(const char *path) {
    AUTO_FREE char *state = state_path();
    AUTO_FREE char *named = path_join(state ? state : "", AREA_KEYS);
    AUTO_FREE char *keys = realpath(named, NULL);
    AUTO_FREE char *source = realpath(path, NULL);
    return keys && source && (path_is_within(keys, source) || path_is_within(source, keys));
}

int sandbox_copy_in(Sandbox *sandbox, const char *host_path, const char *guest_path) {
    AUTO_FILE_SERVICE FileService service = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_FREE char *name = copy_name(host_path);
    AUTO_CLOSE int source = open(host_path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (source < 0)
        return fail_errno("cannot read %s", host_path);
    if (touches_keys(host_path))
        return fail("cannot copy %s: that would give the guest Cordon's signing keys", host_path);
    put_string(&body, name);
    put_string(&body, guest_path);
    if (file_service_open(sandbox, true, &service) < 0)
        return -1;
    return worker_run(WORKSPACE_WORKER, WORKSPACE_COPY_IN, &body, FDS(message_fd(&service.reply, 0), source),
                      NULL);
}

/* Moves a tree into place. Folders are merged and files replaced; a link that is there is never followed. */
static int move_over(int from, const char *from_name, int to, const char *to_name) {
    struct stat status;
    if (fstatat(to, to_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(status.st_mode) &&
        !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode))
        return fail("cannot replace %s: it is not a file, a folder or a link", to_name);
    if (is_entry_name(to_name) && renameat(from, from_name, to, to_name) == 0)
        return 0;
    if (is_entry_name(to_name) && errno != ENOTEMPTY && errno != EEXIST)
        return fail_errno("cannot replace %s", to_name);
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int source = open_beneath(from, from_name, O_RDONLY | O_DIRECTORY, 0);
    AUTO_CLOSE int target = open_beneath(to, to_name, O_RDONLY | O_DIRECTORY, 0);
    if (source < 0 || target < 0 || list_folder(source, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (move_over(source, names.items[i], target, names.items[i]) < 0)
            return -1;
    return 0;
}

int sandbox_copy_out(Sandbox *sandbox, const char *guest_path, const char *host_path) {
    AUTO_FILE_SERVICE FileService service = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int folder = open_folder(AT_FDCWD, host_path);
    AUTO_FREE char *name = copy_name(folder >= 0 ? guest_path : host_path);
    if (folder < 0) {
        AUTO_FREE char *parent = string_from(host_path, (size_t)(path_name(host_path) - host_path));
        if ((folder = open_folder(AT_FDCWD, *parent ? parent : ".")) < 0)
            return -1;
    }
    if (is_git_name(name))
        return fail("will not make %s: " REPOSITORY_PART_REASON, name);
    if (file_service_open(sandbox, true, &service) < 0)
        return -1;
    /* The worker can write only to a folder of its own, so a copy that fails changes nothing. */
    AUTO_FREE char *stage_name = string_format(".cordon-copy-%d", getpid());
    if (mkdirat(folder, stage_name, 0700) < 0)
        return fail_errno("cannot write to %s", host_path);
    AUTO_CLOSE int stage = open_beneath(folder, stage_name, O_RDONLY | O_DIRECTORY, 0);
    put_string(&body, guest_path);
    put_u64(&body, service.disk);
    int result = stage < 0 ? -1
                           : worker_run(WORKSPACE_WORKER, WORKSPACE_COPY_OUT, &body,
                                        FDS(message_fd(&service.reply, 0), stage), &reply);
    if (result == 0)
        result = move_over(stage, COPY_NAME, folder, name);
    remove_tree(folder, stage_name);
    return result == 0 && get_u8(&reply.body) ? fail("only a part of %s was copied", guest_path) : result;
}
