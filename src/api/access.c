#include "api/access.h"

#include <pthread.h>
#include <sodium.h>
#include <strings.h>

#include "api/fleet.h"
#include "api/tokens.h"
#include "sandbox/records.h"

#define LOCAL_CALLER "local"

bool caller_is_reviewer(const Caller *caller) {
    return json_is_true(json_object_get(caller->token, "reviewer"));
}

const char *caller_name(const Caller *caller) {
    return caller->token ? json_get_text(caller->token, "id") : LOCAL_CALLER;
}

bool caller_sees(const Caller *caller, const json_t *sandbox) {
    return caller->known && sandbox &&
           (!caller->token || caller_is_reviewer(caller) ||
            equal(json_get_text(sandbox, "owner"), caller_name(caller)));
}

Digest access_secret(const Service *service, const char *purpose, const char *id) {
    AUTO_FREE char *text = string_format("%s %s", purpose, id);
    uint8_t tag[crypto_auth_hmacsha256_BYTES];
    Digest secret;
    crypto_auth_hmacsha256(tag, (const uint8_t *)text, strlen(text), service->secret);
    text_hex(secret.digits, tag, sizeof tag);
    return secret;
}

/* Returns how many connections count against this token. */
static json_int_t count_connection(const char *holder, int change) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *counts;
    pthread_mutex_lock(&lock);
    counts = counts ? counts : json_object();
    json_int_t count = json_get_number(counts, holder) + change;
    if (count)
        json_object_set_new(counts, holder, json_integer(count));
    else
        json_object_del(counts, holder);
    pthread_mutex_unlock(&lock);
    return count;
}

void access_release(char **holder) {
    if (*holder)
        count_connection(*holder, -1);
    string_set(holder, NULL);
}

/* No token can take every connection for itself. An idle one counts against the token that used it last. */
static int admit(Call *call) {
    json_int_t limit = (json_get_number(call->service->settings, "connections") + 1) / 2;
    const char *name = caller_name(&call->caller);
    if (call->caller.token && !(*call->holder && equal(*call->holder, name))) {
        access_release(call->holder);
        string_set(call->holder, name);
        if (count_connection(name, 1) > limit) {
            access_release(call->holder);
            return reject(call, PROBLEM_QUOTA, "this token has %lld connections, which is the limit", limit);
        }
    }
    call->caller.known = true;
    return 0;
}

/* Where the fleet's folder is out of reach, a token or a sandbox only seems not to be there. */
static int refuse_unknown(Call *call, Problem problem, const char *words) {
    return fleet_check_place(call->service) < 0 ? blame(call, PROBLEM_BUSY)
                                                : reject(call, problem, "%s", words);
}

static int identify(Call *call) {
    const char *token = head_get(call->head, "x-api-key"),
               *authorisation = head_get(call->head, "authorization");
    if (!*token && strncasecmp(authorisation, "Bearer ", strlen("Bearer ")) == 0)
        token = authorisation + strlen("Bearer ");
    if (!*token && !call->is_local)
        return reject(call, PROBLEM_UNAUTHENTICATED,
                      "give a token in X-API-Key; `cordon token create` makes one");
    if (*token && !(call->caller.token = token_verify(&call->service->state, token)))
        return refuse_unknown(call, PROBLEM_UNAUTHENTICATED, "the token is not known, or was removed");
    return admit(call);
}

json_t *access_list(const Call *call) {
    AUTO_JSON json_t *all = records_list(&call->service->state);
    json_t *seen = all ? json_array() : NULL, *record;
    size_t index;
    json_array_foreach (all, index, record)
        if (caller_sees(&call->caller, record) && records_is_live(&call->service->state, record))
            json_array_append(seen, record);
    return seen;
}

/* The words in it tell E2B's clients that the sandbox has ended. */
static int refuse_missing(Call *call, Problem problem, const char *id) {
    AUTO_FREE char *words = string_format("the sandbox %.64s was not found", id);
    return refuse_unknown(call, problem, words);
}

static void load(Call *call, const char *id) {
    const State *state = &call->service->state;
    AUTO_FREE char *path = string_format(AREA_BUNDLES "/%s/" RESULT_FILE, id);
    json_decref(TAKE(call->record));
    json_decref(TAKE(call->result));
    json_decref(TAKE(call->entry));
    call->home = state;
    if (!id_is_valid(id) || (call->record = records_read_live(state, id)) || failure_is_inconclusive())
        return;
    if (!fleet_counts_as_lost(call->service, id))
        call->result = json_read_versioned(state->fd, path, RESULT_VERSION);
    if (!call->result && !failure_is_inconclusive())
        fleet_find(call, id);
}

int access_find(Call *call, const char *id) {
    load(call, id);
    if (caller_sees(&call->caller, call->entry))
        return fleet_refuse(call);
    return caller_sees(&call->caller, call->record ? call->record : call->result)
               ? 0
               : refuse_missing(call, PROBLEM_NOT_FOUND, id);
}

/* As the SDKs' upload_url and download_url sign. With a colon in the user's name, a part of the path could
 * pass for the operation. */
static bool has_signature(const Call *call, const char *id) {
    const char *expiry = json_get_text(call->query, "signature_expiration");
    uint8_t hash[crypto_hash_sha256_BYTES];
    uint64_t seconds;
    AUTO_FREE char *text = string_format(
        "%s:%s:%s:%s%s%s", json_get_text(call->query, "path"),
        equal(call->head->method, "GET") ? "read" : "write", json_get_text(call->query, "username"),
        access_secret(call->service, "access", id).digits, *expiry ? ":" : "", expiry);
    crypto_hash_sha256(hash, (const uint8_t *)text, strlen(text));
    AUTO_FREE char *digits = text_base64(hash, sizeof hash);
    AUTO_FREE char *expected = string_format("v1_%.*s", (int)strcspn(digits, "="), digits);
    return secrets_equal(expected, json_get_text(call->query, "signature")) &&
           !strchr(json_get_text(call->query, "username"), ':') &&
           (!*expiry || (parse_count(expiry, &seconds) == 0 && realtime_ms() / 1000 <= seconds));
}

/* Such a URL does not name its sandbox, so each is tried. */
static char *find_signer(const Call *call) {
    AUTO_STRINGS Strings ids = {0};
    AUTO_CLOSE int area = state_area(&call->service->state, AREA_SANDBOXES);
    if (area >= 0 && list_folder(area, &ids) == 0)
        for (size_t i = 0; i < ids.count; i++)
            if (has_signature(call, ids.items[i]))
                return string_copy(ids.items[i]);
    return NULL;
}

int access_enter(Call *call, const char *id) {
    load(call, id);
    const char *owner = json_get_text(call->record   ? call->record
                                      : call->result ? call->result
                                                     : call->entry,
                                      "owner");
    /* What a token was given ends with it. */
    if (*owner && !equal(owner, LOCAL_CALLER) &&
        !(call->caller.token = token_by_id(&call->service->state, owner)))
        return refuse_unknown(call, PROBLEM_UNAUTHENTICATED, "the token that made this sandbox was removed");
    if (admit(call) < 0)
        return -1;
    if (json_is_object(json_object_get(call->result, "quarantine")))
        call->sandbox.quarantine = json_incref(json_object_get(call->result, "quarantine"));
    return call->record ? 0 : call->entry ? fleet_refuse(call) : refuse_missing(call, PROBLEM_GONE, id);
}

int access_confirm(Call *call) {
    if (!call->caller.token)
        return 0;
    AUTO_JSON json_t *terms = token_by_id(&call->service->state, caller_name(&call->caller));
    return terms ? 0 : refuse_unknown(call, PROBLEM_UNAUTHENTICATED, "the token was removed");
}

/* Another node has made the access token, and the entry has its hash for as long as there is more to say than
 * that the sandbox has ended. */
static int refuse_token(Call *call, const char *id) {
    const char *token = head_get(call->head, "x-access-token"), *own = call->service->state.node.text;
    NodeName node = id_node(id);
    if (*own && *node.text) {
        load(call, id);
        if (secrets_equal(json_get_text(call->entry, "access_sha256"),
                          digest_of(token, strlen(token)).digits))
            return access_enter(call, id);
        if (!equal(node.text, own))
            return refuse_missing(call, PROBLEM_GONE, id);
    }
    return reject(call, PROBLEM_UNAUTHENTICATED,
                  "the sandbox's access token, or the URL's signature, is not valid%s",
                  *own && !*id ? "; in a fleet, a signed URL needs &sandbox=ID at its end" : "");
}

static int check_inside(Call *call) {
    const char *id = head_get(call->head, "e2b-sandbox-id");
    AUTO_FREE char *signer =
        equal(call->path, "/files") && json_object_get(call->query, "signature") ? find_signer(call) : NULL;
    if (!signer && !secrets_equal(head_get(call->head, "x-access-token"),
                                  access_secret(call->service, "access", id).digits))
        return refuse_token(call, id);
    return access_enter(call, signer ? signer : id);
}

int access_check(Call *call, Demand demand) {
    if (demand == DEMAND_NOTHING)
        return 0;
    if (demand == DEMAND_INSIDE)
        return check_inside(call);
    if (identify(call) < 0)
        return -1;
    bool reviews = caller_is_reviewer(&call->caller);
    if (reviews && (demand == DEMAND_TENANT || demand == DEMAND_OWNER))
        return reject(call, PROBLEM_FORBIDDEN, "a reviewer's token can only read");
    if (demand == DEMAND_OVERSEER && call->caller.token && !reviews)
        return reject(call, PROBLEM_FORBIDDEN, "this needs a token from `cordon token create --reviewer`");
    if ((demand == DEMAND_OWNER || demand == DEMAND_READER) && access_find(call, call->parts.items[0]) < 0)
        return -1;
    return demand == DEMAND_OWNER && !call->record
               ? refuse_missing(call, PROBLEM_NOT_FOUND, call->parts.items[0])
               : 0;
}

int call_connect(Call *call) {
    const char *id = json_get_text(call->record, "id");
    if (!call->sandbox.record &&
        (!call->record || sandbox_connect_to(&call->service->state, call->record, &call->sandbox) < 0))
        return refuse_missing(call,
                              *head_get(call->head, "e2b-sandbox-id") ? PROBLEM_GONE : PROBLEM_NOT_FOUND, id);
    return 0;
}

int call_diff(Call *call, int output, Collection *collection) {
    DiffReader reader = caller_is_reviewer(&call->caller) ? DIFF_FOR_REVIEWER : DIFF_FOR_AGENT;
    return call_connect(call) < 0 ? -1 : sandbox_diff(&call->sandbox, reader, output, collection);
}

/* Procedures name it as the user of Basic authentication. */
static char *requested_user(const Call *call) {
    const char *authorisation = head_get(call->head, "authorization");
    char name[256] = "";
    if (!starts_with(authorisation, "Basic "))
        return string_copy(json_get_text(call->query, "username"));
    authorisation += strlen("Basic ");
    if (sodium_base642bin((uint8_t *)name, sizeof name - 1, authorisation, strlen(authorisation), NULL, NULL,
                          NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return string_copy("?");
    return string_from(name, strcspn(name, ":"));
}

int access_check_user(Call *call) {
    AUTO_FREE char *user = requested_user(call);
    bool root = json_is_true(json_object_get(json_object_get(call->record, "resources"), "root"));
    if (!*user || (root ? equal(user, "root") : equal(user, "user") || equal(user, "agent")))
        return 0;
    return reject(call, PROBLEM_FORBIDDEN,
                  root ? "everything in this sandbox runs as root, so it cannot be as %.64s"
                       : "this sandbox has only an ordinary user, so it cannot be as %.64s; `cordon serve "
                         "--root` makes sandboxes that run as root",
                  user);
}
