/* What a sandbox started from, in git's terms. */
#pragma once

#include "workspace/patch_format.h"
#include "workspace/repository.h"

/* The tree that git would make of the drive's files, all of them added. Each .git is left out, so a submodule
 * counts as a folder. */
int base_tree(int fd, bool sha256, BlobId *id);
/* What HEAD names; "" if that is no commit yet, or there is no repository. */
BlobId base_commit(const Repository *repository);
