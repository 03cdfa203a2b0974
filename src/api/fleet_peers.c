#include <errno.h>
#include <time.h>

#include "api/access.h"
#include "api/fleet.h"
#include "sandbox/control.h"

#define SILENCE_LIMIT_S 15

/* Opening it makes a network filesystem ask its server. What cannot be read is not taken for dead. */
bool fleet_is_alive(const Service *service, const char *node) {
    AUTO_FREE char *path = string_format(FLEET_NODES "/%s/" FLEET_PULSE, node);
    AUTO_CLOSE int fd = openat(service->fleet.fd, path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    return fd < 0 || fstat(fd, &status) < 0 ? errno != ENOENT
                                            : time(NULL) - status.st_mtime <= SILENCE_LIMIT_S;
}

static int list_beneath(const Service *service, const char *path, Strings *names) {
    AUTO_CLOSE int folder = open_folder(service->fleet.fd, path);
    return folder < 0 || list_folder(folder, names) < 0 ? fail_context("in the fleet's folder") : 0;
}

int fleet_ids(const Service *service, const char *node, Strings *ids) {
    AUTO_STRINGS Strings names = {0};
    AUTO_FREE char *path = path_join(FLEET_NODES, node);
    if (list_beneath(service, path, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *id = string_from(names.items[i], strcspn(names.items[i], "."));
        if (id_is_valid(id) && equal(names.items[i] + strlen(id), ENTRY_ENDING))
            strings_add_owned(ids, TAKE(id));
    }
    return 0;
}

static json_t *read_entry(const Service *service, const char *id) {
    AUTO_FREE char *path = string_format(FLEET_NODES "/%s/%s" ENTRY_ENDING, id_node(id).text, id);
    return json_read_versioned(service->fleet.fd, path, RECORD_VERSION);
}

/* In the order in which its node moves it, so that it is not missed on the way. */
void fleet_find(Call *call, const char *id) {
    const State *fleet = &call->service->fleet;
    if (!fleet->path || !*id_node(id).text)
        return;
    AUTO_FREE char *lost = string_format(FLEET_LOST "/%s" ENTRY_ENDING, id);
    AUTO_FREE char *result = string_format(AREA_BUNDLES "/%s/" RESULT_FILE, id);
    AUTO_JSON json_t *entry = read_entry(call->service, id);
    if (!entry && !failure_is_inconclusive() &&
        (entry = json_read_versioned(fleet->fd, lost, RECORD_VERSION)))
        json_object_set_new(entry, "state", json_string("lost"));
    if (!entry && failure_is_inconclusive())
        return;
    if ((call->result = json_read_versioned(fleet->fd, result, RESULT_VERSION)))
        call->home = fleet;
    else if (!failure_is_inconclusive())
        call->entry = TAKE(entry);
}

int fleet_refuse(Call *call) {
    const char *id = json_get_text(call->entry, "id");
    NodeName node = id_node(id);
    if (equal(node.text, call->service->state.node.text) ||
        equal(json_get_text(call->entry, "state"), "lost"))
        return reject(call, PROBLEM_LOST,
                      "[cordon:lost %s] the sandbox was lost on the node %s, and left no bundle", id,
                      node.text);
    if (!fleet_is_alive(call->service, node.text))
        return reject(
            call, PROBLEM_LOST,
            "[cordon:lost %s] the sandbox was lost with the node %s, which has been silent for more "
            "than %d seconds",
            id, node.text, SILENCE_LIMIT_S);
    return fleet_check_node(call, node.text);
}

int fleet_check_node(Call *call, const char *node) {
    const char *own = call->service->state.node.text;
    return !*own || !*node || equal(node, own)
               ? 0
               : reject(call, PROBLEM_BUSY,
                        "this is for the node %.64s, but has reached %s: that node is away, or "
                        "the request needs the header Cordon-Node",
                        node, own);
}

static int oldest_first(const void *a, const void *b) {
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
    int order = strcmp(json_get_text(first, "created"), json_get_text(second, "created"));
    return order ? order : strcmp(json_get_text(first, "id"), json_get_text(second, "id"));
}

/* Each node must give the same order, since the next page may come from another. */
static void sort(json_t *records) {
    size_t count = json_array_size(records);
    AUTO_FREE json_t **sorted = allocate((count + 1) * sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_incref(json_array_get(records, i));
    qsort(sorted, count, sizeof(json_t *), oldest_first);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(records, i, sorted[i]);
}

int fleet_add_others(const Call *call, json_t *records) {
    const Service *service = call->service;
    AUTO_STRINGS Strings nodes = {0};
    AUTO_STRINGS Strings ids = {0};
    if (!service->fleet.path)
        return 0;
    if (list_beneath(service, FLEET_NODES, &nodes) < 0)
        return -1;
    for (size_t i = 0; i < nodes.count; i++)
        if (is_node_name(nodes.items[i]) && !equal(nodes.items[i], service->state.node.text) &&
            fleet_is_alive(service, nodes.items[i]) && fleet_ids(service, nodes.items[i], &ids) < 0)
            return -1;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_JSON json_t *entry = read_entry(service, ids.items[i]);
        if (caller_sees(&call->caller, entry))
            json_array_append(records, entry);
    }
    sort(records);
    return 0;
}
