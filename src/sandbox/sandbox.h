/* The sandbox library: what every front uses to make sandboxes and to work in them. */
#pragma once

#include "policy/policy.h"
#include "sandbox/bundle.h"

typedef struct SandboxSpec {
    const Policy *policy;
    const char *workspace;            /* NULL for an empty one */
    const char *name, *bundle, *task; /* each may be NULL */
    const char *base;                 /* the revision that the scan starts from, or NULL */
    const Strings *command;           /* for the record; NULL makes a sandbox that stays */
} SandboxSpec;

/* A connection to a sandbox's supervisor. */
typedef struct Sandbox {
    json_t *record; /* NULL until connected */
    int socket;
    char *bundle;       /* where its bundle goes or went, once that is known */
    json_t *quarantine; /* the report, once a request has failed for that reason */
} Sandbox;

#define AUTO_SANDBOX CLEANUP(sandbox_close)

/* create.c */
int sandbox_create(const State *state, const SandboxSpec *spec, Sandbox *sandbox);
/* The variables that `policy` gives the guest, as NAME=VALUE. */
void sandbox_environment(const Policy *policy, Strings *environment);

int sandbox_connect(const State *state, const char *reference, Sandbox *sandbox);
/* A sandbox that does not stay ends with its maker's connection. */
void sandbox_close(Sandbox *sandbox);
const char *sandbox_id(const Sandbox *sandbox);

typedef struct CommandResult {
    Exit exit;
    bool timed_out;
    json_t *refusals; /* of the sandbox's connections meanwhile, as in result.json */
} CommandResult;

#define AUTO_COMMAND_RESULT CLEANUP(command_result_free)
void command_result_free(CommandResult *result);

/* Unless the command is detached, `streams` gets this side's ends of its stdin, stdout and stderr. */
int sandbox_start(Sandbox *sandbox, const Command *command, uint64_t timeout_ms,
                  int streams[STREAMS_PER_COMMAND]);
void sandbox_signal(Sandbox *sandbox, int number);
void sandbox_resize(Sandbox *sandbox, uint16_t rows, uint16_t columns);
/* Blocks until the socket is readable, and no longer. The streams may still hold output. */
int sandbox_wait(Sandbox *sandbox, CommandResult *result);
/* Succeeds once the guest has answered, which shows that streams that ended before were not cut off. */
int sandbox_ping(Sandbox *sandbox);

int sandbox_diff(Sandbox *sandbox, int output, Collection *collection);
/* As cp -r: into the target if that is a folder, else under the target's name. */
int sandbox_copy_in(Sandbox *sandbox, const char *host_path, const char *guest_path);
int sandbox_copy_out(Sandbox *sandbox, const char *guest_path, const char *host_path);

/* Returns when the evidence is saved and the alert was tried. */
int sandbox_quarantine(Sandbox *sandbox, const char *reason);
/* Destroys the sandbox and returns its result.json. `bundle` may be NULL. */
json_t *sandbox_finish(Sandbox *sandbox, const char *bundle, bool force);
/* After a failure: sees to it that the bundle has a result.json, even if the supervisor is dead. */
void sandbox_abandon(const State *state, Sandbox *sandbox);

/* After a failure: whether the sandbox was quarantined, even if its supervisor died before it could say so.
 */
bool sandbox_was_quarantined(const State *state, Sandbox *sandbox);

/* For this library: sends a request and waits for its reply. Any of the last three may be NULL. */
int sandbox_ask(Sandbox *sandbox, uint32_t type, const Buffer *body, const Fds *fds, Message *reply);
