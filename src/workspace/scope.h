/* What the patch may cover, fixed when the workspace goes in. The guest can rewrite its .gitignore files, but
 * not this, so it can neither hide a change nor slip one in where the user's own tools would not show it.
 *
 * libgit2's matcher needs a working tree on disk, which is gone by the time the changes come out. */
#pragma once

#include "base/buffer.h"

typedef struct Scope {
    void *folders;    /* a tsearch() tree of each folder's rules */
    Buffer journal;   /* the calls that built it, to be saved */
    Strings withheld; /* on the host but not in the guest, so the patch must not write there */
    Strings borrowed; /* ignored, but brought in by --include */
    Strings occupied; /* folders, each with a slash at its end, that `git apply` will not find empty */
    bool sha256;      /* the repository's object format */
} Scope;

#define AUTO_SCOPE CLEANUP(scope_free)
void scope_free(Scope *scope);

/* Adds rules in .gitignore's format for all beneath `path`; later ones win. `prefix` leads from where the
 * rules were written down to `path`, and ends with a slash unless empty. With `fresh`, outer folders' rules
 * end here. */
void scope_add_rules(Scope *scope, const char *path, const char *prefix, bool fresh, Reader text);
/* Looks at this path alone. All that is in an ignored folder is ignored too, which is the caller's to track.
 */
bool scope_ignores(const Scope *scope, const char *path, bool is_folder);

int scope_save(const Scope *scope, int fd);
/* An empty file is an empty scope. The lists come back sorted. */
int scope_load(Scope *scope, int fd);
