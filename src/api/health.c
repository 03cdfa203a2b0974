/* Health, and metrics in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "api/fleet.h"
#include "api/routes.h"
#include "sandbox/pool.h"
#include "sandbox/retention.h"

#define STATUS_LIMIT 600

static const int64_t bounds_us[] = {1000, 5000, 25000, 100000, 500000, 2500000, 10000000};
static atomic_uint_fast64_t by_status[STATUS_LIMIT], by_time[COUNT_OF(bounds_us) + 1], total_us, held,
    quarantined;

void metrics_count(const Call *call, int64_t microseconds) {
    size_t bucket = 0;
    while (bucket < COUNT_OF(bounds_us) && microseconds > bounds_us[bucket])
        bucket++;
    by_status[call->status % STATUS_LIMIT]++;
    by_time[bucket]++;
    total_us += (uint64_t)microseconds;
    held += call->problem == PROBLEM_HELD;
    quarantined += call->problem == PROBLEM_QUARANTINED;
}

static void put_heading(Buffer *text, const char *name, const char *type, const char *help) {
    buffer_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_metric(Buffer *text, const char *name, const char *help, uint64_t value) {
    put_heading(text, name, ends_with(name, "_total") ? "counter" : "gauge", help);
    buffer_printf(text, "%s %" PRIu64 "\n", name, value);
}

static void put_requests(Buffer *text) {
    uint64_t count = 0;
    put_heading(text, "cordon_requests_total", "counter", "Requests that were answered, by HTTP status.");
    for (unsigned status = 1; status < STATUS_LIMIT; status++)
        if (by_status[status])
            buffer_printf(text, "cordon_requests_total{status=\"%u\"} %" PRIu64 "\n", status,
                          (uint64_t)by_status[status]);
    put_heading(text, "cordon_request_seconds", "histogram",
                "From a request's head to the end of its reply.");
    for (size_t i = 0; i < COUNT_OF(by_time); i++) {
        AUTO_FREE char *bound =
            i < COUNT_OF(bounds_us) ? string_format("%g", (double)bounds_us[i] / 1e6) : string_copy("+Inf");
        buffer_printf(text, "cordon_request_seconds_bucket{le=\"%s\"} %" PRIu64 "\n", bound,
                      count += by_time[i]);
    }
    buffer_printf(text, "cordon_request_seconds_sum %f\ncordon_request_seconds_count %" PRIu64 "\n",
                  (double)total_us / 1e6, count);
}

static int put_process(Buffer *text) {
    AUTO_STRINGS Strings descriptors = {0};
    AUTO_BUFFER Buffer pages = {0};
    AUTO_CLOSE int folder = open_folder(AT_FDCWD, "/proc/self/fd");
    if (folder < 0 || list_folder(folder, &descriptors) < 0 ||
        read_file(AT_FDCWD, "/proc/self/statm", &pages, KIB) < 0)
        return -1;
    put_metric(text, "process_open_fds", "The server's descriptors.", descriptors.count);
    put_metric(text, "process_resident_memory_bytes", "The server's own memory.",
               strtoul(strchrnul(buffer_text(&pages), ' '), NULL, 10) * (uint64_t)getpagesize());
    return 0;
}

static int metrics(Call *call) {
    static const char *const states[] = {"running", "quarantined", "failed"};
    AUTO_BUFFER Buffer text = {0};
    AUTO_JSON json_t *records = access_list(call);
    if (!records || put_process(&text) < 0)
        return -1;
    put_heading(&text, "cordon_sandboxes", "gauge", "Sandboxes on this machine, by state.");
    for (size_t state = 0; state < COUNT_OF(states); state++) {
        size_t count = 0;
        for (size_t i = 0; i < json_array_size(records); i++)
            count += equal(json_get_text(json_array_get(records, i), "state"), states[state]);
        buffer_printf(&text, "cordon_sandboxes{state=\"%s\"} %zu\n", states[state], count);
    }
    put_metric(&text, "cordon_pool_ready", "Fresh VMs that wait in the pool.", pool_ready());
    put_metric(&text, "cordon_connections", "Open connections.", call->service->connections);
    put_metric(&text, "cordon_held_total", "Requests that the taint gate held.", held);
    put_metric(&text, "cordon_quarantined_total", "Requests that met a quarantine.", quarantined);
    put_requests(&text);
    return reply_bytes(call, 200, "text/plain; version=0.0.4; charset=utf-8", reader_of(&text));
}

/* E2B's clients ask the same path whether their sandbox runs. */
static int health(Call *call) {
    if (!*head_get(call->head, "e2b-sandbox-id"))
        return call->service->draining ? reject(call, PROBLEM_BUSY, "the server is stopping")
                                       : reply_json(call, 200, json_pack("{ss}", "status", "ok"));
    if (access_check(call, DEMAND_INSIDE) < 0) {
        json_decref(TAKE(call->sandbox.quarantine));
        return call->problem == PROBLEM_LOST
                   ? reject(call, PROBLEM_GONE, "the sandbox was not found running: it is lost")
                   : -1;
    }
    const char *state = json_get_text(call->record, "state");
    return equal(state, "running")
               ? reply_empty(call)
               : reject(call, PROBLEM_GONE, "the sandbox was not found running: it is %s", state);
}

/* For a proxy, which sends new work only where it is wanted. */
static int ready(Call *call) {
    const Service *service = call->service;
    if (fleet_check_place(service) < 0)
        return blame(call, PROBLEM_BUSY);
    if (service->fleet.path && !fleet_is_alive(service, service->state.node.text))
        return reject(call, PROBLEM_BUSY, "the node cannot write to the fleet's folder");
    return e2b_check_room(call) < 0 || retention_admit_sandbox(&service->state) < 0
               ? blame(call, PROBLEM_BUSY)
               : reply_empty(call);
}

const Route health_routes[] = {
    {"GET", "/health", DEMAND_NOTHING, health},
    {"GET", "/ready", DEMAND_NOTHING, ready},
    {"GET", "/metrics", DEMAND_OVERSEER, metrics},
    {0},
};
