#include "vmm/jail.h"

#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

#define KVM_DEVICE "/dev/kvm"
#define KVM_IOCTL_TYPE 0xAE00
/* Mostly address space: the stacks of its threads, and room for translated code. */
#define VMM_OWN_MEMORY (3 * GIB)

/* Root may be the only one who can open the real device, so the VMM's user gets a /dev of its own. */
static int make_private_kvm(uid_t user) {
    struct stat device;
    if (stat(KVM_DEVICE, &device) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("dev", "/dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755,size=4k") < 0 ||
        mknod(KVM_DEVICE, S_IFCHR | 0600, device.st_rdev) < 0 || chown(KVM_DEVICE, user, user) < 0)
        return fail_errno("cannot give the VMM's user " KVM_DEVICE);
    return 0;
}

int jail_limit(const Jail *jail) {
    const Machine *machine = &jail->machine;
    uint64_t dump_size = machine->memory + 16 * MIB;
    if (forbid_core_dumps() < 0 || lower_limit(RLIMIT_DATA, machine->memory + VMM_OWN_MEMORY) < 0)
        return -1;
    return lower_limit(RLIMIT_FSIZE, machine->disk > dump_size ? machine->disk : dump_size);
}

int jail_prepare(void *context) {
    const Jail *jail = context;
    uid_t user = pick_unused_user();
    if (jail_limit(jail) < 0)
        return -1;
    /* A second fence where namespaces are to be had. Without them, the filter alone leaves it no socket. */
    unshare(CLONE_NEWNET | CLONE_NEWIPC);
    if (chdir(jail->folder ? jail->folder : "/") < 0)
        return fail_errno("cannot leave the working folder");
    if (jail->machine.kvm && geteuid() == 0 && make_private_kvm(user) < 0)
        return -1;
    return become_nobody(user);
}

static int confine_paths(const Jail *jail) {
    /* Where the program was installed: /usr for /usr/bin/qemu. */
    AUTO_FREE char *prefix = string_from(jail->program, (size_t)(path_name(jail->program) - jail->program));
    AUTO_FREE char *libraries = path_join(prefix, "../lib");
    AUTO_FREE char *firmware = path_join(prefix, "../share/qemu");
    const unsigned run = ACCESS_READ | ACCESS_EXECUTE;
    Grant grants[16] = {
        {jail->program, -1, run},
        {libraries, -1, ACCESS_READ},
        {"/lib", -1, run},
        {"/lib64", -1, run},
        {"/usr/lib", -1, run},
        {"/etc/ld.so.cache", -1, ACCESS_READ},
        {firmware, -1, ACCESS_READ},
        {"/usr/share/seabios", -1, ACCESS_READ},
        {jail->machine.kvm ? KVM_DEVICE : NULL, -1, ACCESS_READ | ACCESS_WRITE | ACCESS_DEVICE},
        {jail->folder, -1, ACCESS_READ | ACCESS_LISTEN}};
    size_t count = 0;
    while (grants[count].access)
        count++;
    for (size_t i = 0; i < jail->writable_count && count < COUNT_OF(grants); i++)
        grants[count++] = (Grant){jail->writable[i], -1, ACCESS_WRITE};
    return confine_files(grants, count);
}

/* Threads, but no process, and no change to a limit. Sockets and signals only as the driver adds them. */
int jail_seal_calls(void *context) {
    const Jail *jail = context;
    static const uint32_t process_options[] = {PR_SET_NAME, PR_SET_NO_NEW_PRIVS, PR_SET_TIMERSLACK,
                                               PR_CAPBSET_READ};
    scmp_filter_ctx filter = filter_new();
    if (!filter ||
        FILTER_ALLOW(filter, SYS_execve, SYS_arch_prctl, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq,
                     SYS_seccomp, SYS_ppoll, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait,
                     SYS_epoll_pwait, SYS_eventfd2, SYS_signalfd4, SYS_pipe2, SYS_dup, SYS_preadv,
                     SYS_pwritev, SYS_fdatasync, SYS_fstatfs, SYS_getsockname, SYS_getpeername,
                     SYS_getsockopt, SYS_sendto, SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_getres,
                     SYS_sched_yield, SYS_sched_getaffinity, SYS_rt_sigtimedwait, SYS_rt_sigpending,
                     SYS_sigaltstack, SYS_membarrier, SYS_sysinfo, SYS_uname, SYS_getuid, SYS_geteuid,
                     SYS_getgid, SYS_getegid, SYS_access, SYS_readlink, SYS_getdents64, SYS_getcwd,
                     SYS_statx) < 0 ||
        filter_allow_masked(filter, SYS_clone, 0, CLONE_THREAD, CLONE_THREAD) < 0 ||
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_prlimit64, 1, SCMP_A2(SCMP_CMP_EQ, 0)) < 0 ||
        filter_allow_if(filter, SYS_ioctl, 1, FIONBIO) < 0 ||
        (jail->machine.kvm && filter_allow_masked(filter, SYS_ioctl, 1, 0xff00, KVM_IOCTL_TYPE) < 0) ||
        jail->extend_filter(filter) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(process_options); i++)
        if (filter_allow_if(filter, SYS_prctl, 0, process_options[i]) < 0)
            return -1;
    return filter_load(filter);
}

int jail_seal(void *jail) {
    return confine_paths(jail) < 0 ? -1 : jail_seal_calls(jail);
}
