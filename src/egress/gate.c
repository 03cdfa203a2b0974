#include "egress/gate.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

#define STOP_PATIENCE_MS 3000
#define REPORTS_AT_ONCE 512

int gate_begin_authority(Worker *maker) {
    return worker_start(maker, PROXY_WORKER, PROXY_MAKE_AUTHORITY, NULL, NULL);
}

int gate_finish_authority(Gate *gate, Worker *maker) {
    AUTO_MESSAGE Message reply = {0};
    if (worker_finish(maker, &reply, deadline_in(60000)) < 0)
        return -1;
    gate->certificate = string_copy(get_string(&reply.body));
    gate->key = string_copy(get_string(&reply.body));
    worker_stop(maker);
    return reader_end(&reply.body, "certificate authority");
}

static int start_worker(const Gate *gate, Worker *worker, const char *name, uint32_t job,
                        const Buffer *request, const char *part, int peer) {
    AUTO_JSON json_t *config = json_pack("{sO sO}", "routes", json_object_get(gate->config, "routes"), part,
                                         json_object_get(gate->config, part));
    AUTO_BUFFER Buffer text = {0};
    AUTO_CLOSE int file = make_memory_file("configuration");
    if (!config || file < 0)
        return fail("the sandbox has no network");
    json_render(config, false, &text);
    return write_all(file, text.data, text.length) < 0
               ? -1
               : worker_start(worker, name, job, request, FDS(file, peer));
}

static int start(Gate *gate) {
    AUTO_BUFFER Buffer authority = {0};
    AUTO_CLOSE int for_proxy = -1;
    AUTO_CLOSE int for_dialer = -1;
    put_string(&authority, gate->certificate);
    put_string(&authority, gate->key);
    if (socket_pair(SOCK_SEQPACKET, &for_proxy, &for_dialer) < 0 ||
        start_worker(gate, &gate->dialer, DIALER_WORKER, DIALER_RUN, NULL, "upstream", for_dialer) < 0)
        return -1;
    return start_worker(gate, &gate->proxy, PROXY_WORKER, PROXY_RUN, &authority, "termination", for_proxy);
}

static int hand_over(Gate *gate, const char *host, uint16_t port, int fd) {
    AUTO_BUFFER Buffer body = {0};
    if (gate->closed)
        return fail("%s", gate->closed);
    if (gate->open >= CONNECTIONS_AT_ONCE)
        return fail("%d connections are open already, which is the limit", CONNECTIONS_AT_ONCE);
    if (!gate->proxy.name && start(gate) < 0) {
        worker_stop(&gate->dialer);
        return fail_context("the proxy cannot start");
    }
    put_string(&body, host);
    put_u16(&body, port);
    if (message_send(gate->proxy.socket, PROXY_CONNECTION, &body, FDS(fd)) < 0)
        return -1;
    gate->open++;
    return 0;
}

void gate_connect(Gate *gate, const char *host, uint16_t port, int fd) {
    Refusal refusal;
    if (hand_over(gate, host, port, fd) == 0)
        return;
    refuse(&refusal, REASON_TOO_MANY, "%s", failure());
    AUTO_FREE char *message = refusal_describe(&refusal, host, port);
    gate->log(gate->context,
              &(NetworkEvent){.host = host, .port = port, .reason = refusal.reason, .message = message});
}

static int take_report(Gate *gate, Deadline deadline) {
    AUTO_MESSAGE Message report = {0};
    NetworkEvent event;
    if (message_receive(gate->proxy.socket, &report, deadline) < 0)
        return errno == EPIPE ? worker_explain_end(&gate->proxy) : -1;
    errno = EBADMSG;
    if (report.type == PROXY_CLOSED && gate->open > 0)
        return gate->open--, 0;
    if (report.type != PROXY_EVENT)
        return report.type == MESSAGE_FAILED ? get_failure(&report.body)
                                             : fail("the proxy sent what it should not");
    get_network_event(&report.body, &event);
    if (reader_end(&report.body, "event from the proxy") < 0)
        return -1;
    gate->log(gate->context, &event);
    return 0;
}

int gate_drain(Gate *gate) {
    for (unsigned i = 0; gate->proxy.name && i < REPORTS_AT_ONCE; i++)
        if (errno = 0, take_report(gate, deadline_in(0)) < 0)
            return errno == ETIMEDOUT && gate->proxy.child.pid ? 0 : -1;
    return 0;
}

void gate_interrupt(Gate *gate) {
    if (gate->proxy.name)
        shutdown(gate->proxy.socket, SHUT_WR);
}

void gate_close(Gate *gate, const char *why) {
    if (!gate->closed)
        gate->closed = string_copy(why);
    worker_stop(&gate->dialer);
    gate_interrupt(gate);
    if (gate->proxy.name && gate->proxy.child.pid)
        for (Deadline deadline = deadline_in(STOP_PATIENCE_MS);
             gate->open && take_report(gate, deadline) == 0;)
            continue;
    worker_stop(&gate->proxy);
    string_set(&gate->key, NULL);
}
