/* Events in words. */
#pragma once

#include "base/json.h"

/* Appends a line that is safe for a terminal, or nothing for an event that a reader does not need. */
void story_tell(const json_t *event, Buffer *into);
/* A process's "arguments", as a shell would take them. */
char *story_command(const json_t *event);
