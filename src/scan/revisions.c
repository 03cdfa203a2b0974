/* A change as git has it. */
#include <git2.h>

#include "base/error.h"
#include "scan/subject.h"

typedef struct Comparison {
    git_repository *repository;
    git_object *named, *base, *head;
    git_tree *tree;
    git_diff *diff;
} Comparison;

static void comparison_free(Comparison *comparison) {
    git_diff_free(comparison->diff);
    git_tree_free(comparison->tree);
    git_object_free(comparison->named);
    git_object_free(comparison->base);
    git_object_free(comparison->head);
    git_repository_free(comparison->repository);
}

static int fail_in_git(const char *what) {
    return fail("%s: %s", what, git_error_last() ? git_error_last()->message : "libgit2 gives no reason");
}

/* Before the first commit, there is no tree. */
static int find_base(Comparison *comparison, const char *name) {
    git_repository *repository = comparison->repository;
    git_oid fork;
    if (!name && git_repository_head_unborn(repository) == 1)
        return 0;
    if (git_revparse_single(&comparison->named, repository, name ? name : "HEAD") < 0)
        return fail_in_git("cannot find the base");
    bool forks = git_object_peel(&comparison->base, comparison->named, GIT_OBJECT_COMMIT) == 0 &&
                 git_revparse_single(&comparison->head, repository, "HEAD") == 0 &&
                 git_merge_base(&fork, repository, git_object_id(comparison->base),
                                git_object_id(comparison->head)) == 0;
    if (forks) {
        git_object_free(TAKE(comparison->named));
        if (git_object_lookup(&comparison->named, repository, &fork, GIT_OBJECT_COMMIT) < 0)
            return fail_in_git("cannot read the base");
    }
    return git_object_peel((git_object **)&comparison->tree, comparison->named, GIT_OBJECT_TREE) < 0
               ? fail_in_git("cannot read the base")
               : 0;
}

static int add_version(Tree *tree, git_repository *repository, const char *path, const git_diff_file *file) {
    git_blob *blob = NULL;
    if (!file->mode || file->mode == GIT_FILEMODE_COMMIT || git_oid_is_zero(&file->id))
        return tree_override(tree, path, file->mode == GIT_FILEMODE_COMMIT ? FILE_OTHER : FILE_ABSENT,
                             (Reader){0}),
               0;
    if (git_blob_lookup(&blob, repository, &file->id) < 0)
        return fail_in_git(path);
    tree_override(tree, path, S_ISREG(file->mode) ? FILE_REGULAR : FILE_OTHER,
                  (Reader){.next = git_blob_rawcontent(blob), .left = git_blob_rawsize(blob)});
    git_blob_free(blob);
    return 0;
}

int subject_add_revisions(Subject *subject, const Revisions *revisions) {
    CLEANUP(comparison_free) Comparison comparison = {0};
    AUTO_FREE char *prefix = string_format("%s%s", revisions->inner, *revisions->inner ? "/" : "");
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = GIT_DIFF_INCLUDE_UNTRACKED | GIT_DIFF_RECURSE_UNTRACKED_DIRS |
                    GIT_DIFF_INCLUDE_TYPECHANGE | GIT_DIFF_INCLUDE_UNREADABLE;
    options.ignore_submodules = GIT_SUBMODULE_IGNORE_DIRTY;
    subject->is_change = true;
    /* Nothing that a repository configures is run here, so it may be another user's. */
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    for (int level = GIT_CONFIG_LEVEL_SYSTEM; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
        git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, "");
    if (git_repository_open_ext(&comparison.repository, revisions->top, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL) <
            0 ||
        git_ignore_add_rule(comparison.repository, buffer_text(revisions->excludes)) < 0)
        return fail_in_git("cannot open the repository");
    if (find_base(&comparison, revisions->base) < 0)
        return -1;
    if ((revisions->staged ? git_diff_tree_to_index(&comparison.diff, comparison.repository, comparison.tree,
                                                    NULL, &options)
                           : git_diff_tree_to_workdir_with_index(&comparison.diff, comparison.repository,
                                                                 comparison.tree, &options)) < 0)
        return fail_in_git("cannot compare with the base");
    for (size_t i = 0; i < git_diff_num_deltas(comparison.diff); i++) {
        const git_diff_delta *delta = git_diff_get_delta(comparison.diff, i);
        const char *whole = delta->new_file.path;
        if (!starts_with(whole, prefix) || equal(whole, prefix))
            continue;
        /* A repository within this one is named as a folder. */
        AUTO_FREE char *path =
            string_from(whole + strlen(prefix), strlen(whole + strlen(prefix)) - ends_with(whole, "/"));
        if (add_version(&subject->before, comparison.repository, path, &delta->old_file) < 0 ||
            (revisions->staged &&
             add_version(&subject->after, comparison.repository, path, &delta->new_file) < 0))
            return -1;
    }
    return 0;
}
