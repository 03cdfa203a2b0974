/* Getting one alert to one destination. Success means that it was taken. */
#pragma once

#include "base/json.h"
#include "store/state.h"

/* `kind` is a key of a letter's "to", and `place` its value. `alert` is one line of ASCII, without its
 * newline. It fails with EREMOTE or EMSGSIZE where only this alert is at fault. */
int alert_send(const State *state, const char *kind, const json_t *place, const char *alert);
