/* cordon-supervisor: one small monitor per sandbox. It owns the VMM and the workers, takes the typed requests
 * of sandbox/control.h, and never parses a byte that the guest wrote. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "egress/gate.h"
#include "sandbox/bundle.h"
#include "sandbox/control.h"
#include "trust/chain.h"
#include "vmm/vmm.h"

/* Whoever interrupted the sandbox wants it gone. */
#define INTERRUPTED_PATIENCE_MS 20000

typedef enum Phase {
    PHASE_FRESH = 1, /* restored, and nobody's yet */
    PHASE_BINDING = 2,
    PHASE_RUNNING = 4,
    PHASE_STOPPING = 8,
    PHASE_COLLECTING = 16,
    PHASE_FAILED = 32, /* the VM is gone; a sandbox that stays waits to be removed */
    PHASE_QUARANTINING = 64,
    PHASE_QUARANTINED = 128, /* as PHASE_FAILED */
} Phase;

typedef struct Supervisor Supervisor;
typedef struct Execution Execution;

typedef struct Client {
    LIST_ENTRY(Client) link;
    Supervisor *supervisor;
    int socket;
    struct event *readable;
    uint32_t awaiting; /* the Control request that has no reply yet, or 0 */
    uint64_t ping;     /* for CONTROL_PING and CONTROL_READY, the number of the ping that answers it */
    Execution *execution;
} Client;

typedef struct Network {
    Gate gate;
    struct event *reports;
    json_t *refusals; /* the latest few */
    uint64_t connections, refused, logged, unlogged;
    char *error;
} Network;

typedef struct Telemetry {
    uint64_t logged_bytes[GUARD_BUDGETED];
    uint64_t skipped[GUARD_BUDGETED], lost; /* since the last summary */
    uint64_t refusals, unlogged;
    struct event *summary_due;
} Telemetry;

typedef struct Quarantine {
    json_t *report; /* NULL until there is a quarantine */
    json_t *processes;
    int folder;
    Collection *collection; /* NULL without a patch */
    char *reason;           /* if it was asked for */
    struct event *freeze_due;
    bool ends_sandbox;
} Quarantine;

/* The commands, for the attestation. */
typedef struct History {
    json_t *commands;
    uint64_t size, omitted;
} History;

struct Supervisor {
    struct event_base *loop;
    Phase phase;
    State state;
    Claim folder;
    bool own_namespace;
    long pid; /* as the rest of the machine sees it */

    Machine machine;
    Vm vm;
    Worker channel;
    struct event *vm_ended, *reports, *heartbeat;
    uint64_t pings, pongs;
    uint64_t quiet_ping; /* the latest heartbeat's ping, if nothing was sent after it */
    bool paused;
    unsigned silent_beats;
    uint32_t next_stream;
    Network network;
    Telemetry telemetry;
    Quarantine quarantine;

    LIST_HEAD(, Client) clients;
    Client *owner;
    LIST_HEAD(, Execution) executions;
    unsigned execution_count;

    Binding binding;
    json_t *record;
    int workspace, scope, events, scan_order, key;
    int ledger; /* of the patch being collected, or -1 */
    AuditChain chain;
    History history;
    int bound_bundle; /* the folder that the binding named, or -1 */
    int bundle;       /* the one being written, or -1 */
    char *bundle_path;

    Outcome outcome;
    char *error;
    bool has_exit, events_lost;
    bool may_resume; /* if the changes cannot be collected, it is kept */
    Exit exit;
    unsigned limits;
    Worker collector;
    Collection *patch_done; /* set once the patch is whole, though artifacts and commits may follow */
    struct event *collected, *deadline, *lifetime;
};

struct event *watch(Supervisor *supervisor, int fd, short events, event_callback_fn callback, void *context);
void unwatch(struct event **event);
void start_timer(struct event *timer, uint64_t milliseconds);

/* clients.c */
Client *clients_add(Supervisor *supervisor, int socket);
int clients_listen(Supervisor *supervisor);
/* With CONTROL_QUARANTINED. */
void client_tell_of_quarantine(Client *client);
/* Replies as message_reply() does. */
void client_answer(Client *client, int result, const Buffer *body, const Fds *fds);

/* guest.c: the conversation with the guest, through the channel worker. */
int guest_attach(Supervisor *supervisor);
void guest_detach(Supervisor *supervisor);
/* A failure shows itself later, as the end of the worker. */
void guest_send(Supervisor *supervisor, Request type, const Buffer *body, const Fds *fds);
/* Returns the ping's number. */
uint64_t guest_ping(Supervisor *supervisor);
int guest_ready(Client *client, Message *request);
/* The next guest_send() resumes it. */
int guest_pause(Supervisor *supervisor);
int guest_open_files(Supervisor *supervisor, bool as_workload);

/* network.c */
int network_prepare(Supervisor *supervisor, Worker *authority_maker);
int network_bind(Supervisor *supervisor, const Binding *binding);
int network_connect(Supervisor *supervisor, Message *report);
/* Ends every connection out, and allows no new one either way. */
void network_cut(Supervisor *supervisor, const char *why);
/* Those after the first `number`. */
json_t *network_refusals_since(Supervisor *supervisor, uint64_t number);
/* For result.json. */
json_t *network_summary(Supervisor *supervisor);

/* telemetry.c */
int telemetry_take(Supervisor *supervisor, Reader *report);
/* Logs how many events were left out since it last did. */
void telemetry_summarise(Supervisor *supervisor);

/* quarantine.c. The functions take the JSON that they are given. */
void quarantine_trap(Supervisor *supervisor, json_t *given);
int quarantine_request(Client *client, Message *request);
void quarantine_add_process(Supervisor *supervisor, json_t *process);
int quarantine_inspected(Supervisor *supervisor);
/* For one that was asked for: stops waiting for the guest to freeze the workload. */
void quarantine_without_guest(Supervisor *supervisor);
/* Goes on without the changes, because of the recorded failure. */
void quarantine_give_up(Supervisor *supervisor);

/* executions.c */
int execution_start(Client *client, Message *request);
int execution_signal(Client *client, Message *request);
int execution_resize(Client *client, Message *request);
/* Its client is gone. */
void execution_abandon(Execution *execution);
int execution_started(Supervisor *supervisor, Reader *report);
int execution_exited(Supervisor *supervisor, Reader *report);

/* lifecycle.c */
int lifecycle_bind(Client *client, Message *request);
int lifecycle_bound(Supervisor *supervisor);
int lifecycle_request_finish(Client *client, Message *request);
/* Stops the workload, collects its changes, writes the bundle and ends this process. */
void lifecycle_finish(Supervisor *supervisor, Outcome outcome);
int lifecycle_stopped(Supervisor *supervisor, Reader *report);
/* Destroys the VM because of the recorded failure. */
void lifecycle_fail(Supervisor *supervisor);
/* Gives up whatever it was doing, to quarantine.c; and takes over again once that is done. */
void lifecycle_enter_quarantine(Supervisor *supervisor);
void lifecycle_quarantined(Supervisor *supervisor);
void stop_collecting(Supervisor *supervisor);

/* scan.c. Writes the bundle's SARIF, and returns the summary; NULL only if that cannot be written. */
json_t *scan_bundle(Supervisor *supervisor, mode_t mode);

/* attest.c */
/* Returns its entry, which stays the supervisor's; or NULL once there are too many. */
json_t *attest_command(Supervisor *supervisor, const Strings *arguments);
/* Returns the supervisor's new, empty ledger, for a collector to write. */
int attest_open_ledger(Supervisor *supervisor);
/* Signs the bundle's files, and the result that is about to join them. */
int attest_bundle(const Supervisor *supervisor, const json_t *result, const Buffer *result_text, mode_t mode);

/* log.c */
/* Takes `details`, which may be NULL. Returns the line's length. */
size_t log_event(Supervisor *supervisor, const char *type, json_t *details);
int copy_events(const Supervisor *supervisor, int folder, mode_t mode);
int copy_whole(int from, int folder, const char *name, mode_t mode);
