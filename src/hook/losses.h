/* Events that an agent reported, but that never reached its graph.
 *
 * A hook that is killed, or finds the disk full, can write nothing. So it leaves a slip first, held by
 * flock(), and takes that away when it is done. A slip that nobody holds is a loss: for its conversation if
 * it was moved there, and otherwise for all that were under way. So is a touch of HOOK_LOST_FILE. */
#pragma once

#include "hook/talk.h"

typedef struct Slip {
    char name[ID_DIGITS + 1]; /* "" if there is none */
    int folder, fd;
} Slip;

/* Lets go of it, but leaves it there. */
#define AUTO_SLIP CLEANUP(slip_leave)
void slip_leave(Slip *slip);

int slip_new(const State *state, Slip *slip);
int slip_assign(Slip *slip, const Talk *talk);
void slip_withdraw(Slip *slip);
/* For a hook that has no slip. */
void losses_note_without_state(void);

/* From now on, losses concern this conversation. */
int losses_follow(const Talk *talk);
/* Waits for its events that are being recorded, and makes a gap of each loss. The caller holds no slip. */
int losses_settle(Talk *talk);
