/* Deciding on a connection and on a request. A rule that denies always wins. Of the rules that allow, only
 * those with the closest host count: an exact name before any wildcard, and a longer suffix before a shorter
 * one. */
#pragma once

#include "base/json.h"
#include "egress/refusal.h"
#include "policy/rule.h"

typedef struct Route {
    Rule rule;
    char *label; /* how logs name it */
} Route;

typedef struct Routes {
    Route *items;
    size_t count;
} Routes;

typedef struct Rules {
    Routes allow, deny;
    Routes unused; /* of presets that are off, labelled with their names */
    Strings resolve, secret_hosts;
    int64_t patience_ms;
} Rules;

#define AUTO_RULES CLEANUP(rules_free)
/* From the "routes" of egress/config.h. */
int rules_load(Rules *rules, const json_t *routes);
void rules_free(Rules *rules);

typedef enum Handling {
    HANDLING_TCP,     /* nothing is read */
    HANDLING_PASS,    /* TLS goes through untouched, once its SNI was checked */
    HANDLING_INSPECT, /* TLS is terminated */
} Handling;

typedef struct Permission {
    Handling handling;
    const char *rule;
    bool named; /* the user wrote this very host, so its address may be private */
} Permission;

int rules_check_host(const Rules *rules, const char *host, uint16_t port, Permission *permission,
                     Refusal *refusal);
/* For a host that passed. `target` is as it was sent. Sets `*rule`. */
int rules_check_request(const Rules *rules, const char *host, uint16_t port, const char *method,
                        const char *target, const char **rule, Refusal *refusal);
/* Whether any rule for the host looks at methods or paths. */
bool rules_limit_requests(const Rules *rules, const char *host, uint16_t port);
/* The address that the user gave for it, or NULL. */
const char *rules_address(const Rules *rules, const char *host);
