/* The state folder, and claims: folders in it that last only as long as the process that holds them.
 *
 * A claim is held by flock(), which the kernel drops however the holder ends. So there is no list of live
 * things that could go stale: whatever nobody holds is left over, and the next command removes it. */
#pragma once

#include "base/file.h"
#include "store/ids.h"

#define AREA_SANDBOXES "sandboxes" /* claims */
#define AREA_DRAFTS "drafts"       /* claims */
#define AREA_IMAGES "images"
#define AREA_IMAGE_NAMES "image-names"
#define AREA_TEMPLATES "templates"
#define AREA_BUNDLES "bundles"
#define AREA_QUARANTINE "quarantine"
#define AREA_OUTBOX "outbox"
#define AREA_ADVISORIES "advisories"
#define AREA_APPROVALS "approvals"
#define AREA_MIRRORS "mirrors"
#define AREA_CONVERSATIONS "conversations"
#define AREA_JOURNALS "journals"
#define AREA_KEYS "keys"
#define AREA_POOL "pool"
#define AREA_TOKENS "tokens"
#define AREA_TURNS "turns"
#define AREA_UNDELIVERED "undelivered" /* an empty file for each bundle that a fleet still awaits */
#define AREA_UPLOADS "uploads"

typedef struct State {
    char *path; /* absolute; NULL until opened */
    int fd;
    NodeName node; /* of the fleet that the folder belongs to, as the latest server has said */
} State;

#define AUTO_STATE CLEANUP(state_close)

/* $CORDON_HOME, or else cordon in the XDG state folder. */
char *state_path(void);
/* Saves what it can from a sandbox's `folder`, which nobody else holds. If it fails, the folder stays. */
typedef int Salvage(const State *state, int folder, const char *id);
/* For the sweeps of this process. */
void state_salvage_with(Salvage *function);
/* Makes it if need be, and sweeps it. */
int state_open(State *state);
/* Of a state folder, or a fleet's: fails if a later release has laid it out. */
int check_layout(int folder);
void state_close(State *state);
/* Makes the area if need be. */
int state_area(const State *state, const char *area);
/* Makes a file of 64 random hex digits at the top, unless it is there. */
int state_make_secret(const State *state, const char *name);
int state_save_node(const State *state);

typedef struct Claim {
    char name[ID_MAX_LENGTH + 1]; /* an id; "" if nothing is held */
    int area, fd;
} Claim;

#define AUTO_CLAIM CLEANUP(claim_release)

int claim_new(const State *state, const char *area, Claim *claim);
/* `path` is AREA/NAME. In doubt, it is. */
bool claim_is_held(const State *state, const char *path);
/* If the holder of this draft is killed, the sweep removes `name` in `folder` too. That name must end with
 * the claim's. */
int claim_annex(const Claim *claim, int folder, const char *name);
/* Lets go of it, and leaves it to the next sweep. */
void claim_leave(Claim *claim);
/* Removes the folder with all that is in it. */
void claim_release(Claim *claim);
/* Syncs the claim's files and moves it to `name` in `folder` for good. If that exists, the claim is dropped.
 */
int claim_publish(Claim *claim, int folder, const char *name);
/* Takes `name` out of `folder` in one step, and then removes it. */
int state_discard(const State *state, int folder, const char *name);
