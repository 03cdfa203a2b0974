/* Finding sandboxes by the record that each supervisor keeps in its folder. */
#pragma once

#include "base/json.h"
#include "store/state.h"

/* The records of all sandboxes, oldest first. */
json_t *records_list(const State *state);
/* By id or name. Fails with ENOENT if there is none. */
json_t *records_find(const State *state, const char *reference);
/* A socket on, or connected to, the control socket in a sandbox's folder. */
int control_listen(int folder);
int control_connect(int folder);
