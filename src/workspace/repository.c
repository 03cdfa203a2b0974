#include "workspace/repository.h"

#include <ctype.h>
#include <errno.h>
#include <git2.h>
#include <limits.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/message.h"
#include "workspace/git_failure.h"
#include "workspace/git_index.h"

#define SMALL_FILE_LIMIT (16 * MIB)

typedef git_config Config;
#define AUTO_CONFIG CLEANUP(config_free)

static void config_free(Config **config) {
    git_config_free(*config);
}

static char *config_value(Config *config, const char *key) {
    git_buf value = {0};
    char *text =
        config && git_config_get_string_buf(&value, config, key) == 0 ? string_copy(value.ptr) : NULL;
    git_buf_dispose(&value);
    return text;
}

/* The keys that decide what `git status` says. Their values are single words. */
static void copy_settings(Config *config, Strings *lines) {
    static const char *const keys[] = {"core.filemode",          "core.symlinks", "core.ignorecase",
                                       "core.autocrlf",          "core.eol",      "core.sparseCheckout",
                                       "core.sparseCheckoutCone"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        AUTO_FREE char *value = config_value(config, keys[i]);
        size_t length = 0;
        while (value && isalnum((uint8_t)value[length]))
            length++;
        if (length > 0 && length <= 5 && !value[length])
            strings_add_owned(lines, string_format("\t%s = %s\n", keys[i] + strlen("core."), value));
    }
}

static void add_config(Config *config, const char *path, git_config_level_t level) {
    if (git_config_add_file_ondisk(config, path, level, NULL, 0) < 0)
        fail_in_git(path);
}

int git_defaults_load(GitDefaults *defaults, const char *home, const char *config_home) {
    if (!home)
        return git_libgit2_init() < 0 ? fail("cannot start libgit2") : 0;
    AUTO_CONFIG Config *config = NULL;
    AUTO_FREE char *folder =
        *config_home ? path_join(config_home, "git") : string_format("%s/.config/git", home);
    AUTO_FREE char *newer = path_join(folder, "config");
    AUTO_FREE char *older = string_format("%s/.gitconfig", home);
    /* libgit2 looks up ~ in the environment. */
    if (setenv("HOME", home, 1) < 0 || git_libgit2_init() < 0 || git_config_new(&config) < 0)
        return fail("cannot start libgit2");
    add_config(config, "/etc/gitconfig", GIT_CONFIG_LEVEL_SYSTEM);
    add_config(config, newer, GIT_CONFIG_LEVEL_XDG);
    add_config(config, older, GIT_CONFIG_LEVEL_GLOBAL);
    copy_settings(config, &defaults->settings);
    AUTO_FREE char *named = config_value(config, "core.excludesFile");
    AUTO_FREE char *path = !named                     ? path_join(folder, "ignore")
                           : starts_with(named, "~/") ? string_format("%s%s", home, named + 1)
                                                      : string_copy(named);
    if (read_file(AT_FDCWD, path, &defaults->excludes, SMALL_FILE_LIMIT) < 0 && errno == EFBIG)
        return -1;
    buffer_printf(&defaults->excludes, "\n");
    return 0;
}

void git_defaults_free(GitDefaults *defaults) {
    buffer_free(&defaults->excludes);
    strings_free(&defaults->settings);
}

void repository_free(Repository *repository) {
    close_fd(&repository->own);
    close_fd(&repository->common);
    strings_free(&repository->settings);
    strings_free(&repository->tracked);
    buffer_free(&repository->excludes);
    free(repository->shared_index);
    *repository = NO_REPOSITORY;
}

static Config *open_config(int folder, const char *name) {
    AUTO_CONFIG Config *config = NULL;
    Config *snapshot = NULL;
    AUTO_BUFFER Buffer text = {0};
    AUTO_CLOSE int copy = make_memory_file("config");
    if (copy < 0 || read_file_beneath(folder, name, &text, SMALL_FILE_LIMIT) < 0)
        return NULL;
    /* libgit2 follows includes wherever they lead, and a pipe would hold it for ever. So the section is
     * renamed. */
    for (size_t i = 0; i < text.length; i++)
        if (strncasecmp((char *)text.data + i, "[include", strlen("[include")) == 0)
            text.data[i + 1] = 'x';
    if (write_all(copy, text.data, text.length) < 0 ||
        git_config_open_ondisk(&config, fd_path(copy).text) < 0)
        return fail_in_git(name), NULL;
    git_config_snapshot(&snapshot, config);
    return snapshot;
}

static bool same_file(int at, const char *path, int other_at, const char *other) {
    struct stat a, b;
    return path && fstatat(at, path, &a, 0) == 0 && fstatat(other_at, other, &b, 0) == 0 &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static char *first_line(int folder, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    if (read_file_beneath(folder, name, &text, PATH_MAX + 16) < 0)
        return NULL;
    return string_from(buffer_text(&text), strcspn(buffer_text(&text), "\r\n"));
}

static int follow_git_file(Repository *repository, int folder) {
    AUTO_FREE char *line = first_line(folder, ".git");
    if (!line || !starts_with(line, "gitdir: "))
        return fail("its .git is neither a folder nor a file that names one");
    if ((repository->own = open_folder(folder, line + strlen("gitdir: "))) < 0)
        return -1;
    /* A worktree's folder is COMMON/worktrees/NAME. Its commondir file is not asked, as it could say
     * anything. */
    AUTO_FREE char *worktree = first_line(repository->own, "gitdir");
    if (same_file(repository->own, worktree, folder, ".git") &&
        same_file(repository->own, "..", repository->own, "../../worktrees"))
        return repository->common = open_folder(repository->own, "../..");
    return repository->common = open_folder(repository->own, ".");
}

int repository_locate(Repository *repository, int folder) {
    repository->own = open_beneath(folder, ".git", O_RDONLY | O_DIRECTORY, 0);
    repository->work_tree = repository->own < 0 ? folder : -1;
    if (repository->own >= 0)
        repository->common = open_folder(repository->own, ".");
    else if (follow_git_file(repository, folder) < 0)
        return -1;
    if (!same_file(repository->own, ".", repository->common, "."))
        repository->work_tree = -1;
    if (faccessat(repository->own, "HEAD", F_OK, 0) < 0 ||
        faccessat(repository->common, "objects", F_OK, 0) < 0)
        return fail("its .git is not a repository");
    return 0;
}

int repository_verify(const Repository *repository) {
    if (repository->work_tree < 0)
        return 0;
    /* A submodule's repository names its working tree in its configuration. */
    AUTO_CONFIG Config *config = open_config(repository->own, "config");
    AUTO_FREE char *named = config_value(config, "core.worktree");
    return same_file(repository->own, named, repository->work_tree, ".")
               ? 0
               : fail("its .git names a repository that belongs to another folder");
}

static int load_index(Repository *repository, const char *name, char **shared) {
    AUTO_BUFFER Buffer index = {0};
    if (read_file_beneath(repository->own, name, &index, GIB) < 0)
        return errno == ENOENT ? 0 : -1;
    return git_index_paths(&index, repository->sha256 ? 32 : 20, &repository->tracked, shared);
}

/* A repository's own choice could be any file of the user's, so only one within the working tree is read. */
static void add_named_excludes(Repository *repository, Config *config, int top) {
    AUTO_FREE char *named = config_value(config, "core.excludesFile");
    if (named && *named && read_file_beneath(top, named, &repository->excludes, SMALL_FILE_LIMIT) < 0 &&
        (errno != ENOENT || *named == '~'))
        notify("the rules in %.200s are not applied: a repository's core.excludesFile counts only as a "
               "relative path inside it",
               named);
    buffer_printf(&repository->excludes, "\n");
}

int repository_load(Repository *repository, int top, const GitDefaults *defaults) {
    AUTO_CONFIG Config *config = open_config(repository->common, "config");
    AUTO_CONFIG Config *worktree_config = open_config(repository->own, "config.worktree");
    AUTO_FREE char *format = config_value(config, "extensions.objectFormat");
    AUTO_FREE char *storage = config_value(config, "extensions.refStorage");
    AUTO_FREE char *unused = NULL;
    repository->sha256 = format && equal(format, "sha256");
    repository->reftable = storage && !equal(storage, "files");
    strings_add_all(&repository->settings, (const char *const *)defaults->settings.items);
    copy_settings(config, &repository->settings);
    copy_settings(worktree_config, &repository->settings);
    buffer_append(&repository->excludes, defaults->excludes.data, defaults->excludes.length);
    add_named_excludes(repository, config, top);
    if ((read_file_beneath(repository->common, "info/exclude", &repository->excludes, SMALL_FILE_LIMIT) < 0 &&
         errno == EFBIG) ||
        load_index(repository, "index", &repository->shared_index) < 0 ||
        (repository->shared_index && load_index(repository, repository->shared_index, &unused) < 0))
        return -1;
    strings_sort(&repository->tracked);
    return 0;
}

bool repository_tracks(const Repository *repository, const char *path, bool is_folder) {
    if (strings_sorted_contain(&repository->tracked, path))
        return true;
    if (!is_folder)
        return false;
    AUTO_FREE char *prefix = string_format("%s/", path);
    return strings_sorted_have_prefix(&repository->tracked, prefix);
}

const char *repository_obstacle(const Repository *repository) {
    if (faccessat(repository->common, "objects/info/alternates", F_OK, 0) == 0)
        return "it borrows objects from another repository; `git repack -a -d` and removing "
               ".git/objects/info/alternates makes it whole";
    return repository->reftable ? "it keeps its refs in a reftable, which the guest's git cannot read" : NULL;
}
