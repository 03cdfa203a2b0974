/* Finding sandboxes by the record that each supervisor keeps in its folder. */
#pragma once

#include "base/json.h"
#include "store/state.h"

/* The records of all sandboxes, oldest first. */
json_t *records_list(const State *state);
/* By id or name. Fails with ENOENT if there is none. */
json_t *records_find(const State *state, const char *reference);
