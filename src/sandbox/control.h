/* The requests that a supervisor takes. A connection has at most one that awaits its reply. */
#pragma once

#include "base/message.h"
#include "wire/files.h"
#include "wire/guard.h"
#include "wire/protocol.h"
#include "workspace/jobs.h"

#define SUPERVISOR_PROGRAM "cordon-supervisor"
#define CHANNEL_WORKER "cordon-channel"

/* In a sandbox's folder. */
#define CONTROL_SOCKET "control"
#define RECORD_FILE "record.json"
#define RECORD_VERSION 1
/* In the first event. */
#define EVENTS_VERSION 1
/* There while nothing is written to the bundle's folder that the record names. */
#define BUNDLE_UNUSED "unused"
/* To the folder that CONTROL_FINISH has named. */
#define BUNDLE_LINK "bundle"

typedef enum Control {
    /* Only as the first message, from the process that started the supervisor.
     * Machine, string state path, string node. Descriptors: state folder, root drive, snapshot memory,
     * snapshot devices, and a turn (sandbox/admission.h). Answered twice: at once with string id and
     * descriptors: the workspace's drive, the scope; and again when the VM runs. */
    CONTROL_LAUNCH = MESSAGE_FIRST_OWN,
    /* Binding. Descriptors: the scan's order, the signing key, the taint journal, and the bundle's folder if
     * it names one. -> string JSON: published ports */
    CONTROL_BIND,
    /* u64 timeout in ms, u8 trusted, Command. Descriptors: its streams. Once it has passed the taint gate, it
     * is answered as CONTROL_JOURNAL is. At its end -> u8 timed out, Exit, string JSON: refusals meanwhile */
    CONTROL_EXEC,
    CONTROL_SIGNAL, /* u8 signal, for this connection's command. No reply. */
    CONTROL_RESIZE, /* u16 rows, u16 columns. No reply. */
    CONTROL_PING,   /* answered once the guest has */
    /* u8 FileRights -> CollectOrder, u64 disk size. Descriptors: file service, drive, scope, the scan's
       order. */
    CONTROL_FILES,
    /* u8 even if the changes cannot be collected, string bundle path or "", string why its maker has
     * given it up or "". Descriptor: that folder. -> string bundle path, string result.json */
    CONTROL_FINISH,
    /* u32 the priority to return to, u32 the likely process limit. Rehearses binding a fresh VM. -> u8 it is
       idle */
    CONTROL_READY,
    CONTROL_QUARANTINE, /* string reason. Answered by the next: */
    /* No request, but what a quarantined sandbox answers to all but CONTROL_FINISH: string bundle path or "",
       string report */
    CONTROL_QUARANTINED,
    CONTROL_CHECK,    /* Descriptor: a file with an action, for the taint gate */
    CONTROL_JOURNAL,  /* -> u64 its limit, u32 the commands so far. Descriptor: the taint journal. */
    CONTROL_HELD,     /* No request, but the taint gate's refusal: string JSON, as from hold_describe() */
    CONTROL_LIFETIME, /* u64 ms from now, u8 only if that is longer -> string: when it ends, or "" */
    CONTROL_DIAL,     /* u16 port. Descriptor: a stream to tie to it. */
    /* Takes over a kept command whose client has gone. Answered as CONTROL_EXEC is, with the kept descriptors
     * after the journal; or with nothing if there is none. */
    CONTROL_ADOPT,
    CONTROL_CLOSE_INPUT, /* drops the kept end of the stdin of this connection's command. No reply. */
    /* Strings: what an agent's file service is about to change. Until the next request, steps count that as
     * a command that runs. */
    CONTROL_BEGIN_CHANGE,
    CONTROL_END_CHANGE, /* u8 ChangeStatus. Answered after its step, as the end of a command is. */
} Control;

typedef enum ChangeStatus { CHANGE_DONE, CHANGE_REFUSED, CHANGE_BROKE_OFF } ChangeStatus;

/* These may follow the streams of CONTROL_EXEC: a file of the client's, and its own ends of the streams, of
 * which the last is optional. The supervisor keeps them, and the command then outlives its client. */
enum { KEPT_NOTES, KEPT_STDOUT, KEPT_STDERR, KEPT_STDIN, KEPT_COUNT };

/* What turns a fresh VM into somebody's sandbox. */
typedef struct Binding {
    bool stays;   /* else it ends with the connection that bound it */
    bool is_tied; /* it stays, but only as long as that connection */
    bool root;
    uint32_t processes;
    uint64_t lifetime_ms, first_lifetime_ms; /* the most, and what it starts with; 0 for none */
    Strings environment;
    CollectOrder collect;
    GuardOrder guard;
    char *alerts; /* JSON: where they go */
    Strings alert_environment;
    Strings publish;
    char *egress;    /* JSON: egress/config.h */
    char *forge;     /* JSON: forge/gateway.h; or "" */
    char *approvals; /* JSON: their terms */
    /* JSON: the engine's "settings", "holds", "trust_command", "text_size", the user's "environment", and the
     * "scope" of approvals if that is not the sandbox */
    char *taint;
    char *policy; /* JSON, for the attestation */
    char *bundle;
    char *record; /* JSON: what the client knows about it */
} Binding;

#define AUTO_BINDING CLEANUP(binding_free)
void binding_free(Binding *binding);
void put_binding(Buffer *buffer, const Binding *binding);
void get_binding(Reader *reader, Binding *binding);

/* Between the supervisor and its channel worker, a GuestRequest or a Report travels under this type, with the
 * descriptors of its streams. */
#define CHANNEL_MESSAGE(type) (MESSAGE_FIRST_OWN + (uint32_t)(type))
/* The worker's one job. Descriptor: the channel. */
#define CHANNEL_JOB CHANNEL_MESSAGE(0)
