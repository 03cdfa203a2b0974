/* Applying a patch to a checkout, all of it or none.
 *
 * The ledger is saved as a journal under a random name, outside the checkout. New versions are made in a
 * stage of that name within it, and checked. Then the old versions are renamed into the stage, and the new
 * ones out of it. A stage whose journal is still there after a failure or a kill is undone; one that has
 * none, as a repository could bring, is left alone. */
#pragma once

#include "workspace/ledger.h"

#define STAGED_NEW "new-%zu"
#define APPLY_PATCH_LIMIT (2 * GIB)

/* `journals` is a folder of the user's own. If there are conflicts, it changes nothing. */
int apply_patch(int checkout, int journals, const Buffer *patch, const Ledger *ledger, Strings *conflicts);

/* conflicts.c. Lists the files that are not as the ledger has them before the patch, or that cannot be
 * written safely. */
void find_conflicts(int checkout, const Ledger *ledger, Strings *conflicts);

/* autorun.c. Why the file may run without anybody's starting it, or NULL. */
const char *runs_by_itself(const LedgerEntry *entry);
