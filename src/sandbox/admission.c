#include "sandbox/admission.h"

#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/message.h"

#define TURNS 4
/* Room for the VMs that are starting, and for those that run to grow a little. */
#define MEMORY_NEEDED (512 * MIB)
#define MEMORY_PATIENCE_MS 10000

/* The number after `key` in the file, or `missing`. */
static uint64_t read_figure(const char *path, const char *key, uint64_t missing) {
    AUTO_BUFFER Buffer text = {0};
    char *end;
    const char *found = read_file(AT_FDCWD, path, &text, MIB) < 0 ? NULL : strstr(buffer_text(&text), key);
    uint64_t value = found ? strtoull(found + strlen(key), &end, 10) : 0;
    return found && end > found + strlen(key) ? value : missing;
}

/* The least that any cgroup from `folder` up has left, counting only memory that cannot be reclaimed. */
static uint64_t cgroup_room(const char *root, char *folder, const char *limit_file, const char *own_key,
                            const char *shared_key) {
    uint64_t room = UINT64_MAX;
    for (char *slash = folder + strlen(folder); slash; slash = strrchr(folder, '/')) {
        *slash = 0;
        AUTO_FREE char *limit_path = string_format("%s%s/%s", root, folder, limit_file);
        AUTO_FREE char *usage_path = string_format("%s%s/memory.stat", root, folder);
        uint64_t limit = read_figure(limit_path, "", UINT64_MAX);
        if (limit >= INT64_MAX / 2)
            continue;
        /* All of a gVisor guest's memory is of the second kind. */
        uint64_t used = read_figure(usage_path, own_key, 0) + read_figure(usage_path, shared_key, 0);
        room = smaller(room, limit - smaller(limit, used));
    }
    return room;
}

static uint64_t free_memory(void) {
    AUTO_BUFFER Buffer groups = {0};
    uint64_t room = read_figure("/proc/meminfo", "MemAvailable:", UINT64_MAX / KIB) * KIB;
    read_file(AT_FDCWD, "/proc/self/cgroup", &groups, MIB);
    for (char *rest = (char *)groups.data, *line; (line = strsep(&rest, "\n"));) {
        char *separate = strstr(line, ":memory:");
        if (starts_with(line, "0::"))
            room = smaller(
                room, cgroup_room("/sys/fs/cgroup", line + strlen("0::"), "memory.max", "anon ", "\nshmem "));
        else if (separate)
            room = smaller(room, cgroup_room("/sys/fs/cgroup/memory", separate + strlen(":memory:"),
                                             "memory.limit_in_bytes", "total_rss ", "total_shmem "));
    }
    return room;
}

static int take_turn(const State *state) {
    for (unsigned attempt = 0;; attempt++) {
        /* Once all were found taken, it queues for one. */
        AUTO_FREE char *name = string_format(AREA_TURNS "/%u", (attempt + (unsigned)getpid()) % TURNS);
        AUTO_CLOSE int turn = state_area(state, name);
        if (turn < 0 || (attempt == TURNS && lock_fd(turn, LOCK_EX) < 0))
            return -1;
        if (attempt == TURNS || flock(turn, LOCK_EX | LOCK_NB) == 0)
            return take_fd(&turn);
    }
}

int admission_check_size(const Machine *machine) {
    uint64_t total = read_figure("/proc/meminfo", "MemTotal:", UINT64_MAX / KIB) * KIB;
    if (machine->memory > total)
        return fail("a sandbox cannot have %s of memory, since this machine has %" PRIu64 "M",
                    format_size(machine->memory).text, total / MIB);
    return 0;
}

int admission_wait(const State *state) {
    for (Deadline deadline = NO_DEADLINE;; usleep(100000)) {
        AUTO_CLOSE int turn = take_turn(state);
        uint64_t room = turn < 0 ? 0 : free_memory();
        if (turn < 0 || room >= MEMORY_NEEDED)
            return take_fd(&turn);
        if (monotonic_ms() > deadline)
            return fail("there is too little memory for another sandbox: %" PRIu64
                        "M is free, and %s must be; remove some "
                        "with `cordon rm`",
                        room / MIB, format_size(MEMORY_NEEDED).text);
        if (deadline == NO_DEADLINE) {
            notify("waiting for memory to come free");
            deadline = deadline_in(MEMORY_PATIENCE_MS);
        }
    }
}
