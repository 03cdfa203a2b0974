#include "workspace/git_failure.h"

#include <git2.h>
#include <string.h>

#include "base/error.h"

int fail_in_git(const char *what) {
    const git_error *error = git_error_last();
    if (!error)
        return fail("%s: libgit2 gives no reason", what);
    /* A path comes first. */
    const char *cause = error->klass == GIT_ERROR_OS ? strrchr(error->message, ':') : NULL;
    return fail_because(cause ? shortage_in_words(cause) : 0, "%s: %s", what, error->message);
}
