/* Retention for agents' conversations (hook/talk.h), whose end is never told if the agent is killed. */
#pragma once

#include "store/state.h"

/* One without a sandbox loses its copies of the workspace after a day without an event, and its text after
 * `age_ms` unless that is 0. */
int idle_talks_prune(const State *state, uint64_t age_ms);
