/* The guard on Linux: it loads bpf/guard.bpf.c, and reads what that reports. */
#include "guest/sensor.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "guest/bpf.h"
#include "guest/dns.h"
#include "guest/workload.h"

EMBED_BPF(guard);

static volatile struct state *state;
static struct ring_buffer *telemetry, *traps;

static void put_paths(Buffer *texts, const char *next, const char *end) {
    while (next < end) {
        const char *first = next, *name;
        while (next < end && *next)
            next += strlen(next) + 1;
        for (const char *after = next; after > first; after = name) {
            for (name = after - 1; name > first && name[-1];)
                name--;
            put_u8(texts, '/');
            buffer_append(texts, name, strlen(name));
        }
        put_u8(texts, 0);
        next++;
    }
}

static void put_texts(Buffer *texts, const struct record *record) {
    AUTO_FREE char *text = allocate(record->length + sizeof(struct in_addr));
    memcpy(text, record->text, record->length);
    if (record->kind == GUARD_CONNECT || record->kind == GUARD_DATAGRAM) {
        struct in_addr address = *(struct in_addr *)text;
        const char *name = dns_name_of(ntohl(address.s_addr));
        name = name ? name : inet_ntoa(address);
        buffer_append(texts, name, strlen(name) + 1);
    } else if (record->kind == GUARD_EXEC) {
        buffer_append(texts, text, record->length + (size_t)record->cut);
    } else {
        put_paths(texts, text, text + record->length);
    }
}

/* An overlay copies a file up by way of its work folder, as root but in the writer's process. */
static bool is_overlays_own(const char *path) {
    return starts_with(path, "/changes-work/work/#") || starts_with(path, "/root-work/work/#");
}

static int on_record(void *context, void *bytes, size_t size) {
    const struct record *record = bytes;
    AUTO_BUFFER Buffer texts = {0};
    put_texts(&texts, record);
    /* A process may have written over the NUL of its own last argument. */
    if (texts.length)
        texts.data[texts.length - 1] = 0;
    if (record->kind == GUARD_WRITE && is_overlays_own(buffer_text(&texts)))
        return 0;
    GuardEvent event = {.kind = record->kind,
                        .rule = record->rules ? (GuardRule)__builtin_ctz(record->rules) : RULE_NONE,
                        .action = record->action,
                        .cut = record->cut,
                        .pid = record->pid,
                        .parent = record->parent,
                        .user = record->user,
                        .number = record->number,
                        .time_ms = realtime_ms() - ((uint64_t)monotonic_ms() - record->time / 1000000),
                        .name = record->name,
                        .call = record->kind == GUARD_RULE ? guard_call_name(record->call) : "",
                        .texts = reader_of(&texts)};
    AUTO_FREE char *name = record->call == CALL_BY_NUMBER
                               ? seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)record->number)
                               : NULL;
    event.call = name ? name : event.call;
    guard_take(&event);
    return 0;
}

static int name_utilities(int map) {
    AUTO_FREE char *names = string_copy(guard_utilities);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        char key[NAME_ROOM] = {0};
        memcpy(key, name, smaller(strlen(name), sizeof key - 1));
        if (bpf_map_update_elem(map, key, &(uint8_t){1}, BPF_ANY) < 0)
            return -1;
    }
    return 0;
}

/* It outranks every thread of the workload, so on its processor none of them runs between a trap and the
 * freeze. PID 1 itself would slow all I/O down at that rank. */
static int start_freezer(int ring) {
    pid_t pid = fork();
    if (pid == 0) {
        while (!state->tripped)
            poll(&(struct pollfd){.fd = ring, .events = POLLIN}, 1, -1);
        workload_freeze();
        /* Its exit would take the processor from PID 1, which has the trap to report. */
        for (;;)
            pause();
    }
    return pid < 0 || sched_setscheduler(pid, SCHED_FIFO, &(struct sched_param){1}) < 0
               ? fail_errno("cannot start the freezer")
               : 0;
}

static void on_trap(int fd, short events, void *context) {
    ring_buffer__consume(traps);
}

static void on_telemetry(int fd, short events, void *context) {
    guard_drain();
}

static int attach(struct bpf_object *object, struct event_base *loop) {
    struct bpf_program *program;
    state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED,
                 bpf_object__find_map_fd_by_name(object, ".bss"), 0);
    telemetry = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "telemetry"), on_record, NULL, NULL);
    traps = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "traps"), on_record, NULL, NULL);
    if (state == MAP_FAILED || !telemetry || !traps ||
        name_utilities(bpf_object__find_map_fd_by_name(object, "utilities")) < 0)
        return fail_errno("cannot set up the guard");
    state->workload = workload_cgroup_id();
    bpf_object__for_each_program (program, object)
        if (!bpf_program__attach(program))
            return fail_errno("cannot attach the guard's %s", bpf_program__name(program));
    if (event_add(event_new(loop, ring_buffer__epoll_fd(traps), EV_READ | EV_PERSIST, on_trap, NULL), NULL) <
            0 ||
        event_add(event_new(loop, ring_buffer__epoll_fd(telemetry), EV_READ | EV_PERSIST, on_telemetry, NULL),
                  NULL) < 0)
        return fail("cannot watch the guard");
    return start_freezer(bpf_object__find_map_fd_by_name(object, "traps"));
}

static volatile struct state *load(struct event_base *loop) {
    struct bpf_object *object = bpf_load_embedded(guard_start, guard_end, "the guard");
    return object && attach(object, loop) == 0 ? state : NULL;
}

/* The descriptor is never closed. */
static int add_mark(const char *path, const struct mark *mark) {
    state->mark = *mark;
    state->has_read_trees |= mark->tree_read != 0;
    state->marking = true;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool marked = !state->marking;
    state->marking = false;
    errno = fd >= 0 ? ENOSPC : errno;
    return fd >= 0 && marked ? 0 : fail_errno("cannot guard %s", path);
}

static void collect(void) {
    ring_buffer__consume(traps);
    ring_buffer__consume(telemetry);
}

const Sensor linux_sensor = {load, add_mark, NULL, collect};
