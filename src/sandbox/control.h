/* The requests that a supervisor takes. A connection has at most one that awaits its reply. */
#pragma once

#include "base/message.h"
#include "wire/guard.h"
#include "wire/protocol.h"
#include "workspace/jobs.h"

#define SUPERVISOR_PROGRAM "cordon-supervisor"
#define CHANNEL_WORKER "cordon-channel"

/* In a sandbox's folder. */
#define CONTROL_SOCKET "control"
#define RECORD_FILE "record.json"
#define RECORD_VERSION 1

typedef enum Control {
    /* Only as the first message, from the process that started the supervisor.
     * Machine, string state path. Descriptors: state folder, root drive, snapshot memory, snapshot devices,
     * and a turn (sandbox/admission.h). Answered twice: at once with string id and descriptors: the
     * workspace's drive, the scope; and again when the VM runs. */
    CONTROL_LAUNCH = MESSAGE_FIRST_OWN,
    CONTROL_BIND, /* Binding. Descriptors: the scan's order, the signing key, and the bundle's folder if it
                     names one. -> string JSON: published ports */
    CONTROL_EXEC, /* u64 timeout in ms, Command. Descriptors: its streams. -> u8 timed out, Exit, string JSON:
                     refusals meanwhile */
    CONTROL_SIGNAL, /* u8 signal, for this connection's command. No reply. */
    CONTROL_RESIZE, /* u16 rows, u16 columns. No reply. */
    CONTROL_PING,   /* answered once the guest has */
    /* u8 with the workload's rights -> CollectOrder, u64 disk size. Descriptors: file service, drive, scope.
     */
    CONTROL_FILES,
    /* u8 even if the changes cannot be collected, string bundle path or "". Descriptor: that folder.
     * -> string bundle path, string result.json */
    CONTROL_FINISH,
    /* u32 the priority to return to, u32 the likely process limit. Rehearses binding a fresh VM. -> u8 it is
       idle */
    CONTROL_READY,
    CONTROL_QUARANTINE, /* string reason. Answered by the next: */
    /* No request, but what a quarantined sandbox answers to all but CONTROL_FINISH: string bundle path or "",
       string report */
    CONTROL_QUARANTINED,
} Control;

/* What turns a fresh VM into somebody's sandbox. */
typedef struct Binding {
    bool stays; /* else it ends with the connection that bound it */
    bool root;
    uint32_t processes;
    uint64_t lifetime_ms;
    Strings environment;
    CollectOrder collect;
    GuardOrder guard;
    char *alerts; /* JSON: where they go */
    Strings alert_environment;
    Strings publish;
    char *egress; /* JSON: egress/config.h */
    char *policy; /* JSON, for the attestation */
    char *bundle;
    char *record; /* JSON: what the client knows about it */
} Binding;

#define AUTO_BINDING CLEANUP(binding_free)
void binding_free(Binding *binding);
void put_binding(Buffer *buffer, const Binding *binding);
void get_binding(Reader *reader, Binding *binding);

/* Between the supervisor and its channel worker, a Request or a Report travels under this type, with the
 * descriptors of its streams. */
#define CHANNEL_MESSAGE(type) (MESSAGE_FIRST_OWN + (uint32_t)(type))
/* The worker's one job. Descriptor: the channel. */
#define CHANNEL_JOB CHANNEL_MESSAGE(0)
