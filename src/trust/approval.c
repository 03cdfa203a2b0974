#include "trust/approval.h"

#include <stdio.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "trust/docket.h"
#include "trust/signature.h"

void approval_free(Approval *approval) {
    free(approval->note);
    json_decref(approval->proof);
    *approval = (Approval){0};
}

/* The list is read now, so an approver who was taken off it since signing does not count. */
static int use_signature(int docket, const char *list, const Request *request, Approval *approval) {
    AUTO_BUFFER Buffer signature = {0};
    AUTO_JSON json_t *approvers = approvers_read(list);
    const json_t *signer = NULL;
    if (!approvers || docket_get(docket, request->id, DOCKET_SIGNATURE, &signature) < 0)
        return -1;
    int counts = signature_check(approvers, &request->bytes, &signature, &signer);
    if (counts < 0)
        return -1;
    if (!counts) {
        /* It is put away, or each look at the request would check it again. */
        AUTO_FREE char *note = string_format("a signature does not count: %s", failure());
        docket_drop(docket, request->id, DOCKET_SIGNATURE);
        return docket_put(docket, request->id, DOCKET_NOTE, note);
    }
    if (docket_put(docket, request->id, DOCKET_USED, json_get_text(signer, "name")) < 0)
        return -1;
    approval->state = APPROVAL_GRANTED;
    approval->proof =
        json_pack("{ss ss ss ss}", "id", request->id, "approver", json_get_text(signer, "name"), "request",
                  buffer_text(&request->bytes), "signature", buffer_text(&signature));
    return 0;
}

int approval_seek(const State *state, const json_t *terms, const ApprovalAsk *ask, Approval *approval) {
    AUTO_FREE char *list = json_get_path(terms, "approvers");
    json_int_t lifetime = json_get_number(terms, "lifetime_ms");
    AUTO_REQUEST Request request = {0};
    AUTO_BUFFER Buffer note = {0};
    approval_free(approval);
    if (*list != '/' || lifetime <= 0)
        return fail("there are no terms for approvals");
    AUTO_CLOSE int docket = docket_open(state);
    if (docket < 0)
        return -1;
    bool fits = docket_find(docket, ask, &request) == 0 &&
                request_check(&request, ask, (uint64_t)lifetime, realtime_ms()) == 0;
    Standing standing = fits ? docket_standing(docket, &request) : STANDING_EXPIRED;
    approval->is_new = standing == STANDING_USED || standing == STANDING_EXPIRED;
    if (approval->is_new && (request_make(&request, state->node, ask, (uint64_t)lifetime) < 0 ||
                             docket_file(docket, &request, list) < 0))
        return -1;
    snprintf(approval->id, sizeof approval->id, "%s", request.id);
    if (standing == STANDING_SIGNED && use_signature(docket, list, &request, approval) < 0)
        return -1;
    if (standing == STANDING_DENIED)
        approval->state = APPROVAL_DENIED;
    if (approval->state != APPROVAL_GRANTED)
        docket_get(docket, request.id, standing == STANDING_DENIED ? DOCKET_DENIED : DOCKET_NOTE, &note);
    approval->note = note.length ? text_printable(buffer_text(&note)) : NULL;
    return 0;
}

char *approval_advice(const Approval *approval) {
    const char *id = approval->id, *note = approval->note;
    if (approval->state == APPROVAL_GRANTED)
        return string_format("request %s was granted by %s", id, json_get_text(approval->proof, "approver"));
    if (approval->state == APPROVAL_DENIED)
        return string_format("request %s was denied%s%s", id, note ? ": " : "", note ? note : "");
    return string_format(
        "held for approval%s%s%s: have an approver run `cordon approval grant %s`, then try again",
        note ? " (" : "", note ? note : "", note ? ")" : "", id);
}
