#include "guest/workload.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/error.h"
#include "base/file.h"
#include "guest/account.h"
#include "guest/cgroups.h"
#include "guest/gvisor/gvisor.h"
#include "guest/tripwires.h"
#include "guest/trust.h"
#include "wire/protocol.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)
#define ROOT_CAPABILITIES                                                                                    \
    (CAPABILITY(CHOWN) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(FOWNER) | CAPABILITY(FSETID) |                \
     CAPABILITY(KILL) | CAPABILITY(SETGID) | CAPABILITY(SETUID) | CAPABILITY(SETPCAP) |                      \
     CAPABILITY(SETFCAP) | CAPABILITY(NET_BIND_SERVICE) | CAPABILITY(SYS_CHROOT) | CAPABILITY(AUDIT_WRITE))

typedef struct Group {
    int folder; /* -1 once it is retired */
    bool taken;
} Group;

static struct {
    char *sandbox;
    Strings image_environment;
    bool root;
    uint32_t process_limit;
    const Cgroups *cgroups;
    uint64_t capabilities; /* root's */
    int folder, scratch;
    Group *groups;
    unsigned group_count;
    uint64_t disk_full;
} workload;

static int add_group(void) {
    char name[16];
    snprintf(name, sizeof name, "%u", workload.group_count);
    int folder = make_folder(workload.folder, name, 0700);
    if (folder < 0)
        return -1;
    workload.groups = grow_array(workload.groups, workload.group_count, sizeof *workload.groups);
    workload.groups[workload.group_count++] = (Group){.folder = folder};
    return 0;
}

static int read_image_environment(void) {
    AUTO_BUFFER Buffer text = {0};
    if (read_file(AT_FDCWD, IMAGE_ENVIRONMENT, &text, IMAGE_ENVIRONMENT_LIMIT) < 0)
        return failure_cause() == ENOENT ? 0 : -1;
    for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));)
        if (strchr(line, '='))
            strings_add(&workload.image_environment, line);
    return 0;
}

int workload_prepare(void) {
    if (read_image_environment() < 0)
        return -1;
    account_read();
    workload.cgroups = on_gvisor ? &gvisor_cgroups : &linux_cgroups;
    /* gVisor cannot move a mount over the old root, so a second chroot() would lead out to it. */
    workload.capabilities = ROOT_CAPABILITIES & ~(on_gvisor ? CAPABILITY(SYS_CHROOT) : 0);
    if ((workload.folder = workload.cgroups->prepare()) < 0 ||
        (workload.scratch = open_folder(AT_FDCWD, SCRATCH_FOLDER)) < 0)
        return -1;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){65536, 524288}) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0)
        return fail_errno("cannot set resource limits");
    /* The bounding set limits only what a program gains when it is started, so PID 1 keeps its own. */
    for (unsigned number = 0; number < 64; number++)
        if (!(workload.capabilities >> number & 1) && prctl(PR_CAPBSET_DROP, number, 0, 0, 0) < 0 &&
            errno != EINVAL)
            return fail_errno("cannot drop a capability");
    /* A child that has dropped its rights but not yet run a program still holds PID 1's memory and folder. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot protect PID 1");
    return 0;
}

int workload_bind(const char *sandbox, bool root, uint32_t process_limit) {
    string_set(&workload.sandbox, sandbox);
    workload.root = root;
    if (process_limit == workload.process_limit)
        return 0;
    AUTO_FREE char *limit = string_format("%u", process_limit);
    workload.process_limit = process_limit;
    return workload.cgroups->limit_processes(limit);
}

bool workload_is_root(void) {
    return workload.root;
}

const char *workload_home(void) {
    return workload.root ? "/root" : account_home();
}

uint64_t workload_cgroup_id(void) {
    struct stat status;
    return fstat(workload.folder, &status) < 0 ? 0 : status.st_ino;
}

void workload_freeze(void) {
    /* The end of PID 1 is the end of the machine. */
    if (workload.cgroups->freeze() < 0)
        abort();
}

void workload_environment(Strings *environment) {
    const char *home = workload_home(), *user = workload.root ? "root" : account_name();
    strings_add_owned(environment, string_format("HOME=%s", home));
    strings_add_owned(environment, string_format("USER=%s", user));
    strings_add_owned(environment, string_format("LOGNAME=%s", user));
    strings_add_owned(environment, string_format("CORDON_SANDBOX=%s", workload.sandbox));
    STRINGS_ADD(environment, "LANG=C.UTF-8",
                "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    strings_add_all(environment, (const char *const *)workload.image_environment.items);
    trust_environment(environment);
    tripwires_environment(home, environment);
}

int workload_become(void) {
    if (workload.root)
        return drop_capabilities(workload.capabilities);
    /* Leaving user 0 clears every capability. */
    if (account_join_groups() < 0 || setresgid(WORKLOAD_USER, WORKLOAD_USER, WORKLOAD_USER) < 0 ||
        setresuid(WORKLOAD_USER, WORKLOAD_USER, WORKLOAD_USER) < 0)
        return fail_errno("cannot change user");
    return 0;
}

void workload_own(int fd) {
    if (!workload.root && fchown(fd, WORKLOAD_USER, (gid_t)-1) < 0)
        fail_errno("cannot hand a descriptor to the workload");
}

/* The plain call changes only this thread. */
void workload_act_as_user(bool acts) {
    if (on_gvisor && !workload.root && syscall(SYS_setresuid, -1, acts ? WORKLOAD_USER : 0, -1) < 0)
        abort();
}

static bool is_empty(const Group *group) {
    return workload.cgroups->is_empty(group->folder);
}

/* Groups are used again, which is quicker than making one. */
static int find_empty_group(unsigned *group) {
    for (*group = 0; *group < workload.group_count; ++*group) {
        if (workload.groups[*group].folder < 0 || workload.groups[*group].taken)
            continue;
        if (is_empty(&workload.groups[*group]))
            return 0;
    }
    return add_group();
}

int workload_new_group(void) {
    AUTO_FREE char *path = string_format(WORKLOAD_GROUP "/helper-%d", getpid());
    return make_folder(AT_FDCWD, path, 0700);
}

pid_t workload_fork_into(int group) {
    return workload.cgroups->fork_into(group);
}

pid_t workload_fork(unsigned *group) {
    if (find_empty_group(group) < 0)
        return -1;
    /* Not "taken = pid > 0" afterwards. QEMU 7.2's emulation gets such a store wrong if it faults, as the
     * first after a fork does. */
    workload.groups[*group].taken = true;
    pid_t pid = workload_fork_into(workload.groups[*group].folder);
    if (pid < 0)
        workload_release_group(*group);
    return pid;
}

pid_t workload_fork_service(void) {
    static unsigned group;
    static pid_t first;
    if (first > 0 && workload.groups[group].folder >= 0)
        return workload_fork_into(workload.groups[group].folder);
    return first = workload_fork(&group);
}

void workload_release_group(unsigned group) {
    workload.groups[group].taken = false;
}

void workload_kill_group(unsigned group) {
    if (workload.groups[group].folder < 0)
        return;
    workload.cgroups->kill(workload.groups[group].folder);
    /* Some kernels kill whatever is later cloned into a group that was killed once, so it is retired. */
    close_fd(&workload.groups[group].folder);
    AUTO_FREE char *name = string_format("%u", group);
    unlinkat(workload.folder, name, AT_REMOVEDIR);
}

unsigned workload_process_count(void) {
    return workload.cgroups->count();
}

bool workload_has_strays(void) {
    if (!workload_process_count())
        return false;
    for (const Group *group = workload.groups; group < workload.groups + workload.group_count; group++)
        if (group->folder >= 0 && !group->taken && !is_empty(group))
            return true;
    return false;
}

int workload_stop(void) {
    int killed = workload.cgroups->kill_all();
    for (unsigned group = 0; killed > 0 && group < workload.group_count; group++)
        close_fd(&workload.groups[group].folder);
    return killed < 0 ? -1 : 0;
}

void workload_watch_disk(void) {
    struct statfs disk;
    if (fstatfs(workload.scratch, &disk) == 0 &&
        (disk.f_bavail * (uint64_t)disk.f_bsize < MIB || (disk.f_files && !disk.f_ffree)))
        workload.disk_full++;
}

LimitCounts workload_limit_counts(void) {
    workload_watch_disk();
    LimitCounts counts = workload.cgroups->limit_counts();
    counts.disk = workload.disk_full;
    return counts;
}

uint8_t workload_limits_between(const LimitCounts *before, const LimitCounts *after) {
    return (uint8_t)((after->memory != before->memory ? LIMIT_MEMORY : 0) |
                     (after->processes != before->processes ? LIMIT_PROCESSES : 0) |
                     (after->disk != before->disk ? LIMIT_DISK : 0));
}
