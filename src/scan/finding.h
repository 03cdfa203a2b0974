/* What a check reports. Findings are kept as the JSON objects that the report shows (docs/scan.md). */
#pragma once

#include "base/json.h"
#include "scan/source.h"

/* A check stops, and fails, at this many in one file. */
#define FINDINGS_PER_FILE 2000

/* In the order of the policy's scan.block, where 0 is "never". */
typedef enum Severity {
    SEVERITY_NONE,
    SEVERITY_CRITICAL,
    SEVERITY_HIGH,
    SEVERITY_MEDIUM,
    SEVERITY_LOW
} Severity;

const char *severity_name(Severity severity);
/* SEVERITY_NONE if it is no such name. */
Severity severity_named(const char *name);

/* A stretch of a file, in bytes of its decoded text. */
typedef struct Span {
    const Source *source;
    size_t start, end;
} Span;

/* All is borrowed. No text but the identity may quote a secret. */
typedef struct Finding {
    const char *rule, *title; /* the title is the rule's, the same in all its findings */
    Severity severity;
    unsigned cwe;
    Span span;
    const char *message, *fix;
    /* With the rule, what makes it the same finding in another version of the file: nothing that moves with
     * the lines around it. It is never shown. */
    const char *identity;
} Finding;

/* Returns the object, which the caller may add to; or NULL, with a failure, past FINDINGS_PER_FILE. */
json_t *findings_add(json_t *findings, const Finding *finding);
/* Adds the next place on the way from a source to a sink. */
void finding_add_step(json_t *finding, Span span, const char *note);

/* Whether a path is that of a test, an example or a fixture, by the usual names. */
bool is_test_path(const char *path);
