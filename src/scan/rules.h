/* The rules: what rules/ and users' rule files say. docs/rules.md has the format. */
#pragma once

#include "scan/code/node.h"
#include "scan/credentials.h"

/* Where the data comes from that reaches a sink; a rule has a severity for each that it reports. */
typedef enum Cause {
    CAUSE_REQUEST,
    CAUSE_INPUT,
    CAUSE_WHOLE, /* a parameter, as it is */
    CAUSE_BUILT, /* joined with text */
    CAUSE_VALUE, /* and where SQL expects a value */
    CAUSE_LITERAL,
    CAUSE_USE, /* no data: the call itself is the fault */
    CAUSE_COUNT,
} Cause;

typedef uint64_t RuleSet;
#define ALL_RULES UINT64_MAX
/* No rule's: a check has shown that the text starts with a quote, which a later one may build on. */
#define STARTS_QUOTED (UINT64_C(1) << 63)
#define MAX_RULES 63

typedef struct ScanRule {
    const char *id, *title, *fix, *sink; /* the last in words, such as "an SQL query" */
    unsigned cwe;
    RuleSet bit;
    Severity severities[CAUSE_COUNT];
} ScanRule;

/* The sections of a rule file that match names. */
typedef enum Role {
    ROLE_SOURCE,
    ROLE_SINK,
    ROLE_MENTION,
    ROLE_SANITISER,
    ROLE_CHECK,
    ROLE_MODEL,
    ROLE_ALIAS,
    ROLE_COUNT
} Role;

/* The values of "kind", in the order of rule_file.c's names. */
typedef enum OriginKind {
    ORIGIN_REQUEST,
    ORIGIN_INPUT,
    ORIGIN_ENVIRONMENT,
    ORIGIN_PARAMETER,
    ORIGIN_UNOPENED, /* no data, but a file that has not been read yet, and may give some */
} OriginKind;
typedef enum SinkKind { SINK_ANY, SINK_SQL, SINK_ARGUMENTS } SinkKind;
typedef enum CheckKind { CHECK_TRUE, CHECK_FALSE, CHECK_THROWS } CheckKind;
typedef enum ModelKind {
    MODEL_KEEP,
    MODEL_NORMALISE,
    MODEL_CONCAT,
    MODEL_PATH,
    MODEL_PRINTF,
    MODEL_FORMAT,
    MODEL_JOIN,
    MODEL_LIST,
    MODEL_RECORD,
    MODEL_APPEND,
    MODEL_ABSORB,
    MODEL_PUT,
    MODEL_GET,
    MODEL_REMOVE,
    MODEL_EACH,
    MODEL_THEN,
    MODEL_EQUALS,
    MODEL_CONTAINS,
    MODEL_MIX,
    MODEL_ERROR,
    MODEL_STOP,
    MODEL_SLICE,
    MODEL_SPLIT,
    MODEL_FOLD,
    MODEL_DECODE,
    MODEL_INSERT,
    MODEL_EXTEND,
    MODEL_CLEAR,
    MODEL_FILTER,
    MODEL_EVERY,
    MODEL_CALL,
    MODEL_PROMISE,
    MODEL_ENTRIES,
    MODEL_ZIP,
} ModelKind;

typedef struct Condition {
    const char *argument;
    List patterns;
    bool wanted;
} Condition;

typedef struct RuleEntry {
    Role role;
    int kind;
    const ScanRule *rule; /* of a sink or a mention */
    RuleSet rules;        /* that a sanitiser or a check answers */
    List arguments, conditions;
    const char *into, *becomes; /* may be NULL */
} RuleEntry;

typedef struct Pattern {
    const char *text;
    const RuleEntry *entry;
    bool exact;
    const char *last_name;
} Pattern;

typedef struct Exemption {
    const char *rule, *path;
} Exemption;

typedef struct ScanRules {
    Arena arena;
    List rules, exemptions;
    Table by_last_name[LANGUAGE_COUNT];
    List loose[LANGUAGE_COUNT][ROLE_COUNT]; /* patterns with a * in their last name */
    Table holders[LANGUAGE_COUNT];          /* the names that have a source as a member */
    CredentialRules *credentials;
} ScanRules;

/* With all of rules/. */
ScanRules *scan_rules_new(void);
void scan_rules_free(ScanRules *rules);
/* A failure names the file and the line. */
int rules_add_file(ScanRules *rules, const char *name, const Buffer *content);
/* Spaces separate them, and "a.{b, c}" stands for both. */
int rules_add_names(ScanRules *rules, Language language, const char *text, const RuleEntry *entry);

/* A * matches anything, and makes the pattern ignore case. */
bool pattern_matches(const char *pattern, const char *text);

/* Whether it has a * in its last name. */
bool is_loose(const Pattern *pattern);

typedef struct Matches {
    const List *named, *loose;
    Role role;
    const char *name, *other, *last_name;
    uint32_t next;
} Matches;

/* `other` may be NULL, and else ends in the same last name. */
Matches rules_match(const ScanRules *rules, Language language, Role role, const char *name,
                    const char *other);
/* NULL after the last. */
const Pattern *matches_next(Matches *matches);
