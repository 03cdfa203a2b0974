/* The sandbox library: what every front uses to make sandboxes and to work in them. */
#pragma once

#include "policy/policy.h"
#include "sandbox/bundle.h"
#include "taint/journal.h"

#define TASK_MAX_LENGTH (8 * KIB)
/* Once a command has ended, an honest guest sends no more than this, and is not waited for this long in all.
 */
#define LATE_OUTPUT_LIMIT (4 * MIB)
#define LATE_OUTPUT_PATIENCE_MS 30000
/* How sandbox_create()'s failure starts if the workspace was the cause. */
#define PACK_FAILURE "cannot copy the workspace"

typedef struct SandboxSpec {
    const Policy *policy;
    const char *workspace;            /* NULL for an empty one */
    const char *name, *bundle, *task; /* each may be NULL */
    const char *base;                 /* the revision that the scan starts from, or NULL */
    const char *issue;                /* its URL, or NULL */
    const Journal *journal;           /* a conversation's, to share its graph; or NULL */
    const Strings *command;           /* for the record; NULL makes a sandbox that stays */
    bool wait;                        /* what needs an approval waits for the decision */
    bool is_tied;                     /* one that stays is removed once its maker's connection ends */
    /* For the server: whose it is, what its client wants kept in the record, and its lifetime until that is
     * changed. */
    const char *owner;
    const json_t *client;
    uint64_t lifetime_ms;
    /* If `workspace` is a client's upload, what to call it. Nothing around that folder then counts, nor do
     * this user's git settings. */
    const char *upload;
} SandboxSpec;

/* A connection to a sandbox's supervisor. */
typedef struct Sandbox {
    json_t *record; /* NULL until connected */
    int socket;
    char *bundle;       /* where its bundle goes or went, once that is known */
    json_t *quarantine; /* the report, once a request has failed for that reason */
    json_t *hold;       /* as from hold_describe(), if the latest request has failed for that reason */
    bool waits;         /* for the decision on what is held */
    Journal *journal;   /* once it was needed */
    uint32_t commands;  /* the number of the command that it started last, as in the log */
} Sandbox;

#define AUTO_SANDBOX CLEANUP(sandbox_close)

/* create.c */
int sandbox_create(const State *state, const SandboxSpec *spec, Sandbox *sandbox);
/* The variables that `policy` gives the guest, as NAME=VALUE. */
void sandbox_environment(const Policy *policy, Strings *environment);

int sandbox_connect(const State *state, const char *reference, Sandbox *sandbox);
int sandbox_connect_to(const State *state, const json_t *record, Sandbox *sandbox);
int sandbox_connect_again(const State *state, const Sandbox *sandbox, Sandbox *other);
/* A sandbox that does not stay ends with its maker's connection. */
void sandbox_close(Sandbox *sandbox);
const char *sandbox_id(const Sandbox *sandbox);

typedef struct CommandResult {
    Exit exit;
    bool has_ended, timed_out;
    json_t *refusals; /* of the sandbox's connections meanwhile, as in result.json */
} CommandResult;

#define AUTO_COMMAND_RESULT CLEANUP(command_result_free)
void command_result_free(CommandResult *result);

typedef struct CommandTerms {
    uint64_t timeout_ms;
    bool trusted; /* it is a human's own, or a CI script's */
    /* If not NULL, the command outlives this connection, and sandbox_adopt() gives this file back with it. */
    const int *notes;
    bool without_input; /* its stdin ends at once, and this side's end is -1 */
    bool is_main;       /* the sandbox was made for it, and ends with it */
} CommandTerms;

/* Returns once it has passed the taint gate. Unless it is detached, `streams` gets this side's ends of its
 * stdin, stdout and stderr; what goes through them is for sandbox/provenance.h to see first. */
int sandbox_start(Sandbox *sandbox, const Command *command, CommandTerms terms,
                  int streams[STREAMS_PER_COMMAND]);
/* In place of sandbox_start(): takes over a command with notes whose connection has ended. Returns 1, or 0 if
 * there is none. */
int sandbox_adopt(Sandbox *sandbox, int *notes, int streams[STREAMS_PER_COMMAND]);
/* The stdin of a command with notes ends only once this is called too. */
void sandbox_close_input(Sandbox *sandbox);
/* The taint gate, for an action (taint/graph.h) that the caller will carry out. */
int sandbox_check(Sandbox *sandbox, const json_t *action);
/* Sees to it that `sandbox->journal` is there. */
int sandbox_open_journal(Sandbox *sandbox);
void sandbox_signal(Sandbox *sandbox, int number);
void sandbox_resize(Sandbox *sandbox, uint16_t rows, uint16_t columns);
/* Blocks until the socket is readable, and no longer. The streams may still hold output. */
int sandbox_wait(Sandbox *sandbox, CommandResult *result);
/* Succeeds once the guest has answered, which shows that streams that ended before were not cut off. */
int sandbox_ping(Sandbox *sandbox);

/* What the agent is shown becomes untrusted text in its graph. A reviewer leaves the graph as it is. */
typedef enum DiffReader { DIFF_FOR_AGENT, DIFF_FOR_REVIEWER } DiffReader;

int sandbox_diff(Sandbox *sandbox, DiffReader reader, int output, Collection *collection);
/* Scans the changes so far as the bundle's will be. Writes the report as text, and returns its summary. */
json_t *sandbox_scan(const State *state, Sandbox *sandbox, int output, Collection *collection);
/* As cp -r: into the target if that is a folder, else under the target's name. */
int sandbox_copy_in(Sandbox *sandbox, const char *host_path, const char *guest_path);
int sandbox_copy_out(const State *state, Sandbox *sandbox, const char *guest_path, const char *host_path);

/* From now, but never beyond limits.timeout from its start. The record gets the new "ends". */
int sandbox_set_lifetime(Sandbox *sandbox, uint64_t milliseconds, bool only_longer);
/* Returns a stream to a server on the guest's loopback. It ends at once if there is none. */
int sandbox_dial(Sandbox *sandbox, uint16_t port);

/* Returns when the evidence is saved and the alert was tried. */
int sandbox_quarantine(Sandbox *sandbox, const char *reason);
/* Destroys the sandbox and returns its result.json. `bundle` may be NULL. */
json_t *sandbox_finish(Sandbox *sandbox, const char *bundle, bool force);
/* The same for its maker, with the recorded failure as the outcome. */
json_t *sandbox_give_up(Sandbox *sandbox);
/* After a failure: sees to it that the bundle has a result.json, even if the supervisor is dead. */
void sandbox_abandon(const State *state, Sandbox *sandbox);

/* After a failure: whether the sandbox was quarantined, even if its supervisor died before it could say so.
 */
bool sandbox_was_quarantined(const State *state, Sandbox *sandbox);

/* For this library: sends a request and waits for its reply. Any of the last three may be NULL. */
int sandbox_ask(Sandbox *sandbox, uint32_t type, const Buffer *body, const Fds *fds, Message *reply);
