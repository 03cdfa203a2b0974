#include "workspace/git_failure.h"

#include <git2.h>

#include "base/error.h"

int fail_in_git(const char *what) {
    const git_error *error = git_error_last();
    if (!error)
        return fail("%s: libgit2 gives no reason", what);
    return fail_because(error->klass == GIT_ERROR_OS ? shortage_in_words(error->message) : 0, "%s: %s", what,
                        error->message);
}
