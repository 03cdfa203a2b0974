#include "vmm/firecracker_jail.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "vmm/firecracker.h"
#include "vmm/jail.h"

/* How the official build interrupts a virtual processor. */
#define MUSL_SIGRTMIN 35
#define CGROUP_PARENT "cordon"
/* Besides the guest's own: for Firecracker, and for cached blocks of the drives. */
#define CGROUP_SPARE_MEMORY (512 * MIB)
/* A group that is empty and older than this is not one that a jailer is about to enter. */
#define CGROUP_GRACE_SECONDS 120

static const char *const writable[] = {FIRECRACKER_SCRATCH, FIRECRACKER_SAVED_MEMORY,
                                       FIRECRACKER_SAVED_DEVICES};

/* With links resolved, as the jailer sees it. */
static char *real_program(const char *name) {
    AUTO_FREE char *found = find_program(name);
    return found ? realpath(found, NULL) : NULL;
}

int firecracker_jail_make(Vm *vm, int folder) {
    AUTO_FREE char *program = real_program(FIRECRACKER_PROGRAM);
    AUTO_FREE char *folder_path = realpath(fd_path(folder).text, NULL);
    if (!program || !folder_path)
        return fail_errno("cannot find " FIRECRACKER_PROGRAM);
    /* Where the jailer expects it: BASE/PROGRAM/ID/root. */
    AUTO_FREE char *path = string_format("%s/%s/root", path_name(program), path_name(folder_path));
    if ((vm->jail = make_folder(folder, path, 0700)) < 0 ||
        write_file(vm->jail, FIRECRACKER_SAVED_MEMORY, "") < 0)
        return -1;
    return write_file(vm->jail, FIRECRACKER_SAVED_DEVICES, "");
}

int firecracker_jail_link(const Vm *vm, int file, const char *name) {
    if (linkat(AT_FDCWD, fd_path(file).text, vm->jail, name, AT_SYMLINK_FOLLOW) < 0)
        return fail_errno("cannot link the VM's %s into its folder", name);
    return 0;
}

/* Before Linux 6.2, Landlock does not see a truncation by an open() that asks for no right to write. */
static int allow_opening(scmp_filter_ctx filter, int call, unsigned flags) {
    if (filter_allow_masked(filter, call, flags, O_ACCMODE | O_TRUNC, O_RDONLY) < 0 ||
        filter_allow_masked(filter, call, flags, O_ACCMODE, O_WRONLY) < 0)
        return -1;
    return filter_allow_masked(filter, call, flags, O_ACCMODE, O_RDWR);
}

int firecracker_extend_filter(scmp_filter_ctx filter) {
    if (allow_opening(filter, SYS_open, 1) < 0 || allow_opening(filter, SYS_openat, 2) < 0 ||
        FILTER_ALLOW(filter, SYS_stat, SYS_lstat, SYS_bind, SYS_listen, SYS_accept4, SYS_timerfd_create,
                     SYS_timerfd_settime, SYS_ftruncate, SYS_fsync, SYS_msync, SYS_mincore,
                     SYS_memfd_create) < 0 ||
        filter_allow_if(filter, SYS_fcntl, 1, F_ADD_SEALS) < 0 ||
        filter_allow_if(filter, SYS_tkill, 1, MUSL_SIGRTMIN) < 0)
        return -1;
    /* Only streams, since a datagram needs no connect() to reach a socket of the host's. */
    if (seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_socket, 2, SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
                         SCMP_A1(SCMP_CMP_EQ, SOCK_STREAM | SOCK_CLOEXEC)) < 0)
        return fail("cannot set up seccomp");
    return 0;
}

/* What the jailer needs on top. Once it has given up root, the kernel refuses most of these anyway. */
static int extend_filter_for_jailer(scmp_filter_ctx filter) {
    if (firecracker_extend_filter(filter) < 0 ||
        FILTER_ALLOW(filter, SYS_close_range, SYS_mkdir, SYS_rmdir, SYS_chdir, SYS_chmod, SYS_chown,
                     SYS_fchown, SYS_mknod, SYS_mknodat, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_setuid,
                     SYS_setgid, SYS_setgroups, SYS_copy_file_range, SYS_sendfile, SYS_setrlimit,
                     SYS_prlimit64) < 0)
        return -1;
    return filter_allow_if(filter, SYS_unshare, 0, CLONE_NEWNS);
}

int firecracker_jail_close(const Vm *vm, const char *kept) {
    /* The jailer gives these to the VMM's user, who could then fill the disk with files of its own. */
    static const char *const folders[] = {"", "dev", "dev/net", "run"};
    AUTO_STRINGS Strings names = {0};
    for (size_t i = 0; vm->cgroup && i < COUNT_OF(folders); i++) {
        AUTO_CLOSE int folder = open_beneath(vm->jail, folders[i], O_RDONLY | O_DIRECTORY, 0);
        if (folder < 0 || fchown(folder, 0, 0) < 0 || fchmod(folder, 0755) < 0)
            return fail_errno("cannot take the VMM's folders from it");
    }
    if (list_folder(vm->jail, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (!equal(name, kept) && !equal(name, FIRECRACKER_SAVED_MEMORY) &&
            !equal(name, FIRECRACKER_SAVED_DEVICES) && unlinkat(vm->jail, name, 0) < 0 && errno != EISDIR)
            return fail_errno("cannot unlink the VM's %s", name);
    }
    return 0;
}

static int prepare_jailer(void *jail) {
    if (unshare(CLONE_NEWNET | CLONE_NEWIPC) < 0)
        return fail_errno("the jailer needs root's full rights, and here namespaces are refused");
    return jail_limit(jail);
}

static bool has_unified_cgroups(void) {
    return access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;
}

static const char *const *cgroup_roots(void) {
    static const char *const unified[] = {"/sys/fs/cgroup", NULL};
    static const char *const separate[] = {"/sys/fs/cgroup/memory", "/sys/fs/cgroup/pids", NULL};
    return has_unified_cgroups() ? unified : separate;
}

/* The jailer leaves its cgroups behind. This removes the VM's own, and those of supervisors that were killed.
 */
void firecracker_jail_clean_up(Vm *vm) {
    for (const char *const *root = cgroup_roots(); vm->cgroup && *root; root++) {
        AUTO_STRINGS Strings names = {0};
        AUTO_FREE char *path = path_join(*root, CGROUP_PARENT);
        AUTO_CLOSE int parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (parent < 0 || list_folder(parent, &names) < 0)
            continue;
        for (size_t i = 0; i < names.count; i++) {
            struct stat status;
            if (equal(names.items[i], vm->cgroup) ||
                (fstatat(parent, names.items[i], &status, 0) == 0 && S_ISDIR(status.st_mode) &&
                 status.st_mtime < time(NULL) - CGROUP_GRACE_SECONDS))
                unlinkat(parent, names.items[i], AT_REMOVEDIR);
        }
    }
}

static int start_under_jailer(Vm *vm, Jail *jail, Spawn *spawn, int folder) {
    AUTO_STRINGS Strings arguments = {0};
    AUTO_FREE char *jailer = real_program(JAILER_PROGRAM);
    AUTO_FREE char *base = realpath(fd_path(folder).text, NULL);
    uid_t user = pick_unused_user();
    AUTO_FREE char *user_text = string_format("%u", user);
    AUTO_FREE char *threads = string_format("pids.max=%u", jail->machine.cpus + 16);
    AUTO_FREE char *memory =
        string_format("memory.%s=%" PRIu64, has_unified_cgroups() ? "max" : "limit_in_bytes",
                      jail->machine.memory + CGROUP_SPARE_MEMORY);
    if (!jailer || !base)
        return fail_errno("cannot find the " JAILER_PROGRAM);
    for (size_t i = 0; i < COUNT_OF(writable); i++)
        if (fchownat(vm->jail, writable[i], user, user, 0) < 0)
            return fail_errno("cannot hand %s to the VMM's user", writable[i]);
    vm->cgroup = string_copy(path_name(base));
    STRINGS_ADD(&arguments, jailer, "--id", vm->cgroup, "--exec-file", jail->program, "--uid", user_text,
                "--gid", user_text, "--chroot-base-dir", base, "--cgroup-version",
                has_unified_cgroups() ? "2" : "1", "--parent-cgroup", CGROUP_PARENT, "--cgroup", threads,
                "--cgroup", memory, "--");
    strings_add_all(&arguments, (const char *const *)spawn->arguments + 1);
    jail->extend_filter = extend_filter_for_jailer;
    spawn->path = jailer;
    spawn->arguments = arguments.items;
    spawn->prepare = prepare_jailer;
    spawn->seal = jail_seal_calls;
    /* The jailer's change of user disarms the parent-death signal. */
    spawn->kept = getpid() != 1;
    return child_start(&vm->child, spawn);
}

int firecracker_jail_start(Vm *vm, const Machine *machine, int folder) {
    AUTO_FREE char *program = real_program(FIRECRACKER_PROGRAM);
    AUTO_FREE char *own_folder = realpath(fd_path(vm->jail).text, NULL);
    AUTO_CLOSE int log = vm_open_log(vm);
    if (!program || !own_folder || log < 0)
        return fail_errno("cannot start " FIRECRACKER_PROGRAM);
    Jail jail = {.program = program,
                 .machine = *machine,
                 .extend_filter = firecracker_extend_filter,
                 .folder = own_folder,
                 .writable = writable,
                 .writable_count = COUNT_OF(writable)};
    Spawn spawn = {.path = program,
                   .arguments =
                       (char *[]){program, "--api-sock", FIRECRACKER_API_SOCKET, "--level", "Error", NULL},
                   .fds = {-1, log, log},
                   .fd_count = 3,
                   .prepare = jail_prepare,
                   .seal = jail_seal,
                   .context = &jail};
    return geteuid() == 0 ? start_under_jailer(vm, &jail, &spawn, folder) : child_start(&vm->child, &spawn);
}
