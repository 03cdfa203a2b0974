/* Failures, as E2B's clients understand them. */
#include <stdarg.h>
#include <stdio.h>

#include "api/connect.h"
#include "base/text.h"
#include "sandbox/discreet.h"
#include "sandbox/explain.h"

static const struct {
    unsigned status;
    const char *name, *connect_code;
} problems[] = {
    [PROBLEM_INTERNAL] = {500, "internal", "internal"},
    [PROBLEM_INVALID] = {400, "invalid", "invalid_argument"},
    [PROBLEM_UNAUTHENTICATED] = {401, "unauthenticated", "unauthenticated"},
    [PROBLEM_FORBIDDEN] = {403, "forbidden", "permission_denied"},
    [PROBLEM_NOT_FOUND] = {404, "not_found", "not_found"},
    [PROBLEM_EXISTS] = {409, "exists", "already_exists"},
    [PROBLEM_CONFLICT] = {409, "conflict", "failed_precondition"},
    [PROBLEM_TOO_LARGE] = {413, "too_large", "invalid_argument"},
    [PROBLEM_TOO_SLOW] = {408, "too_slow", "deadline_exceeded"},
    [PROBLEM_QUOTA] = {429, "quota", "resource_exhausted"},
    [PROBLEM_NO_SPACE] = {507, "no_space", "resource_exhausted"},
    [PROBLEM_UNSUPPORTED] = {501, "unsupported", "unimplemented"},
    [PROBLEM_GONE] = {502, "gone", "unavailable"},
    [PROBLEM_BUSY] = {503, "busy", "unavailable"},
    [PROBLEM_LOST] = {410, "lost", "aborted"},
    [PROBLEM_HELD] = {423, "held", "permission_denied"},
    [PROBLEM_QUARANTINED] = {410, "quarantined", "aborted"},
};

bool failure_is_inconclusive(void) {
    return failure_is_shortage() || failure_cause() == CAUSE_NEWER_FORMAT;
}

int blame(Call *call, Problem problem) {
    call->problem = problem == PROBLEM_INVALID && failure_is_shortage() ? PROBLEM_BUSY : problem;
    return -1;
}

int reject(Call *call, Problem problem, const char *format, ...) {
    char text[2000];
    va_list arguments;
    /* What could not be read is not thereby missing. */
    if ((problem == PROBLEM_UNAUTHENTICATED || problem == PROBLEM_NOT_FOUND || problem == PROBLEM_GONE) &&
        failure_is_inconclusive())
        return blame(call, PROBLEM_BUSY);
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fail("%s", text);
    return blame(call, problem);
}

void reply_failure(Call *call) {
    AUTO_BUFFER Buffer message = {0};
    sandbox_explain_failure(&call->sandbox, &message);
    if (call->sandbox.hold || call->sandbox.quarantine)
        call->problem = call->sandbox.hold ? PROBLEM_HELD : PROBLEM_QUARANTINED;
    unsigned status = problems[call->problem].status;
    AUTO_JSON json_t *shown = make_discreet(&call->service->host_paths, json_text(buffer_text(&message)));
    AUTO_JSON json_t *error =
        json_pack("{ss sO}", "code", problems[call->problem].connect_code, "message", shown);
    if (call->problem == PROBLEM_INTERNAL && !call->status && !call->side->deaf)
        notify("%s %.200s failed: %s", call->head->method, call->path, buffer_text(&message));
    if (call->style == STYLE_CONNECT_STREAM) {
        connect_end(call, error);
    } else if (call->status) {
        call->chunked = false;
        call->closes = true;
    } else if (call->style == STYLE_CONNECT) {
        reply_json(call, status, TAKE(error));
    } else {
        reply_json(call, status,
                   json_pack("{si ss sO sO*}", "code", (int)status, "error", problems[call->problem].name,
                             "message", shown, "hold",
                             make_discreet(&call->service->host_paths, call->sandbox.hold)));
    }
}
