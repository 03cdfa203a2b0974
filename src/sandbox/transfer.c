/* Files to and from a running sandbox. A worker talks to the guest; this process only hands it descriptors.
 */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "sandbox/control.h"
#include "sandbox/provenance.h"
#include "scan/order.h"
#include "workspace/git_names.h"

#define PIPED_LIMIT GIB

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

static int file_service_open(Sandbox *sandbox, FileRights rights, FileService *service) {
    AUTO_BUFFER Buffer body = {0};
    CollectOrder order = {0};
    put_u8(&body, (uint8_t)rights);
    if (sandbox_ask(sandbox, CONTROL_FILES, &body, NULL, &service->reply) < 0)
        return -1;
    get_collect_order(&service->reply.body, &order);
    strings_free(&order.artifacts);
    put_collect_order(&service->order, &order);
    service->disk = get_u64(&service->reply.body);
    return 0;
}

/* If the guest's end has gone, the supervisor knows why. */
static int explain_break(Sandbox *sandbox) {
    Failure reason = failure_copy();
    bool has_gone = strstr(reason.text, "file service broke off") && !strstr(reason.text, "in time");
    return has_gone && sandbox_ping(sandbox) < 0 ? -1 : fail_again(&reason);
}

static int run_worker(Sandbox *sandbox, uint32_t job, const Buffer *body, const Fds *fds, Message *reply) {
    return worker_run(WORKSPACE_WORKER, job, body, fds, reply) < 0 ? explain_break(sandbox) : 0;
}

static int collect(Sandbox *sandbox, FileService *service, int output, Collection *collection) {
    AUTO_MESSAGE Message reply = {0};
    AUTO_WORKER Worker collector = {0};
    if (file_service_open(sandbox, RIGHTS_INIT, service) < 0)
        return -1;
    const int *fds = service->reply.fds.items;
    if (worker_start(&collector, WORKSPACE_WORKER, WORKSPACE_COLLECT, &service->order,
                     FDS(fds[0], fds[1], fds[2], output)) < 0 ||
        worker_finish(&collector, &reply, deadline_in(COLLECTION_PATIENCE_MS)) < 0) {
        if (errno == ETIMEDOUT)
            fail("the guest took too long to send them");
        explain_break(sandbox);
        return fail_context("cannot collect the changes");
    }
    get_collection(&reply.body, collection);
    return reader_end(&reply.body, "reply from the worker");
}

int sandbox_diff(Sandbox *sandbox, DiffReader reader, int output, Collection *collection) {
    AUTO_FILE_SERVICE FileService service = {0};
    if (collect(sandbox, &service, output, collection) < 0)
        return -1;
    return reader == DIFF_FOR_REVIEWER
               ? 0
               : sandbox_record_file(sandbox, (Origin){false, "output", "cordon diff"}, output);
}

json_t *sandbox_scan(const State *state, Sandbox *sandbox, int output, Collection *collection) {
    AUTO_FILE_SERVICE FileService service = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int patch = make_unnamed_file(state->fd, 0);
    if (patch < 0 || collect(sandbox, &service, patch, collection) < 0)
        return NULL;
    /* Opened anew, since another scan may be reading it. */
    AUTO_CLOSE int order = open(fd_path(message_fd(&service.reply, 3)).text, O_RDONLY | O_CLOEXEC);
    if (order < 0)
        return fail_errno("cannot read the scan's order"), NULL;
    put_u8(&body, json_is_object(json_object_get(sandbox->record, "workspace")));
    put_u8(&body, FORMAT_TEXT);
    if (worker_run(SCAN_WORKER, SCAN_BUNDLE, &body, FDS(order, output, patch, message_fd(&service.reply, 1)),
                   &reply) < 0 ||
        sandbox_record_file(sandbox, (Origin){false, "output", "the scan"}, output) < 0)
        return fail_context("cannot scan"), NULL;
    json_t *summary = json_loads(get_string(&reply.body), 0, NULL);
    return summary ? summary : (fail("the scanner gave no verdict"), NULL);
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

/* Where a copy named `name` goes. */
static char *locate(Sandbox *sandbox, const char *target, const char *name) {
    AUTO_FILE_SERVICE FileService service = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    put_string(&body, target);
    if (file_service_open(sandbox, RIGHTS_USER, &service) < 0 ||
        run_worker(sandbox, WORKSPACE_PROBE, &body, FDS(message_fd(&service.reply, 0)), &reply) < 0)
        return NULL;
    return path_join(target, get_u8(&reply.body) ? name : "");
}

/* The gate reads it too, so what can be read only once is taken in first. */
static int open_source(const char *path) {
    AUTO_BUFFER Buffer content = {0};
    AUTO_CLOSE int source = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0)
        return fail_errno("cannot read %s", path);
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        return take_fd(&source);
    if (read_to_end(source, &content, PIPED_LIMIT) < 0)
        return fail_context("cannot read %s", path);
    AUTO_CLOSE int copy = make_filled_file("copy", &content);
    return copy < 0 || fchmod(copy, status.st_mode & 0777) < 0 ? fail_errno("cannot copy %s", path)
                                                               : take_fd(&copy);
}

int sandbox_copy_in(Sandbox *sandbox, const char *host_path, const char *guest_path) {
    AUTO_FILE_SERVICE FileService service = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_FREE char *name = copy_name(host_path);
    AUTO_CLOSE int source = open_source(host_path);
    if (source < 0)
        return -1;
    if (touches_keys(host_path))
        return fail("cannot copy %s: that would give the guest Cordon's signing keys", host_path);
    AUTO_FREE char *path = locate(sandbox, guest_path, name);
    put_string(&body, path);
    if (!path || sandbox_admit_copy(sandbox, source, path) < 0 ||
        file_service_open(sandbox, RIGHTS_USER, &service) < 0)
        return -1;
    return run_worker(sandbox, WORKSPACE_COPY_IN, &body, FDS(message_fd(&service.reply, 0), source), NULL);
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

int sandbox_copy_out(const State *state, Sandbox *sandbox, const char *guest_path, const char *host_path) {
    AUTO_FILE_SERVICE FileService service = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int folder = open_folder(AT_FDCWD, host_path);
    if (folder < 0 && failure_is_shortage())
        return -1;
    AUTO_FREE char *name = copy_name(folder >= 0 ? guest_path : host_path);
    if (folder < 0) {
        AUTO_FREE char *parent = string_from(host_path, (size_t)(path_name(host_path) - host_path));
        if ((folder = open_folder(AT_FDCWD, *parent ? parent : ".")) < 0)
            return -1;
    }
    if (is_git_name(name))
        return fail("will not make %s: " REPOSITORY_PART_REASON, name);
    if (file_service_open(sandbox, RIGHTS_USER, &service) < 0)
        return -1;
    /* The worker can write only to a folder of its own, so a copy that fails changes nothing. */
    AUTO_CLAIM Claim claim = {0};
    /* Files must come out even if the state folder's disk is full. */
    bool claimed = claim_new(state, AREA_DRAFTS, &claim) == 0;
    AUTO_FREE char *stage_name = string_format(".cordon-copy-%d%s", getpid(), claim.name);
    if (claimed)
        claim_annex(&claim, folder, stage_name);
    if (mkdirat(folder, stage_name, 0700) < 0)
        return fail_errno("cannot write to %s", host_path);
    AUTO_CLOSE int stage = open_beneath(folder, stage_name, O_RDONLY | O_DIRECTORY, 0);
    put_string(&body, guest_path);
    put_u64(&body, service.disk);
    int result = stage < 0 ? -1
                           : run_worker(sandbox, WORKSPACE_COPY_OUT, &body,
                                        FDS(message_fd(&service.reply, 0), stage), &reply);
    AUTO_CLOSE int copy = result < 0 ? -1 : open_beneath(stage, COPY_NAME, O_RDONLY, 0);
    if (copy < 0 || sandbox_record_copy(sandbox, copy, guest_path) < 0 ||
        move_over(stage, COPY_NAME, folder, name) < 0)
        result = -1;
    Failure reason = failure_copy();
    close_fd(&copy);
    close_fd(&stage);
    if (remove_tree(folder, stage_name) < 0)
        claim_leave(&claim);
    fail_again(&reason);
    return result == 0 && get_u8(&reply.body) ? fail("only a part of %s was copied", guest_path) : result;
}
