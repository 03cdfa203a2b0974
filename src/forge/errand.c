#include "forge/gateway.h"

#include <errno.h>

#include "base/digest.h"
#include "base/error.h"

int errand_start(const Gateway *gateway, Errand *errand, uint32_t job, const Buffer *request,
                 const Fds *own) {
    const char *url = json_get_text(gateway->config, "repository");
    AUTO_CLOSE int config = json_to_file("configuration", gateway->config);
    AUTO_CLOSE int mirrors = state_area(gateway->state, AREA_MIRRORS);
    AUTO_CLOSE int mirror = mirrors < 0 ? -1 : make_folder(mirrors, digest_of(url, strlen(url)).digits, 0700);
    /* With a position of its own. */
    AUTO_CLOSE int order = open(fd_path(gateway->scan_order).text, O_RDONLY | O_CLOEXEC);
    if (order < 0)
        return fail_errno("cannot open the scan's order");
    if (config < 0 || mirror < 0 || claim_new(gateway->state, AREA_DRAFTS, &errand->scratch) < 0)
        return -1;
    AUTO_CLOSE int scratch = open_folder(errand->scratch.fd, ".");
    Fds *fds = FDS(config, order, mirror, scratch);
    for (size_t i = 0; i < own->count; i++)
        fds->items[fds->count++] = own->items[i];
    return scratch < 0 ? -1 : worker_start(&errand->worker, GATEWAY_WORKER, job, request, fds);
}

static int answer(const Gateway *gateway, Errand *errand, Message *request, Buffer *reply, int *fd) {
    const char *text = request->type == GATEWAY_CLEAR ? "" : get_string(&request->body);
    switch (request->type) {
    case GATEWAY_LOG:
        return gateway->log(gateway->context, text, get_json(&request->body));
    case GATEWAY_KEEP_TOKEN:
        json_object_set_new(gateway->config, "token", json_text(text));
        return json_object_set_new(gateway->config, "token_expires",
                                   json_integer((json_int_t)get_u64(&request->body)));
    case GATEWAY_CLEAR:
        return clear_push(gateway, errand, &request->body, reply, fd);
    default:
        return fail("the gateway sent what it should not");
    }
}

int errand_step(const Gateway *gateway, Errand *errand, Message *message, Deadline deadline) {
    AUTO_BUFFER Buffer reply = {0};
    AUTO_CLOSE int fd = -1;
    if (message_receive(errand->worker.socket, message, deadline) < 0)
        return errno == EPIPE ? worker_explain_end(&errand->worker) : -1;
    if (message->type == MESSAGE_OK)
        return 0;
    if (message->type == MESSAGE_FAILED)
        return get_failure(&message->body);
    if (message->type == MESSAGE_NOTICE)
        return notify("%s", get_string(&message->body)), 1;
    int result = answer(gateway, errand, message, &reply, &fd);
    return message_reply(errand->worker.socket, result, &reply, fd < 0 ? NULL : FDS(fd)) < 0 ? -1 : 1;
}

void errand_stop(Errand *errand) {
    worker_stop(&errand->worker);
    claim_release(&errand->scratch);
}
