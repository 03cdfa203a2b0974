/* Firecracker's API: JSON over HTTP/1.1 on one connection. A VMM that has been broken into may answer
 * anything. */
#pragma once

#include "base/io.h"
#include "base/json.h"

/* Takes `body`. Fails, with Firecracker's own words, unless the request succeeds. */
int firecracker_request(int socket, const char *method, const char *path, json_t *body, Deadline deadline);
