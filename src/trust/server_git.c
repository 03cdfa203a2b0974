#include "trust/server_git.h"

#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/process.h"
#include "trust/attestation.h"

#define MARKS_FOLDER "cordon-used"
#define ENVELOPE_LIMIT MIB

static int run_git(const char *const *words, int input, Buffer *output) {
    AUTO_STRINGS Strings arguments = {0};
    /* A ref under refs/replace/ could make a forced push look like any other. */
    STRINGS_ADD(&arguments, "git", "--no-replace-objects");
    strings_add_all(&arguments, words);
    return run_program(arguments.items, input, output);
}
#define RUN_GIT(input, output, ...) run_git((const char *const[]){__VA_ARGS__, NULL}, input, output)

char *server_git_folder(void) {
    AUTO_BUFFER Buffer path = {0};
    if (RUN_GIT(-1, &path, "rev-parse", "--git-common-dir") < 0)
        return NULL;
    return string_from(buffer_text(&path), path.length - ends_with(buffer_text(&path), "\n"));
}

int server_git_list_evidence(const char *commit, Strings *ids) {
    AUTO_FREE char *prefix = string_format(EVIDENCE_REFS "%s/", commit);
    AUTO_BUFFER Buffer lines = {0};
    if (RUN_GIT(-1, &lines, "for-each-ref", "--format=%(objectname)", prefix) < 0)
        return -1;
    for (char *rest = (char *)lines.data, *line; (line = strsep(&rest, "\n")) && *line;)
        strings_add(ids, line);
    return 0;
}

int server_git_read_evidence(const char *id, Buffer *envelope) {
    AUTO_FREE char *name = string_format("%s:" ATTESTATION_FILE, id);
    AUTO_BUFFER Buffer question = {0};
    AUTO_BUFFER Buffer answer = {0};
    buffer_printf(&question, "%s\n", name);
    AUTO_CLOSE int input = make_filled_file("name", &question);
    if (input < 0 || RUN_GIT(input, &answer, "cat-file", "--batch-check=%(objecttype) %(objectsize)") < 0)
        return -1;
    if (!starts_with(buffer_text(&answer), "blob ") ||
        strtoull(buffer_text(&answer) + strlen("blob "), NULL, 10) > ENVELOPE_LIMIT)
        return 0;
    return RUN_GIT(-1, envelope, "cat-file", "blob", name);
}

bool server_git_descends(const char *commit, const char *ancestor) {
    return RUN_GIT(-1, NULL, "merge-base", "--is-ancestor", ancestor, commit) == 0;
}

/* In doubt, it is. */
bool server_git_is_alias(const char *ref) {
    return ask_program((char *[]){"git", "symbolic-ref", "--quiet", (char *)ref, NULL}) != 0;
}

char *mark_name(const Request *request) {
    return string_format("%" PRIu64 "-%s", request->expires,
                         digest_of(request->bytes.data, request->bytes.length).digits);
}

int marks_open(const char *repository) {
    AUTO_STRINGS Strings names = {0};
    struct stat status;
    AUTO_CLOSE int top = open_folder(AT_FDCWD, repository);
    if (top < 0 || fstat(top, &status) < 0)
        return fail_errno("cannot open %s", repository);
    /* In a repository that a group shares, each member's push must be able to leave a mark. */
    if (mkdirat(top, MARKS_FOLDER, 0700) == 0 && fchmodat(top, MARKS_FOLDER, status.st_mode & 07777, 0) < 0)
        return fail_errno("cannot set the mode of " MARKS_FOLDER);
    AUTO_CLOSE int marks = open_folder(top, MARKS_FOLDER);
    if (marks < 0 || lock_fd(marks, LOCK_EX) < 0 || list_folder(marks, &names) < 0)
        return fail_context("cannot keep track of used approvals in %s", repository);
    for (size_t i = 0; i < names.count; i++)
        if (strtoull(names.items[i], NULL, 10) + CLOCK_SLACK_MS < realtime_ms())
            unlinkat(marks, names.items[i], 0);
    return take_fd(&marks);
}
