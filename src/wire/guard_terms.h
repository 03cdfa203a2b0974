/* The guard's vocabulary. It includes nothing, so that the eBPF programs can share it. */
#pragma once

/* What a policy sets an action for. */
typedef enum GuardRule {
    RULE_NONE,
    RULE_MOUNTS,
    RULE_NETWORK,
    RULE_CERTIFICATES,
    RULE_KERNEL,
    RULE_RAW_ACCESS,
    RULE_INIT,
    RULE_CREDENTIALS,
    RULE_HOSTS,
    RULE_PATHS,
    RULE_NAMESPACES,
    RULE_SYSCALLS,
    RULE_MANUAL, /* no trap: the host asked for it */
    RULE_COUNT,
} GuardRule;

typedef enum GuardAction { ACTION_LOG, ACTION_REFUSE, ACTION_QUARANTINE, ACTION_COUNT } GuardAction;

/* What an event's `number` and texts are. */
typedef enum GuardKind {
    GUARD_EXEC,                     /* the arguments */
    GUARD_EXIT,                     /* the status as wait() gives it */
    GUARD_WRITE,                    /* the path */
    GUARD_DELETE,                   /* the path */
    GUARD_RENAME,                   /* both paths */
    GUARD_CONNECT,                  /* the port; the host */
    GUARD_DATAGRAM,                 /* the same */
    GUARD_RULE,                     /* what it was aimed at, if anything */
    GUARD_BUDGETED,                 /* each of the kinds above has a budget of its own */
    GUARD_SKIPPED = GUARD_BUDGETED, /* how many of the kind in `parent` were over their budget */
    GUARD_LOST,                     /* how many did not fit in the kernel's buffer */
    GUARD_PROCESS,                  /* only in answer to REQUEST_INSPECT: the arguments */
    GUARD_KINDS,
} GuardKind;
