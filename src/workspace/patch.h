/* Fetching the changed files, and writing the patch. */
#pragma once

#include "workspace/changes.h"

/* `ledger` may be -1. */
int patch_write(Changes *changes, const CollectOrder *order, int output, int ledger);
