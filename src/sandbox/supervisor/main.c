#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "base/error.h"
#include "sandbox/supervisor/supervisor.h"
#include "sandbox/template.h"

struct event *watch(Supervisor *supervisor, int fd, short events, event_callback_fn callback, void *context) {
    struct event *event = event_new(supervisor->loop, fd, events, callback, context);
    if (!event || (fd >= 0 && event_add(event, NULL) < 0))
        abort();
    return event;
}

void unwatch(struct event **event) {
    if (*event)
        event_free(TAKE(*event));
}

void start_timer(struct event *timer, uint64_t milliseconds) {
    event_add(timer,
              &(struct timeval){(time_t)(milliseconds / 1000), (suseconds_t)(milliseconds % 1000 * 1000)});
}

/* Returns only in a process that is detached from the caller. Where it can, that is PID 1 of a namespace of
 * its own, so that the kernel ends all its descendants with it; the result says whether. */
static bool detach(void) {
    int status = 0;
    pid_t attempt = fork();
    if (attempt == 0) {
        pid_t first = enter_namespaces(CLONE_NEWPID) < 0 ? -1 : fork();
        if (first == 0)
            return true;
        _exit(first < 0);
    }
    if (attempt > 0 && waitpid(attempt, &status, 0) == attempt && status == 0)
        _exit(0);
    if (fork() != 0)
        _exit(0);
    return false;
}

static long outer_pid(void) {
    char digits[24] = "";
    return readlink("/proc/self", digits, sizeof digits - 1) > 0 ? strtol(digits, NULL, 10) : getpid();
}

static int launch(Supervisor *supervisor, Message *request) {
    AUTO_DRIVES VmDrives drives = NO_DRIVES;
    AUTO_BUFFER Buffer reply = {0};
    AUTO_WORKER Worker authority_maker = {0};
    get_machine(&request->body, &supervisor->machine);
    supervisor->state =
        (State){.path = string_copy(get_string(&request->body)), .fd = message_take_fd(request, 0)};
    snprintf(supervisor->state.node.text, sizeof(NodeName), "%s", get_string(&request->body));
    if (request->type != CONTROL_LAUNCH || reader_end(&request->body, "request") < 0)
        return fail("cordon and its supervisor are from different builds; build or install Cordon again");
    if (forbid_core_dumps() < 0 || claim_new(&supervisor->state, AREA_SANDBOXES, &supervisor->folder) < 0 ||
        drives_make(&supervisor->state, &supervisor->machine, message_fd(request, 1), supervisor->folder.fd,
                    &drives, &supervisor->workspace) < 0 ||
        (supervisor->events =
             open_beneath(supervisor->folder.fd, EVENTS_FILE, O_RDWR | O_CREAT | O_APPEND, 0600)) < 0 ||
        (supervisor->scope = make_memory_file("scope")) < 0)
        return -1;
    /* The client fills the workspace's drive while the VM is restored. */
    put_string(&reply, supervisor->folder.name);
    if (message_reply(WORKER_SOCKET, 0, &reply, FDS(supervisor->workspace, supervisor->scope)) < 0 ||
        gate_begin_authority(&authority_maker) < 0)
        return -1;
    outbox_reserve(&supervisor->state);
    waits_cancel_on_hangup(WORKER_SOCKET);
    int result = vmm_driver(supervisor->machine.backend)
                     ->restore(&supervisor->vm, &supervisor->machine, &drives,
                               &(VmSnapshot){message_fd(request, 2), message_fd(request, 3)});
    waits_cancel_on_hangup(-1);
    if (result < 0)
        vm_explain_end(&supervisor->vm);
    return result < 0 || guest_attach(supervisor) < 0 || network_prepare(supervisor, &authority_maker) < 0
               ? -1
               : clients_listen(supervisor);
}

static void on_terminate(int number, short events, void *supervisor) {
    lifecycle_finish(supervisor, OUTCOME_INTERRUPTED);
}

/* libevent gives up by itself if it gets no descriptors. */
static void on_fatal(int status) {
    message_reply(WORKER_SOCKET, fail_errno("cannot set up the event loop"), NULL, NULL);
    _exit(EXIT_CORDON_FAILED);
}

static int start(Supervisor *supervisor, Message *request) {
    event_set_fatal_callback(on_fatal);
    if (descriptors_set_up() < 0)
        return -1;
    supervisor->loop = event_base_new();
    event_set_fatal_callback(NULL);
    return chdir("/") == 0 && supervisor->loop ? launch(supervisor, request) : fail_errno("cannot start");
}

int main(void) {
    static Supervisor supervisor = {
        .phase = PHASE_FRESH, .ledger = -1, .bound_bundle = -1, .bundle = -1, .next_stream = 1};
    Message request = {0};
    if (worker_first_request(&request) < 0)
        return EXIT_CORDON_FAILED;
    supervisor.own_namespace = detach();
    supervisor.pid = outer_pid();
    signal(SIGPIPE, SIG_IGN);
    int result = start(&supervisor, &request);
    message_free(&request);
    if (result < 0) {
        KEEP_FAILURE;
        reserve_draw();
        vm_destroy(&supervisor.vm);
        claim_release(&supervisor.folder);
    }
    if (message_reply(WORKER_SOCKET, result, NULL, NULL) < 0 || result < 0) {
        claim_release(&supervisor.folder);
        return EXIT_CORDON_FAILED;
    }
    supervisor.owner = clients_add(&supervisor, WORKER_SOCKET);
    watch(&supervisor, SIGTERM, EV_SIGNAL | EV_PERSIST, on_terminate, &supervisor);
    event_base_dispatch(supervisor.loop);
    return EXIT_CORDON_FAILED;
}
