/* A push on its way through the gate, whether a guest or a bundle is behind it. All of it is sent, or none.
 */
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "forge/packs.h"
#include "forge/trip.h"
#include "scan/blocking.h"
#include "scan/report.h"
#include "trust/server_git.h"

#define WORK_PATIENCE_MS (INT64_C(30) * 60000)
#define POLL_INTERVAL_US 500000
/* As many as a message holds. What only the others lead to counts as new, and is scanned. */
#define KNOWN_COMMITS 2500

void push_free(Push *push) {
    server_refs_free(&push->server);
    updates_free(&push->updates);
    close_fd(&push->objects);
    close_fd(&push->mirror);
    json_decref(TAKE(push->aliases));
    json_decref(TAKE(push->scan));
}

int push_begin(Push *push) {
    AUTO_CLOSE int packs = make_folder(push->trip->scratch, "objects/pack", 0700);
    if (packs < 0 || (push->objects = open_folder(push->trip->scratch, "objects")) < 0 ||
        server_list_refs(push->trip, &push->server) < 0)
        return -1;
    push->aliases = json_object();
    return (push->mirror = mirror_refresh(push->trip, &push->head, push->aliases)) < 0 ? -1 : 0;
}

static int run_worker(const char *name, uint32_t job, const Buffer *body, const Fds *fds, Message *reply) {
    AUTO_WORKER Worker worker = {0};
    AUTO_MESSAGE Message unused = {0};
    return worker_start(&worker, name, job, body, fds) < 0
               ? -1
               : worker_finish(&worker, reply ? reply : &unused, deadline_in(WORK_PATIENCE_MS));
}

int push_work(const Push *push, uint32_t job, const Buffer *body, const Fds *own, Message *reply) {
    Fds *fds = FDS(push->objects, push->mirror);
    for (size_t i = 0; own && i < own->count; i++)
        fds->items[fds->count++] = own->items[i];
    return run_worker(PACKS_WORKER, job, body, fds, reply);
}

static void put_known_commits(Buffer *body, const Push *push) {
    AUTO_STRINGS Strings known = {0};
    strings_add(&known, push->head.digits);
    for (size_t i = 0; i < push->updates.count; i++)
        if (!equal(push->updates.items[i].old.digits, NO_OBJECT))
            strings_add(&known, push->updates.items[i].old.digits);
    for (size_t i = 0; i < smaller(push->server.refs.count, KNOWN_COMMITS); i++)
        strings_add(&known, push->server.refs.items[i].old.digits);
    put_strings(body, &known);
}

/* So the approver sees what the server really has, and no commit passes for one of the server's. */
static int check_current(const Push *push) {
    for (size_t i = 0; i < push->updates.count; i++) {
        const Update *update = &push->updates.items[i], *now = updates_find(&push->server.refs, update->ref);
        const char *target = json_get_text(push->aliases, update->ref);
        if (*target)
            return fail("on the server, %s is another name for %s; push to that", update->ref, target);
        if (!equal(update->old.digits, now ? now->old.digits : NO_OBJECT))
            return fail("%s has moved on the server; fetch, and push again", update->ref);
    }
    return 0;
}

static int inspect(Push *push, const Buffer *body) {
    AUTO_MESSAGE Message reply = {0};
    if (push_work(push, PACKS_INSPECT, body, NULL, &reply) < 0)
        return -1;
    for (size_t i = 0; i < push->updates.count; i++)
        push->updates.items[i].forced = get_u8(&reply.body);
    return reader_end(&reply.body, "reply from the worker");
}

/* The two scans saw different things, perhaps by different rules, so the approver must see both. */
static void add_earlier_reasons(json_t *lines, const json_t *earlier) {
    AUTO_STRINGS Strings own = {0};
    size_t index;
    json_t *line;
    json_get_texts(lines, &own);
    strings_sort(&own);
    json_array_foreach (json_object_get(earlier, "reasons"), index, line)
        if (!strings_sorted_have_prefix(&own, json_string_value(line)))
            json_array_append_new(lines, json_sprintf("in the bundle's scan: %s", json_string_value(line)));
}

static int take_verdict(Push *push, json_t *summary, int report) {
    bool blocked_before = push->scan && scan_blocks(push->scan);
    Reader sarif;
    if (!*json_get_text(summary, "verdict"))
        return fail("the scanner gave no verdict");
    if (scan_blocks(summary)) {
        json_t *lines = map_file(report, &sarif) < 0 ? NULL : blocking_lines(sarif, SCAN_REASONS_ROOM);
        if (!lines)
            return -1;
        if (blocked_before)
            add_earlier_reasons(lines, push->scan);
        json_object_set_new(summary, "reasons", lines);
    } else if (blocked_before) {
        return 0;
    }
    json_decref(push->scan);
    push->scan = json_incref(summary);
    return 0;
}

static int scan(Push *push) {
    AUTO_STRINGS Strings tips = {0};
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int report = make_memory_file("scan report");
    for (size_t i = 0; i < push->updates.count; i++)
        if (!update_deletes(&push->updates.items[i]))
            strings_add(&tips, push->updates.items[i].new.digits);
    put_strings(&body, &tips);
    put_known_commits(&body, push);
    if (report < 0 ||
        run_worker(SCAN_WORKER, SCAN_PUSH, &body,
                   FDS(push->trip->scan_order, report, push->objects, push->mirror), &reply) < 0)
        return fail_context("the scan broke off");
    AUTO_JSON json_t *summary = get_json(&reply.body);
    return take_verdict(push, summary, report);
}

static void explain_hold(const Push *push) {
    AUTO_STRINGS Strings reasons = {0};
    find_hold_reasons(push->trip->config, &push->updates, push->scan, &reasons);
    for (size_t i = 0; i < reasons.count; i++)
        notify("%s", reasons.items[i]);
}

/* Returns an ApprovalState. */
static int have_cleared(const Push *push, int *attestation) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_FREE char *said = NULL;
    put_updates(&body, &push->updates);
    put_json(&body, push->scan);
    for (;; usleep(POLL_INTERVAL_US)) {
        AUTO_MESSAGE Message reply = {0};
        if ((push->trip->keep_alive && push->trip->keep_alive() < 0) ||
            trip_ask(GATEWAY_CLEAR, &body, &reply) < 0)
            return -1;
        ApprovalState state = get_u8(&reply.body);
        const char *advice = get_string(&reply.body);
        if (state != APPROVAL_GRANTED && !said)
            explain_hold(push);
        if (*advice && (!said || !equal(said, advice)))
            notify("%s", advice);
        string_set(&said, advice);
        *attestation = message_take_fd(&reply, 0);
        if (state != APPROVAL_PENDING || !json_is_true(json_object_get(push->trip->config, "wait")))
            return (int)state;
    }
}

static int add_evidence_refs(Updates *updates, const char *commit) {
    uint8_t random[ID_DIGITS / 2];
    char name[ID_DIGITS + 1];
    ObjectId evidence;
    if (!object_id_parse(commit, &evidence) || random_bytes(random, sizeof random) < 0)
        return fail("cannot name the push's attestation");
    text_hex(name, random, sizeof random);
    for (size_t i = 0, count = updates->count; i < count; i++) {
        AUTO_FREE char *ref = string_format(EVIDENCE_REFS "%s/%s", update_subject(&updates->items[i]), name);
        if (!updates_find(updates, ref))
            updates_add(updates, ref, (ObjectId){NO_OBJECT}, evidence);
    }
    return 0;
}

static int send_push(Push *push, const Buffer *body, int attestation) {
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int file = make_unnamed_file(push->trip->scratch, 0);
    bool evidence = json_is_true(json_object_get(push->trip->config, "evidence")), has_objects = evidence;
    Reader pack = {0};
    for (size_t i = 0; i < push->updates.count; i++)
        has_objects |= !update_deletes(&push->updates.items[i]);
    if (file < 0 ||
        (has_objects &&
         push_work(push, PACKS_BUILD, body, evidence ? FDS(file, attestation) : FDS(file), &reply) < 0) ||
        map_file(file, &pack) < 0 ||
        (evidence && add_evidence_refs(&push->updates, get_string(&reply.body)) < 0))
        return -1;
    return server_push(push->trip, &push->server, &push->updates, pack);
}

/* Rather than along with the rest of the push. */
static bool is_refused_by_itself(const Update *evidence, const Update *first) {
    return !strstr(evidence->refusal, "atomic") &&
           !(first->refusal && equal(first->refusal, evidence->refusal));
}

/* Where a push is not atomic, the refs can have moved though their evidence was refused. */
static int conclude(const Push *push) {
    json_t *refused = json_object();
    PushOutcome outcome = PUSH_DONE;
    bool lacks_evidence = false;
    for (const Update *update = push->updates.items; update < push->updates.items + push->updates.count;
         update++) {
        if (!update->refusal)
            continue;
        json_object_set_new(refused, update->ref, json_text(update->refusal));
        notify("the server refused %s: %s", update->ref, update->refusal);
        if (starts_with(update->ref, EVIDENCE_REFS))
            lacks_evidence |= is_refused_by_itself(update, push->updates.items);
        else
            outcome = PUSH_REFUSED;
    }
    if (lacks_evidence)
        notify("if the server takes no refs under " EVIDENCE_REFS ", turn git.evidence off in the policy");
    return trip_log("pushed",
                    json_pack("{so so}", "updates", updates_to_json(&push->updates), "refused", refused)) < 0
               ? -1
               : (int)outcome;
}

int push_finish(Push *push) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_CLOSE int attestation = -1;
    put_updates(&body, &push->updates);
    put_known_commits(&body, push);
    if (updates_check(&push->updates) < 0 || check_current(push) < 0 || inspect(push, &body) < 0 ||
        scan(push) < 0)
        return -1;
    if (equal(json_get_text(push->scan, "verdict"), "warn"))
        notify("the scan warns: findings %lld, files not scanned %lld",
               json_get_number(push->scan, "findings"), json_get_number(push->scan, "not_scanned"));
    int state = have_cleared(push, &attestation);
    if (state != APPROVAL_GRANTED)
        return state < 0 ? -1 : state == APPROVAL_PENDING ? PUSH_HELD : PUSH_DENIED;
    return send_push(push, &body, attestation) < 0 ? -1 : conclude(push);
}
