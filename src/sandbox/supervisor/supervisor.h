/* cordon-supervisor: one small monitor per sandbox. It owns the VMM and the workers, takes the typed requests
 * of sandbox/control.h, and never parses a byte that the guest wrote. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "egress/gate.h"
#include "forge/gateway.h"
#include "sandbox/bundle.h"
#include "sandbox/control.h"
#include "taint/journal.h"
#include "trust/chain.h"
#include "vmm/vmm.h"
#include "workspace/ledger.h"

/* Whoever interrupted the sandbox wants it gone. */
#define INTERRUPTED_PATIENCE_MS 20000
/* A listener stays readable while there is no descriptor to accept with. */
#define ACCEPT_PAUSE_US 10000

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
typedef struct Steps Steps;
typedef struct Check Check;
typedef struct Hooks Hooks;
typedef struct Applicant Applicant;

typedef struct Client {
    LIST_ENTRY(Client) link;
    Supervisor *supervisor;
    int socket;
    struct event *readable;
    uint32_t awaiting; /* the Control request that has no reply yet, or 0 */
    uint64_t ping;     /* for CONTROL_PING and CONTROL_READY, the number of the ping that answers it */
    Execution *execution;
    Check *check; /* what it has at the taint gate */
    Applicant *applicant;
    bool is_crowded; /* its connection took a descriptor of the reserve */
} Client;

typedef struct Network {
    Gate gate;
    struct event *reports;
    json_t *refusals; /* the latest few */
    uint64_t connections, refused, logged, unlogged;
    char *error;
} Network;

#define GIT_CONNECTIONS 8

typedef struct GitConnection {
    Supervisor *supervisor;
    Errand errand;
    struct event *readable; /* NULL while it is free */
} GitConnection;

typedef struct Git {
    Gateway gateway; /* without a configuration, there is none */
    GitConnection connections[GIT_CONNECTIONS];
} Git;

typedef struct Approvals {
    json_t *terms, *proofs;
    char *request; /* the latest that was not granted */
} Approvals;

typedef struct Taint {
    json_t *terms; /* as in the Binding */
    Journal journal;
    Worker checker;
    struct event *answered, *timer;
    TAILQ_HEAD(, Check) checks;
    unsigned check_count;
    bool asked;     /* the worker has the first of them */
    bool ends_held; /* the one command of a sandbox that does not stay was held, or its input was */
    uint32_t last_command;
    uint64_t let_through, logged;
    json_t *requests; /* what became of each, by its id */
} Taint;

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
    json_t *unfiled;        /* its alert, while the outbox does not take it */
    struct event *freeze_due, *refiling_due;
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
    Git git;
    Approvals approvals;
    Taint taint;
    Hooks *hooks; /* NULL until one connects */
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
    Buffer unwritten; /* the end of the log, while the disk does not take it */
    History history;
    Steps *steps;     /* NULL unless it stays */
    int bound_bundle; /* the folder that the binding named, or -1 */
    int bundle;       /* the one being written, or -1 */
    char *bundle_path;

    Outcome outcome;
    char *error;
    int error_cause;
    bool has_exit, events_lost;
    bool may_resume; /* if the changes cannot be collected, it is kept */
    Exit exit;
    unsigned limits;
    Worker collector;
    Collection *patch_done; /* set once the patch is whole, though artifacts and commits may follow */
    struct event *collected, *deadline, *lifetime;
    Deadline ends, ends_at_most;
};

struct event *watch(Supervisor *supervisor, int fd, short events, event_callback_fn callback, void *context);
void unwatch(struct event **event);
void start_timer(struct event *timer, uint64_t milliseconds);

/* clients.c */
Client *clients_add(Supervisor *supervisor, int socket);
int clients_listen(Supervisor *supervisor);
/* With CONTROL_QUARANTINED. */
void client_tell_of_quarantine(Client *client);
/* Answers with a type other than MESSAGE_OK or MESSAGE_FAILED. */
void client_send(Client *client, Control type, const Buffer *body);
/* Replies as message_reply() does. */
void client_answer(Client *client, int result, const Buffer *body, const Fds *fds);

/* descriptors.c */
int descriptors_set_up(void);
int descriptors_admit_command(unsigned running);
/* Makes the reserve usable. Returns false if it was already. */
bool reserve_draw(void);
void reserve_return(void);
/* Enough to file an alert with. */
void spares_open(void);
void spares_close(void);

/* guest.c: the conversation with the guest, through the channel worker. */
int guest_attach(Supervisor *supervisor);
void guest_detach(Supervisor *supervisor);
/* A failure shows itself later, as the end of the worker. */
void guest_send(Supervisor *supervisor, GuestRequest type, const Buffer *body, const Fds *fds);
/* Returns the ping's number. */
uint64_t guest_ping(Supervisor *supervisor);
int guest_ready(Client *client, Message *request);
/* The next guest_send() resumes it. */
int guest_pause(Supervisor *supervisor);
int guest_open_files(Supervisor *supervisor, FileRights rights);

/* network.c */
int network_prepare(Supervisor *supervisor, Worker *authority_maker);
int network_bind(Supervisor *supervisor, const Binding *binding);
int network_request_dial(Client *client, Message *request);
int network_connect(Supervisor *supervisor, Message *report);
/* Ends every connection out, and allows no new one either way. */
void network_cut(Supervisor *supervisor, const char *why);
/* For traffic that does not pass the proxy. Takes `details`. `refusal` is for the summary, if it has a
 * reason. */
int network_log(Supervisor *supervisor, const char *type, json_t *details, const NetworkEvent *refusal);
/* Logs what the proxy has reported, and cuts the network if the log has failed or is full. */
void network_check_log(Supervisor *supervisor);
/* Those after the first `number`. */
json_t *network_refusals_since(Supervisor *supervisor, uint64_t number);
/* For result.json. */
json_t *network_summary(Supervisor *supervisor);

/* git.c */
int git_bind(Supervisor *supervisor);
/* Returns whether the connection was for the gateway. `fd` stays the caller's. */
bool git_connect(Supervisor *supervisor, const char *host, uint16_t port, int fd);
void git_cut(Supervisor *supervisor);

/* hooks.c. As the last two. */
bool hooks_connect(Supervisor *supervisor, const char *host, uint16_t port, int fd);
void hooks_cut(Supervisor *supervisor);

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
void quarantine_refile(Supervisor *supervisor);
/* Goes on without the changes, because of the recorded failure. */
void quarantine_give_up(Supervisor *supervisor);

/* taint.c */
typedef struct Decision {
    bool failed;    /* with the failure recorded */
    json_t *hold;   /* as from hold_describe(); NULL if it may go on */
    char *approval; /* the request whose grant let it, or NULL */
} Decision;
typedef void CheckDone(void *context, const Decision *decision);

/* Takes `journal`. */
int taint_bind(Supervisor *supervisor, int journal);
/* Calls `done` later, never at once. An action that may go on is in the journal by then. */
Check *taint_check(Supervisor *supervisor, json_t *action, CheckDone *done, void *context);
/* For a command that `done` starts. If it may, the action is named after the number that it gets. */
Check *taint_check_launch(Supervisor *supervisor, json_t *action, CheckDone *done, void *context);
/* Only before `done` was called. */
void taint_cancel(Check **check);
/* Takes the next check, or lets the worker go: at once if the sandbox has stopped. */
void taint_rest(Supervisor *supervisor);
/* For result.json. */
json_t *taint_summary(const Supervisor *supervisor);

/* admit.c */
int admit_command(Client *client, Message *request);
int admit_action(Client *client, Message *request);
int admit_to_journal(Client *client, Message *request);
int admit_adoption(Client *client, Message *request);
/* Drops what the client has at the gate. */
void admit_cancel(Client *client);

/* executions.c */
typedef struct Launch {
    Command command;
    uint64_t timeout_ms;
    bool trusted;
    const char *approval; /* may be NULL */
} Launch;

/* Fails if it could not be started. */
int execution_check(const Supervisor *supervisor, const Command *command);
int execution_start(Client *client, const Launch *launch, const Fds *streams);
int execution_signal(Client *client, Message *request);
int execution_resize(Client *client, Message *request);
/* Takes the descriptors. */
void execution_keep(Execution *execution, Fds *kept);
/* Returns what was kept with the command that is now the client's, or NULL if none waits for that. */
const Fds *execution_adopt(Client *client, uint32_t *number);
int execution_close_input(Client *client, Message *request);
int execution_begin_change(Client *client, Message *request);
int execution_end_change(Client *client, Message *request);
/* Its client is gone. */
void execution_abandon(Execution *execution);
int execution_started(Supervisor *supervisor, Reader *report);
int execution_exited(Supervisor *supervisor, Reader *report);
/* After its end and its step, if it has one: answers its client, and frees it. */
void execution_conclude(Execution *execution, uint32_t step);

/* steps.c. Without steps_begin(), no step is taken. */
int steps_begin(Supervisor *supervisor);
void steps_command_started(Supervisor *supervisor, uint32_t id, const Strings *arguments);
/* Calls execution_conclude(), at once or later. */
void steps_command_ended(Supervisor *supervisor, Execution *execution, const Exit *ending);
/* The same for a change by an agent's file service, which the guest does not report. */
void steps_change_ended(Supervisor *supervisor, Execution *execution, const Exit *ending);
/* Before PHASE_RUNNING ends: each step that is not signed yet becomes a gap. */
void steps_interrupt(Supervisor *supervisor, const char *why);
/* Signs what the patch has and the steps do not. `collection` is NULL if there is no patch. */
void steps_close(Supervisor *supervisor, const Collection *collection);
/* Into the bundle, and for its attestation. */
int steps_copy(const Supervisor *supervisor, mode_t mode);
json_t *steps_summary(const Supervisor *supervisor);

/* lifecycle.c */
int lifecycle_bind(Client *client, Message *request);
int lifecycle_bound(Supervisor *supervisor);
int lifecycle_request_lifetime(Client *client, Message *request);
/* As `cordon rm` does, unless that is under way. */
void lifecycle_release(Supervisor *supervisor);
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
json_t *attest_command(Supervisor *supervisor, const Launch *launch);
/* `context` is the supervisor. */
void attest_approval(void *context, const Approval *approval);
/* Returns the supervisor's new, empty ledger, for a collector to write. */
int attest_open_ledger(Supervisor *supervisor);
/* An `fd` of -1 is an empty one. */
int attest_read_ledger(int fd, size_t limit, Ledger *ledger);
/* Signs the bundle's files, and the result that is about to join them. */
int attest_bundle(const Supervisor *supervisor, const json_t *result, const Buffer *result_text, mode_t mode);

/* log.c */
/* Takes `details`, which may be NULL. Returns the line's length. */
size_t log_event(Supervisor *supervisor, const char *type, json_t *details);
/* For what must not happen unless it is in the log. If it fails, the log is as it was. */
int log_ahead(Supervisor *supervisor, const char *type, json_t *details);
/* Fails unless every event is on disk. */
int log_flush(Supervisor *supervisor);
int copy_events(const Supervisor *supervisor, int folder, mode_t mode);
