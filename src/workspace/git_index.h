/* The paths in a git index. libgit2 refuses split and sparse indexes and those without a checksum, and hashes
 * the whole file besides; only the names are needed here. */
#pragma once

#include "base/buffer.h"

/* Appends them. `id_size` is 20 for SHA-1 and 32 for SHA-256. `*shared`, if the index is split, gets the name
 * of the file with the rest. */
int git_index_paths(const Buffer *index, size_t id_size, Strings *paths, char **shared);
