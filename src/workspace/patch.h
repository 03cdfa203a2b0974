/* Fetching the changed files, and writing the patch. */
#pragma once

#include "workspace/changes.h"

int patch_write(Changes *changes, const CollectOrder *order, int output);
