/* The conversation with the guest, through the channel worker, and the watch on both. */
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#include "base/error.h"
#include "sandbox/supervisor/supervisor.h"
#include "wire/mux.h"

#define HEARTBEAT_MS 2000
/* Counted in beats, not by the clock, so that a host that was suspended does not lose its sandboxes. */
#define SILENT_BEATS_LIMIT 30

static void send_now(Supervisor *supervisor, GuestRequest type, const Buffer *body, const Fds *fds) {
    if (supervisor->channel.name &&
        message_send(supervisor->channel.socket, CHANNEL_MESSAGE(type), body, fds) < 0)
        shutdown(supervisor->channel.socket, SHUT_RDWR);
}

static void put_time(Buffer *body) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    put_u64(body, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
}

static void send_time(Supervisor *supervisor) {
    AUTO_BUFFER Buffer body = {0};
    put_time(&body);
    send_now(supervisor, REQUEST_CLOCK, &body, NULL);
}

void guest_send(Supervisor *supervisor, GuestRequest type, const Buffer *body, const Fds *fds) {
    if (supervisor->paused && supervisor->vm.driver) {
        supervisor->paused = false;
        if (supervisor->vm.child.pid && supervisor->vm.driver->resume(&supervisor->vm) < 0)
            kill(supervisor->vm.child.pid, SIGKILL);
        start_timer(supervisor->heartbeat, HEARTBEAT_MS);
        send_time(supervisor);
    }
    supervisor->quiet_ping = 0;
    send_now(supervisor, type, body, fds);
}

uint64_t guest_ping(Supervisor *supervisor) {
    guest_send(supervisor, REQUEST_PING, NULL, NULL);
    return ++supervisor->pings;
}

int guest_ready(Client *client, Message *request) {
    Supervisor *supervisor = client->supervisor;
    AUTO_BUFFER Buffer binding = {0};
    int priority = (int)get_u32(&request->body);
    /* A rehearsal, so that under emulation the code is translated already. A fresh VM's answers are ignored.
     */
    put_string(&binding, "");
    put_u16(&binding, 0);
    put_u32(&binding, get_u32(&request->body));
    GuardOrder order = {0};
    memset(order.actions, ACTION_REFUSE, sizeof order.actions);
    put_guard_order(&binding, &order);
    guest_send(supervisor, REQUEST_BIND, &binding, NULL);
    guest_send(supervisor, REQUEST_STOP, NULL, NULL);
    client->ping = guest_ping(supervisor);
    /* Each of them leads a process group, which takes in all its threads. */
    if (setpriority(PRIO_PROCESS, 0, priority) < 0 ||
        setpriority(PRIO_PGRP, (id_t)supervisor->vm.child.pid, priority) < 0 ||
        setpriority(PRIO_PGRP, (id_t)supervisor->channel.child.pid, priority) < 0)
        return fail_errno("cannot give the VM its priority back");
    return 0;
}

int guest_pause(Supervisor *supervisor) {
    if (!supervisor->vm.child.pid)
        return fail("the virtual machine has ended");
    if (!supervisor->paused && supervisor->vm.driver->pause(&supervisor->vm) < 0)
        return -1;
    supervisor->paused = true;
    event_del(supervisor->heartbeat);
    return 0;
}

int guest_open_files(Supervisor *supervisor, FileRights rights) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_CLOSE int theirs = -1;
    int ours;
    if (socket_pair(SOCK_STREAM, &ours, &theirs) < 0)
        return -1;
    put_u32(&body, supervisor->next_stream++);
    put_u8(&body, (uint8_t)rights);
    guest_send(supervisor, REQUEST_FILES, &body, FDS(theirs));
    return ours;
}

static int take_pong(Supervisor *supervisor, bool idle) {
    if (++supervisor->pongs > supervisor->pings)
        return fail("it answered what was not asked");
    supervisor->silent_beats = 0;
    Client *client;
    LIST_FOREACH (client, &supervisor->clients, link)
        if ((client->awaiting == CONTROL_PING || client->awaiting == CONTROL_READY) &&
            client->ping <= supervisor->pongs && !supervisor->quarantine.report)
            client_answer(client, 0, &(Buffer){.data = (uint8_t[]){idle}, .length = 1}, NULL);
    /* While anybody waits on the guest, the heartbeat must go on, whatever the guest claims. A pooled VM
     * stays awake, since waking it would slow the hand-out. */
    bool awaited = supervisor->execution_count || supervisor->phase != PHASE_RUNNING ||
                   supervisor->quarantine.freeze_due;
    return idle && !awaited && supervisor->pongs == supervisor->quiet_ping ? guest_pause(supervisor) : 0;
}

static int take_report(Supervisor *supervisor, Message *report) {
    switch (report->type - CHANNEL_MESSAGE(0)) {
    case REPORT_BOUND:
        return lifecycle_bound(supervisor);
    case REPORT_STARTED:
        return execution_started(supervisor, &report->body);
    case REPORT_EXITED:
        return execution_exited(supervisor, &report->body);
    case REPORT_STOPPED:
        return lifecycle_stopped(supervisor, &report->body);
    case REPORT_CONNECT:
        return network_connect(supervisor, report);
    case REPORT_EVENTS:
        return telemetry_take(supervisor, &report->body);
    case REPORT_INSPECTED:
        return quarantine_inspected(supervisor);
    case REPORT_PONG:
        return take_pong(supervisor, get_u8(&report->body));
    default:
        return fail("it sent a message of unknown type");
    }
}

static void on_report(int fd, short events, void *context) {
    Supervisor *supervisor = context;
    AUTO_MESSAGE Message report = {0};
    if (message_receive(fd, &report, deadline_in(0)) < 0) {
        worker_explain_end(&supervisor->channel);
    } else if (report.type == MESSAGE_FAILED) {
        get_failure(&report.body);
        /* Whatever else ends the worker ends the guest too, which is then not the cause. */
        if (equal(failure(), MUX_CLOSED))
            vm_explain_end(&supervisor->vm);
    } else if (take_report(supervisor, &report) < 0) {
        fail_context("the guest cannot be used");
    } else {
        return;
    }
    lifecycle_fail(supervisor);
}

static void on_vm_ended(int fd, short events, void *context) {
    Supervisor *supervisor = context;
    AUTO_MESSAGE Message report = {0};
    vm_explain_end(&supervisor->vm);
    Failure fate = failure_copy();
    /* A guest that gives up says why before it ends, and that is the better explanation. */
    while (message_receive(supervisor->channel.socket, &report, deadline_in(200)) == 0 &&
           report.type != MESSAGE_FAILED) {
        /* A trap may have been the last thing that it did. */
        if (report.type == CHANNEL_MESSAGE(REPORT_EVENTS))
            telemetry_take(supervisor, &report.body);
        if (!supervisor->channel.name)
            return;
    }
    if (report.type == MESSAGE_FAILED)
        get_failure(&report.body);
    if (report.type != MESSAGE_FAILED || equal(failure(), MUX_CLOSED))
        fail_again(&fate);
    lifecycle_fail(supervisor);
}

static void on_heartbeat(int fd, short events, void *context) {
    Supervisor *supervisor = context;
    /* While it is being bound, only the end of that counts as an answer. */
    if (supervisor->pongs == supervisor->pings && supervisor->phase != PHASE_BINDING) {
        supervisor->quiet_ping = guest_ping(supervisor);
    } else if (++supervisor->silent_beats >= SILENT_BEATS_LIMIT) {
        fail("the guest has not answered for %d seconds", SILENT_BEATS_LIMIT * HEARTBEAT_MS / 1000);
        lifecycle_fail(supervisor);
    }
}

static int wake(Supervisor *supervisor) {
    AUTO_BUFFER Buffer body = {0};
    if (random_bytes(buffer_extend(&body, ENTROPY_SIZE), ENTROPY_SIZE) < 0)
        return -1;
    put_time(&body);
    guest_send(supervisor, REQUEST_WAKE, &body, NULL);
    explicit_bzero(body.data, body.length);
    return 0;
}

int guest_attach(Supervisor *supervisor) {
    if (worker_start(&supervisor->channel, CHANNEL_WORKER, CHANNEL_JOB, NULL, FDS(supervisor->vm.channel)) <
        0)
        return -1;
    close_fd(&supervisor->vm.channel);
    supervisor->reports =
        watch(supervisor, supervisor->channel.socket, EV_READ | EV_PERSIST, on_report, supervisor);
    supervisor->vm_ended = watch(supervisor, supervisor->vm.child.pidfd, EV_READ, on_vm_ended, supervisor);
    supervisor->heartbeat = watch(supervisor, -1, EV_PERSIST, on_heartbeat, supervisor);
    start_timer(supervisor->heartbeat, HEARTBEAT_MS);
    return wake(supervisor);
}

void guest_detach(Supervisor *supervisor) {
    network_cut(supervisor, "the sandbox has ended");
    unwatch(&supervisor->reports);
    unwatch(&supervisor->vm_ended);
    unwatch(&supervisor->heartbeat);
    vm_destroy(&supervisor->vm);
    worker_stop(&supervisor->channel);
}
