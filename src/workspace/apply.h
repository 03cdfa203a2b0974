/* Applying a patch to a checkout, all of it or none.
 *
 * New versions are made in a folder within the checkout, and checked against the ledger. Then the ledger is
 * saved there as a journal, the old versions are renamed into that folder, and the new ones out of it. A
 * journal that is still there after a failure or a kill is undone. */
#pragma once

#include "workspace/ledger.h"

#define APPLY_STAGE ".cordon-apply"
#define STAGED_NEW "new-%zu"
#define APPLY_PATCH_LIMIT (2 * GIB)

/* Changes nothing, and lists them, if files are not as the ledger has them before the patch. */
int apply_patch(int checkout, const Buffer *patch, const Ledger *ledger, Strings *conflicts);

/* Why the file may run without anybody's starting it, or NULL. */
const char *runs_by_itself(const char *path);
