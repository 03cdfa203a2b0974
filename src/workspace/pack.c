/* The workspace on its way in: one walk of the host's folder writes the guest's drive and fixes the scope. */
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "wire/protocol.h"
#include "workspace/base.h"
#include "workspace/glob.h"
#include "workspace/jobs.h"
#include "workspace/repository.h"
#include "workspace/scope.h"
#include "workspace/secrets.h"
#include "workspace/top.h"

#define RULES_LIMIT (16 * MIB)
#define WITHHELD_NAMED 10

typedef struct Packer {
    ErofsWriter *writer;
    Scope scope;
    GitDefaults defaults;
    Strings include, secrets;
    bool *include_used;
    const char *path;
    bool is_upload;
    struct stat state;
    BlobId tree, commit;
    const char *origin, *folder; /* the URL for its remote, or ""; and its place in its repository */
} Packer;

/* A folder on the walk. */
typedef struct Place {
    int fd;
    const char *path;
    ErofsNode *node;
    const Repository *repository;
    const char *path_in_repository;
    bool ignored, borrowed, included, secret;
    unsigned depth;
} Place;

static void packer_free(Packer *packer) {
    erofs_writer_free(&packer->writer);
    scope_free(&packer->scope);
    git_defaults_free(&packer->defaults);
    strings_free(&packer->include);
    strings_free(&packer->secrets);
    free(packer->include_used);
}

static bool is_included(Packer *packer, const char *path) {
    bool included = false;
    for (size_t i = 0; i < packer->include.count; i++)
        if (equal(packer->include.items[i], path) || glob_matches(packer->include.items[i], path))
            included = packer->include_used[i] = true;
    return included;
}

static bool leads_to_included(const Packer *packer, const char *path) {
    for (size_t i = 0; i < packer->include.count; i++)
        if (glob_reaches_into(packer->include.items[i], path))
            return true;
    return false;
}

/* Without its ignore rules, a folder would give up what they keep out. Git does not follow a link here
 * either. */
static int add_ignore_file(Scope *scope, int folder, const char *path, const char *prefix) {
    AUTO_BUFFER Buffer text = {0};
    if (read_file_beneath(folder, ".gitignore", &text, RULES_LIMIT) < 0)
        return errno == ENOENT || errno == ELOOP || errno == EINVAL ? 0 : fail_context("in ./%s", path);
    scope_add_rules(scope, path, prefix, false, reader_of(&text));
    return 0;
}

/* Makes `place` the top of `repository`, which has been located. */
static int enter_repository(Packer *packer, Place *place, Repository *repository) {
    const char *shown = *place->path ? place->path : "the workspace";
    if (repository->own < 0 || repository_verify(repository) < 0) {
        notify("%s goes in without git history: %s", shown, failure());
        return 0;
    }
    if (repository_load(repository, place->fd, &packer->defaults) < 0)
        return *place->path ? fail_context("%s", place->path) : -1;
    repository->origin = *place->path ? "" : packer->origin;
    place->repository = repository;
    place->path_in_repository = "";
    place->ignored = place->borrowed && place->ignored;
    scope_add_rules(&packer->scope, place->path, "", true, reader_of(&repository->excludes));
    if (!repository_obstacle(repository))
        return repository_copy(repository, packer->writer, place->node);
    notify("%s goes in without git history: %s", shown, repository_obstacle(repository));
    return 0;
}

static int pack_folder(Packer *packer, Place *place);

static int withhold(Packer *packer, const char *path) {
    strings_add(&packer->scope.withheld, path);
    return 0;
}

static int pack_content(Packer *packer, const Place *outer, Place *place, const char *name,
                        struct stat *status) {
    char target[PATH_MAX];
    ssize_t length = S_ISLNK(status->st_mode) ? readlinkat(outer->fd, name, target, sizeof target) : 0;
    AUTO_CLOSE int fd = length ? -1 : open_beneath(outer->fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (length < 0 || (!length && fd < 0)) {
        if (errno != EACCES && errno != ENOENT)
            return fail_errno("cannot read %s", place->path);
        if (errno == EACCES)
            notify("left out %s, which you cannot read", place->path);
        return withhold(packer, place->path);
    }
    status->st_uid = status->st_gid = WORKLOAD_USER;
    status->st_mode = (status->st_mode & (S_IFMT | 0777)) | (S_ISDIR(status->st_mode) ? 0500 : 0400);
    place->node = erofs_add(packer->writer, outer->node, name, status);
    place->fd = fd;
    if (length)
        return erofs_write(packer->writer, target, (size_t)length);
    if (S_ISDIR(status->st_mode))
        return pack_folder(packer, place);
    return erofs_copy(packer->writer, fd, (uint64_t)status->st_size) < 0 ? fail_context("at %s", place->path)
                                                                         : 0;
}

static int pack_entry(Packer *packer, const Place *outer, const char *name) {
    struct stat status;
    AUTO_FREE char *path = path_join(outer->path, name);
    AUTO_FREE char *path_in_repository = path_join(outer->path_in_repository, name);
    if (fstatat(outer->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot look at %s", path);
    bool is_folder = S_ISDIR(status.st_mode);
    if ((status.st_dev == packer->state.st_dev && status.st_ino == packer->state.st_ino) ||
        !(is_folder || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)))
        return withhold(packer, path);

    Place place = *outer;
    place.path = path;
    place.path_in_repository = path_in_repository;
    place.depth++;
    place.included |= is_included(packer, path);
    bool tracked = repository_tracks(outer->repository, path_in_repository, is_folder);
    if (!tracked || is_folder)
        place.ignored = place.ignored || scope_ignores(&packer->scope, path, is_folder);
    /* One tracked file in such a folder does not vouch for the others. */
    if ((!tracked || is_folder) && !place.included && !place.ignored && !place.secret) {
        AUTO_FREE char *whole = path_join(packer->path, path);
        place.secret = looks_secret(outer->fd, whole, status.st_mode);
    }
    if (!tracked && !place.included && (place.ignored || place.secret)) {
        if (!is_folder || !leads_to_included(packer, path)) {
            if (!place.ignored)
                strings_add(&packer->secrets, path);
            return place.ignored ? 0 : withhold(packer, path);
        }
        /* Only what is included by name comes out of it. */
        place.ignored = true;
    }
    if (!tracked && place.ignored && !place.borrowed) {
        strings_add(&packer->scope.borrowed, path);
        place.borrowed = true;
    }
    if (place.depth > WORKSPACE_MAX_DEPTH)
        return fail("%.200s is nested deeper than the limit of %d folders", path, WORKSPACE_MAX_DEPTH);
    return pack_content(packer, outer, &place, name, &status);
}

static int pack_folder(Packer *packer, Place *place) {
    AUTO_STRINGS Strings names = {0};
    AUTO_REPOSITORY Repository nested = NO_REPOSITORY;
    if (list_folder(place->fd, &names) < 0)
        return fail_context("%s", place->path);
    /* A folder that is only passed through keeps its repository to itself. */
    if (*place->path && strings_sorted_contain(&names, ".git") && (!place->borrowed || place->included)) {
        if (repository_locate(&nested, place->fd) < 0)
            repository_free(&nested);
        if (enter_repository(packer, place, &nested) < 0)
            return -1;
    }
    if (strings_sorted_contain(&names, ".gitignore") &&
        add_ignore_file(&packer->scope, place->fd, place->path, "") < 0)
        return -1;
    size_t packed = 0;
    for (size_t i = 0; i < names.count; i++) {
        size_t before = erofs_entry_count(place->node);
        if (!equal(names.items[i], ".git") && pack_entry(packer, place, names.items[i]) < 0)
            return -1;
        packed += erofs_entry_count(place->node) - before;
    }
    if (packed < names.count || names.count == 0)
        strings_add_owned(&packer->scope.occupied, string_format("%s/", place->path));
    return 0;
}

/* Adds the rules that hold from the repository's top down to the workspace, which is `inner` within it.
 * Returns 1 if they ignore the workspace itself. */
static int add_outer_rules(Scope *scope, const Repository *repository, int top, const char *inner) {
    AUTO_SCOPE Scope from_top = {0};
    AUTO_FREE char *whole = string_format("%s/", inner);
    bool ignored = false;
    scope_add_rules(&from_top, "", "", true, reader_of(&repository->excludes));
    scope_add_rules(scope, "", whole, true, reader_of(&repository->excludes));
    for (const char *rest = whole; *rest; rest = strchr(rest, '/') + 1) {
        AUTO_FREE char *above = string_from(whole, rest > whole ? (size_t)(rest - whole) - 1 : 0);
        AUTO_FREE char *next = string_from(whole, (size_t)(strchr(rest, '/') - whole));
        AUTO_CLOSE int folder = open_beneath(top, above, O_RDONLY | O_DIRECTORY, 0);
        if (folder < 0 || add_ignore_file(&from_top, folder, above, "") < 0 ||
            add_ignore_file(scope, folder, "", rest) < 0)
            return -1;
        ignored = ignored || scope_ignores(&from_top, next, true);
    }
    return ignored;
}

/* A part of a repository follows its rules, but does not get the history of all the rest. */
static int inherit_rules(Packer *packer, Place *place, Repository *repository, int top, const char *inner) {
    AUTO_SCOPE Scope trial = {0};
    if (repository->own < 0)
        return 0;
    /* Of one that is not the folder's own, only the .gitignore files count. */
    bool is_own = repository_verify(repository) == 0;
    notify("the workspace is only part of a repository, whose history stays out; apply the patch at its top, "
           "with `git apply --directory=%s`",
           inner);
    int ignored = is_own && repository_load(repository, top, &packer->defaults) < 0
                      ? -1
                      : add_outer_rules(&trial, repository, top, inner);
    /* A folder that the repository disowns, as one for dotfiles does, is a project of its own. */
    if (ignored < 0 || (ignored && !repository_tracks(repository, inner, true)))
        return ignored < 0 ? fail_context("in the repository around it") : 0;
    place->repository = is_own ? repository : place->repository;
    place->path_in_repository = inner;
    place->ignored = ignored;
    return add_outer_rules(&packer->scope, repository, top, inner) < 0 ? -1 : 0;
}

static int confine_to(int folder, const Repository *repository) {
    const Grant grants[] = {{NULL, folder, ACCESS_READ}, {NULL, repository->common, ACCESS_READ}};
    return confine_files(grants, COUNT_OF(grants));
}

static int pack_workspace(Packer *packer, const char *path) {
    AUTO_REPOSITORY Repository repository = NO_REPOSITORY;
    const Repository none = NO_REPOSITORY;
    size_t top = find_top(path);
    /* A repository around an upload is the server's. */
    if (packer->is_upload && path[top])
        top = 0;
    AUTO_FREE char *top_path = string_from(path, top ? top : strlen(path));
    AUTO_CLOSE int top_folder = open_folder(AT_FDCWD, top_path);
    AUTO_CLOSE int folder = open_folder(AT_FDCWD, path);
    if (folder < 0)
        return -1;
    if (top && (top_folder < 0 || repository_locate(&repository, top_folder) < 0))
        repository_free(&repository);
    const Grant grants[] = {{NULL, folder, ACCESS_READ},
                            {NULL, repository.own < 0 ? -1 : top_folder, ACCESS_READ},
                            {NULL, repository.common, ACCESS_READ}};
    if (worker_confine_reader(grants, COUNT_OF(grants)) < 0)
        return -1;

    Place place = {.fd = folder,
                   .path = "",
                   .node = erofs_root(packer->writer),
                   .repository = &none,
                   .path_in_repository = ""};
    scope_add_rules(&packer->scope, "", "", true, reader_of(&packer->defaults.excludes));
    if (top && (path[top] ? inherit_rules(packer, &place, &repository, top_folder, path + top + 1)
                          : enter_repository(packer, &place, &repository)) < 0)
        return -1;
    packer->scope.sha256 = place.repository->sha256;
    packer->commit = base_commit(place.repository);
    packer->folder = place.path_in_repository;
    /* Submodules keep their repositories in that of the workspace, unless it proved to be somebody else's. */
    if (confine_to(folder, place.repository) < 0 || pack_folder(packer, &place) < 0)
        return -1;
    return erofs_finish(packer->writer);
}

static void report(const Packer *packer, Buffer *reply) {
    AUTO_BUFFER Buffer names = {0};
    AUTO_STRINGS Strings listed = {0};
    for (size_t i = 0; i < packer->include.count; i++)
        if (!packer->include_used[i])
            notify("--include %s matches nothing in the workspace", packer->include.items[i]);
    for (size_t i = 0; i < smaller(packer->secrets.count, REPORTED_PATHS); i++) {
        strings_add_owned(&listed, string_format("%.500s", packer->secrets.items[i]));
        if (i < WITHHELD_NAMED)
            buffer_printf(&names, "%s%.150s", i ? ", " : "", packer->secrets.items[i]);
    }
    if (packer->secrets.count > WITHHELD_NAMED)
        buffer_printf(&names, " and %zu more", packer->secrets.count - WITHHELD_NAMED);
    if (names.length)
        notify("left out what is untracked and looks secret (--include brings it in): %s",
               buffer_text(&names));
    put_strings(reply, &listed);
    put_string(reply, packer->tree.digits);
    put_string(reply, packer->commit.digits);
    put_string(reply, packer->folder);
}

int job_pack(Message *request, Buffer *reply) {
    CLEANUP(packer_free) Packer packer = {0};
    AUTO_STRINGS Strings include = {0};
    const char *path = packer.path = get_string(&request->body);
    get_strings(&request->body, &include);
    packer.is_upload = get_u8(&request->body);
    const char *home = get_string(&request->body), *config_home = get_string(&request->body);
    packer.origin = get_string(&request->body);
    if (reader_end(&request->body, "request") < 0 ||
        git_defaults_load(&packer.defaults, packer.is_upload ? NULL : home, config_home) < 0)
        return -1;
    AUTO_CLOSE int state = message_take_fd(request, 0);
    if (fstat(state, &packer.state) < 0)
        return fail_errno("cannot look at the state folder");
    close_fd(&state);
    for (size_t i = 0; i < include.count; i++)
        strings_add_owned(&packer.include, glob_normalise(include.items[i]));
    packer.include_used = allocate(include.count * sizeof(bool));
    packer.writer = erofs_writer_new(message_fd(request, 1), WORKSPACE_DRIVE_SIZE, WORKLOAD_USER);
    /* Rules that could not be read for that reason would let ignored files in. */
    if (pack_workspace(&packer, path) < 0 || fail_if_ever_short() < 0 ||
        scope_save(&packer.scope, message_fd(request, 2)) < 0 ||
        base_tree(message_fd(request, 1), packer.scope.sha256, &packer.tree) < 0)
        return -1;
    report(&packer, reply);
    return 0;
}
