/* What the proxy and the dialer share: confinement that leaves them threads, and a thread for each request.
 */
#pragma once

#include "base/worker.h"

/* With `connects`, it may also resolve names and make connections. Without, it cannot even name a file. */
int threads_confine(bool connects);
/* Runs `serve` on each request from `socket`, until that ends. If no thread can be had, it runs `turn_away`
 * itself. */
void threads_serve(int socket, void (*serve)(Message *request), void (*turn_away)(Message *request));
