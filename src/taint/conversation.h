/* An agent's conversation: a folder under AREA_CONVERSATIONS, with a journal that outlives every process. */
#pragma once

#include "store/state.h"
#include "taint/journal.h"

#define CONVERSATION_JOURNAL "journal"

/* The folder's name, which is a valid one for a sandbox too: `name` itself if it is, or else made from its
 * hash. */
char *conversation_name(const char *name);
/* Without `create`, one that does not exist fails with ENOENT. */
int conversation_folder(const State *state, const char *name, bool create);
/* The caller closes the journal's descriptor, which is open for reading too. */
int conversation_open(const State *state, const char *name, bool create, uint64_t limit, Journal *journal);
/* Replaces the journal in this folder with one that has only a gap. Without that, an agent that went on would
 * be taken to have read nothing. */
int conversation_forget(int folder, const char *why);
