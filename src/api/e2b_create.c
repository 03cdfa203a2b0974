/* Making a sandbox for a client: its request narrows the server's policy, and must fit the quotas. */
#include <pthread.h>

#include "api/fleet.h"
#include "api/routes.h"
#include "api/uploads.h"
#include "api/wishes.h"
#include "image/image.h"
#include "sandbox/records.h"

#define DEFAULT_LIFETIME_MS 300000
#define LIFETIME_LIMIT_S (30 * 24 * 3600)
/* The SDKs go by it to know what they may ask for. */
#define ENVD_VERSION "0.6.4"
#define NEVER "9999-12-31T00:00:00.000Z"

json_t *e2b_describe(const Call *call, const json_t *record, bool with_secrets) {
    const json_t *resources = json_object_get(record, "resources"),
                 *client = json_object_get(record, "client");
    const char *id = json_get_text(record, "id"), *ends = json_get_text(record, "ends"),
               *template = client ? json_get_text(client, "template")
                                  : json_get_text(json_object_get(record, "image"), "name");
    json_t *metadata = client ? json_deep_copy(json_object_get(client, "metadata")) : json_object();
    /* E2B knows no other state for one that has not ended. */
    if (!equal(json_get_text(record, "state"), "running"))
        json_object_set(metadata, "cordon.state", json_object_get(record, "state"));
    json_t *described =
        json_pack("{ss ss ss ss ss ss ss ss sn sn sI sI sI so s[]}", "sandboxID", id, "templateID", template,
                  "alias", template, "clientID", "cordon", "envdVersion", ENVD_VERSION, "state", "running",
                  "startedAt", json_get_text(record, "created"), "endAt", *ends ? ends : NEVER,
                  "pausedRetentionSeconds", "expiresAt", "cpuCount", json_get_number(resources, "cpus"),
                  "memoryMB", json_get_number(resources, "memory") / (json_int_t)MIB, "diskSizeMB",
                  json_get_number(resources, "disk") / (json_int_t)MIB, "metadata", metadata, "volumeMounts");
    if (with_secrets)
        json_object_update_new(described, json_pack("{ss so}", "envdAccessToken",
                                                    access_secret(call->service, "access", id).digits,
                                                    "domain", ports_domain(call->service, id)));
    return described;
}

int e2b_read_timeout(Call *call, const json_t *body, const char *key, uint64_t *milliseconds) {
    const json_t *value = json_object_get(body, key);
    double seconds = json_number_value(value);
    if (!value || json_is_null(value))
        return 0;
    if (!json_is_number(value) || seconds < 0 || seconds > LIFETIME_LIMIT_S)
        return reject(call, PROBLEM_INVALID, "%s must be from 0 to %d seconds", key, LIFETIME_LIMIT_S);
    *milliseconds = seconds < 0.001 ? 1 : (uint64_t)(seconds * 1000);
    return 0;
}

/* Sandboxes that are being made have no record yet. Each is in this list, by its owner's name. */
static struct {
    pthread_mutex_t lock;
    Strings owners;
} making = {PTHREAD_MUTEX_INITIALIZER};

static int check_quotas(Call *call) {
    const State *state = &call->service->state;
    const char *owner = caller_name(&call->caller);
    json_int_t server_limit = json_get_number(call->service->settings, "sandboxes"),
               token_limit =
                   call->caller.token ? json_get_number(call->caller.token, "sandboxes") : server_limit;
    AUTO_JSON json_t *records = records_list(state);
    json_int_t all = (json_int_t)making.owners.count, own = 0;
    size_t index;
    json_t *record;
    json_array_foreach (records, index, record) {
        all += *json_get_text(record, "owner") != 0;
        own += equal(json_get_text(record, "owner"), owner);
    }
    for (size_t i = 0; i < making.owners.count; i++)
        own += equal(making.owners.items[i], owner);
    if (own >= token_limit && call->caller.token)
        return reject(call, PROBLEM_QUOTA,
                      "this token has %lld sandboxes, which is its quota; kill one first", token_limit);
    if (all >= server_limit)
        return reject(call, PROBLEM_QUOTA, "the server has %lld sandboxes, which is its limit", server_limit);
    return records ? 0 : -1;
}

static int reserve(Call *call) {
    pthread_mutex_lock(&making.lock);
    int result = check_quotas(call);
    if (result == 0)
        strings_add(&making.owners, caller_name(&call->caller));
    pthread_mutex_unlock(&making.lock);
    return result;
}

int e2b_check_room(Call *call) {
    pthread_mutex_lock(&making.lock);
    int result = check_quotas(call);
    pthread_mutex_unlock(&making.lock);
    return result;
}

static void release(const Call *call) {
    Strings others = {0};
    bool found = false;
    pthread_mutex_lock(&making.lock);
    for (size_t i = 0; i < making.owners.count; i++)
        if (found || !(found = equal(making.owners.items[i], caller_name(&call->caller))))
            strings_add(&others, making.owners.items[i]);
    strings_free(&making.owners);
    making.owners = others;
    pthread_mutex_unlock(&making.lock);
}

int e2b_create(Call *call) {
    const Service *service = call->service;
    AUTO_JSON json_t *body = call_json(call);
    CLEANUP(wishes_free) Wishes wishes = {0};
    AUTO_UPLOAD Upload upload = {0};
    SandboxSpec spec = {
        .policy = &wishes.policy, .owner = caller_name(&call->caller), .lifetime_ms = DEFAULT_LIFETIME_MS};
    if (!body || e2b_read_timeout(call, body, "timeout", &spec.lifetime_ms) < 0)
        return -1;
    if (wishes_read(&service->policy, body, &wishes) < 0)
        return blame(call, PROBLEM_INVALID);
    AUTO_FREE char *image = image_resolve(&service->state, wishes.policy.image);
    if (!image)
        return reject(call, PROBLEM_NOT_FOUND,
                      "the template %s was not found: a template is one of the server's images",
                      wishes.policy.image);
    if (wishes_check_hosts(&service->state, &service->policy, &wishes.policy) < 0)
        return blame(call, PROBLEM_INVALID);
    if (wishes.workspace && upload_open(call, wishes.workspace, &upload) < 0)
        return -1;
    spec.workspace = upload.tree;
    spec.upload = upload.name;
    spec.task = wishes.task;
    spec.client = wishes.client;
    if (reserve(call) < 0)
        return -1;
    int result = sandbox_create(&service->state, &spec, &call->sandbox);
    release(call);
    upload_close(&upload);
    if (result < 0)
        return starts_with(failure(), PACK_FAILURE) ? blame(call, PROBLEM_INVALID)
               : failure_is_shortage()              ? blame(call, PROBLEM_BUSY)
                                                    : -1;
    if (fleet_enter(service, sandbox_id(&call->sandbox)) < 0) {
        AUTO_FREE char *reason = string_copy(failure());
        json_decref(sandbox_finish(&call->sandbox, NULL, true));
        return reject(call, PROBLEM_BUSY, "the node cannot record a sandbox: %s", reason);
    }
    /* Nobody else knows of it. */
    if (wait_for(call->side->fd, POLLRDHUP, deadline_in(0)) == 0 ||
        reply_json(call, 201, e2b_describe(call, call->sandbox.record, true)) < 0) {
        json_decref(sandbox_finish(&call->sandbox, NULL, true));
        return reject(call, PROBLEM_TOO_SLOW, "the client has gone");
    }
    return 0;
}
