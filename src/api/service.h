/* cordon-server: the HTTP front behind `cordon serve`. Each connection has a thread. What must outlast the
 * server is in the supervisors and the state folder, so it can be restarted at any time. */
#pragma once

#include <stdatomic.h>

#include "policy/policy.h"
#include "store/state.h"

#define SERVER_PROGRAM "cordon-server"
/* The one descriptor that it inherits: a file with its settings, as JSON. */
#define SERVER_SETTINGS 3
#define API_SOCKET "api.sock"

typedef struct Service {
    State state;
    State fleet;        /* the folder that the nodes share; its path is NULL outside a fleet */
    Policy policy;      /* the most that any client gets */
    json_t *settings;   /* see cli/serve.c */
    Strings host_paths; /* which no reply names */
    uint8_t secret[32];
    atomic_bool draining;
    int drain; /* an eventfd that is readable from then on */
    atomic_uint connections, requests;
} Service;
