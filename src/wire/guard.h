/* What the host tells the guest's guard, and what that reports. */
#pragma once

#include "base/buffer.h"
#include "wire/guard_terms.h"

#define GUARD_TEXT_MAX (4 * KIB)

typedef struct GuardOrder {
    uint8_t actions[RULE_COUNT];
    bool strict;
    Strings watched, allowed_calls, denied_calls;
} GuardOrder;

#define AUTO_GUARD_ORDER CLEANUP(guard_order_free)
void guard_order_free(GuardOrder *order);
void put_guard_order(Buffer *buffer, const GuardOrder *order);
void get_guard_order(Reader *reader, GuardOrder *order);

/* The texts are borrowed. */
typedef struct GuardEvent {
    GuardKind kind;
    GuardRule rule;
    GuardAction action;
    bool cut; /* its texts are not whole */
    uint32_t pid, parent, user, number;
    uint64_t time_ms; /* since 1970 */
    const char *name, *call;
    Reader texts; /* each ends in a NUL */
} GuardEvent;

void put_guard_event(Buffer *buffer, const GuardEvent *event);
/* Marks the reader if the values cannot be true. */
void get_guard_event(Reader *reader, GuardEvent *event);

const char *guard_rule_name(GuardRule rule);
/* Ends with NULL. */
extern const char *const guard_action_names[];
/* The rule that a system call always falls under, or RULE_NONE. */
GuardRule guard_rule_of_call(const char *name);
