#include "trust/docket.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#define OPEN_LIMIT 32

const char *const standing_names[] = {"pending", "signed", "denied", "used", "expired"};

int docket_open(const State *state) {
    AUTO_CLOSE int docket = state_area(state, AREA_APPROVALS);
    return docket < 0 || lock_fd(docket, LOCK_EX) < 0 ? -1 : take_fd(&docket);
}

int docket_get(int docket, const char *id, const char *part, Buffer *into) {
    AUTO_FREE char *name = string_format("%s.%s", id, part);
    return read_file_beneath(docket, name, into, REQUEST_LIMIT);
}

int docket_put(int docket, const char *id, const char *part, const char *text) {
    AUTO_FREE char *name = string_format("%s.%s", id, part);
    if (replace_file_durably(docket, name, text, strlen(text), 0600) < 0)
        return -1;
    /* A power cut must not bring a used grant back. */
    return fsync(docket) < 0 ? fail_errno("cannot save %s", name) : 0;
}

void docket_drop(int docket, const char *id, const char *part) {
    AUTO_FREE char *name = string_format("%s.%s", id, part);
    unlinkat(docket, name, 0);
}

/* In doubt, it is there. */
static bool has(int docket, const char *id, const char *part) {
    AUTO_FREE char *name = string_format("%s.%s", id, part);
    struct stat status;
    return fstatat(docket, name, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

Standing docket_standing(int docket, const Request *request) {
    return has(docket, request->id, DOCKET_USED)        ? STANDING_USED
           : realtime_ms() >= request->expires          ? STANDING_EXPIRED
           : has(docket, request->id, DOCKET_DENIED)    ? STANDING_DENIED
           : has(docket, request->id, DOCKET_SIGNATURE) ? STANDING_SIGNED
                                                        : STANDING_PENDING;
}

int docket_load(int docket, const char *id, Request *request) {
    if (!id_is_valid(id) || !has(docket, id, DOCKET_REQUEST))
        return fail("there is no request %s, or it has expired; see `cordon approval ls`", id);
    if (docket_get(docket, id, DOCKET_REQUEST, &request->bytes) < 0 || request_parse(request) < 0)
        return -1;
    /* A copy under another name would get round the mark of its use. */
    return equal(request->id, id) ? 0 : fail("the request is damaged: it is not %s", id);
}

static Digest name_of(const ApprovalAsk *ask) {
    AUTO_JSON json_t *all = json_pack("[o o O?]", json_text(ask->kind), json_text(ask->sandbox), ask->action);
    AUTO_FREE char *text = json_dumps(all, JSON_COMPACT | JSON_SORT_KEYS);
    if (!text)
        abort();
    return digest_of(text, strlen(text));
}

int docket_find(int docket, const ApprovalAsk *ask, Request *request) {
    char id[ID_MAX_LENGTH + 1] = "";
    if (readlinkat(docket, name_of(ask).digits, id, ID_MAX_LENGTH) < 0)
        return fail_errno("no request was filed");
    id[strcspn(id, ".")] = 0;
    return docket_load(docket, id, request);
}

int docket_ids(int docket, Strings *ids) {
    AUTO_STRINGS Strings names = {0};
    if (list_folder(docket, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (ends_with(names.items[i], "." DOCKET_REQUEST))
            strings_add_owned(ids, string_from(names.items[i], strcspn(names.items[i], ".")));
    return 0;
}

/* Removes the links and parts whose request is gone. */
static int sweep_leftovers(int docket) {
    AUTO_STRINGS Strings names = {0};
    if (list_folder(docket, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *id = string_from(name, strcspn(name, "."));
        if (strchr(name, '.') ? !has(docket, id, DOCKET_REQUEST) : faccessat(docket, name, F_OK, 0) < 0)
            unlinkat(docket, name, 0);
    }
    return 0;
}

/* Returns how many open requests the sandbox has. */
static int sweep(int docket, const char *sandbox) {
    AUTO_STRINGS Strings ids = {0};
    int open = 0;
    if (docket_ids(docket, &ids) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_REQUEST Request request = {0};
        bool loaded = docket_load(docket, ids.items[i], &request) == 0;
        if (loaded ? realtime_ms() >= request.expires : failure_is_final())
            docket_drop(docket, ids.items[i], DOCKET_REQUEST);
        else if (loaded)
            open +=
                equal(request.ask.sandbox, sandbox) && docket_standing(docket, &request) <= STANDING_SIGNED;
    }
    return sweep_leftovers(docket) < 0 ? -1 : open;
}

int docket_file(int docket, const Request *request, const char *list) {
    AUTO_FREE char *target = string_format("%s." DOCKET_REQUEST, request->id);
    Digest link = name_of(&request->ask);
    int open = sweep(docket, request->ask.sandbox);
    if (open >= OPEN_LIMIT)
        return fail(
            "the sandbox has %d open requests for approval, which is the limit; see `cordon approval ls`",
            open);
    if (open < 0 || docket_put(docket, request->id, DOCKET_LIST, list) < 0 ||
        docket_put(docket, request->id, DOCKET_REQUEST, buffer_text(&request->bytes)) < 0)
        return -1;
    unlinkat(docket, link.digits, 0);
    return symlinkat(target, docket, link.digits) < 0 ? fail_errno("cannot file the request") : 0;
}

int docket_check_open(const Request *request, Standing standing) {
    if (standing == STANDING_EXPIRED)
        return fail("request %s expired at %s", request->id, format_time(request->expires).text);
    return standing > STANDING_SIGNED
               ? fail("request %s was %s already", request->id, standing_names[standing])
               : 0;
}

int docket_answer(const State *state, const Request *request, const char *part, const char *text) {
    AUTO_CLOSE int docket = docket_open(state);
    if (docket < 0 || docket_check_open(request, docket_standing(docket, request)) < 0)
        return -1;
    docket_drop(docket, request->id, DOCKET_NOTE);
    return docket_put(docket, request->id, part, text);
}
