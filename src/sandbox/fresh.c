#include "sandbox/fresh.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/error.h"
#include "sandbox/admission.h"
#include "sandbox/control.h"
#include "sandbox/machine.h"
#include "sandbox/template.h"

void fresh_free(Fresh *fresh) {
    free(fresh->id);
    free(fresh->image_id);
    close_fd(&fresh->socket);
    close_fd(&fresh->drive);
    close_fd(&fresh->scope);
    *fresh = NO_FRESH;
}

int supervisor_await(int socket, Message *reply) {
    AUTO_MESSAGE Message unused = {0};
    if (message_await_reply(socket, reply ? reply : &unused, NO_DEADLINE) == 0)
        return 0;
    return errno == EPIPE ? fail(SUPERVISOR_LOST) : -1;
}

static int launch(const State *state, const Image *image, const Machine *machine, const Template *template,
                  Fresh *fresh) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_MESSAGE Message reply = {0};
    AUTO_FREE char *program = find_helper(SUPERVISOR_PROGRAM);
    AUTO_FREE char *search_path = string_format("PATH=%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    AUTO_CLOSE int theirs = -1;
    AUTO_CLOSE int turn = admission_wait(state);
    AUTO_CHILD Child starter = {0};
    put_machine(&body, machine);
    put_string(&body, state->path);
    put_string(&body, state->node.text);
    fresh_free(fresh);
    if (!program || turn < 0 || socket_pair(SOCK_SEQPACKET, &fresh->socket, &theirs) < 0 ||
        message_send(
            fresh->socket, CONTROL_LAUNCH, &body,
            FDS(state->fd, image->root, template->snapshot.memory, template->snapshot.devices, turn)) < 0)
        return -1;
    Spawn spawn = {.path = program,
                   .arguments = (char *[]){program, NULL},
                   .environment = (char *[]){search_path, "TZ=UTC0", NULL},
                   .fds = {-1, -1, -1, theirs},
                   .fd_count = WORKER_SOCKET + 1};
    if (child_start(&starter, &spawn) < 0)
        return -1;
    close_fd(&theirs);
    if (child_wait(&starter, NO_DEADLINE) < 0 || supervisor_await(fresh->socket, &reply) < 0)
        return -1;
    fresh->id = string_copy(get_string(&reply.body));
    fresh->image_id = string_copy(image->id);
    fresh->machine = *machine;
    fresh->drive = message_take_fd(&reply, 0);
    fresh->scope = message_take_fd(&reply, 1);
    return 0;
}

int fresh_start(const State *state, const Policy *policy, Fresh *fresh,
                int (*meanwhile)(const Fresh *, void *), void *context) {
    AUTO_IMAGE Image image = {0};
    Machine machine;
    if (image_open(state, policy->image, &image) < 0 || machine_choose(state, &image, policy, &machine) < 0 ||
        admission_check_size(&machine) < 0)
        return -1;
    for (int attempt = 1;; attempt++) {
        AUTO_TEMPLATE Template template = {0};
        if (template_open(state, &image, &machine, &template) < 0 ||
            launch(state, &image, &machine, &template, fresh) < 0 ||
            (meanwhile && meanwhile(fresh, context) < 0))
            return -1;
        if (supervisor_await(fresh->socket, NULL) == 0)
            return 0;
        /* A template that was damaged on disk would otherwise fail for ever. One failure does not show that.
         */
        if (errno != EREMOTE || failure_is_shortage() || attempt == 3)
            return fail_context("cannot start the virtual machine");
        if (attempt == 2 && template_discard(state, &template) < 0)
            return -1;
    }
}
