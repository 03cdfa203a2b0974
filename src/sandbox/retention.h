/* Retention: the state folder's bundles, and the evidence of closed incidents, go when they are too old or
 * too many. The settings are the folder's own, since one sandbox's policy must not decide about the others.
 */
#pragma once

#include "store/state.h"

typedef struct Retention {
    uint64_t age_ms, size; /* 0 for no limit */
} Retention;

/* The defaults if none were saved. */
int retention_read(const State *state, Retention *retention);
int retention_save(const State *state, const Retention *retention);

typedef struct Usage {
    uint64_t count, size;
} Usage;

typedef struct Holdings {
    Usage kept, open, removed; /* the second, for open incidents, is not part of the first */
} Holdings;

/* Without `removes`, it only counts what it would do. */
int retention_apply(const State *state, bool removes, Holdings *holdings);
/* For a supervisor whose bundle and evidence are written. It does nothing unless those are large, or the last
 * time is long ago. */
void retention_apply_if_due(const State *state, const char *id);
/* Fails, saying what to do, if open incidents leave no room for another dump. */
int retention_admit_dump(const State *state);
/* The same if they leave none for the rest of another's evidence, which nothing could then bound. */
int retention_admit_sandbox(const State *state);
