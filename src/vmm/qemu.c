#include "vmm/qemu.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "base/error.h"
#include "base/file.h"
#include "vmm/jail.h"
#include "vmm/qmp.h"

/* QEMU's descriptors. */
enum {
    FD_MEMORY,
    FD_CONSOLE,
    FD_ERRORS,
    FD_CONTROL,
    FD_CHANNEL,
    FD_ROOT,
    FD_WORKSPACE,
    FD_SCRATCH,
    FD_DEVICES_OR_KERNEL,
    FD_INITRAMFS,
    FD_COUNT
};

/* With x-ignore-shared, a snapshot leaves the guest's memory in the file that backs it. */
#define PREPARE_MIGRATION                                                                                    \
    "{\"execute\":\"qmp_capabilities\"}"                                                                     \
    "{\"execute\":\"migrate-set-capabilities\",\"arguments\":{\"capabilities\":["                            \
    "{\"capability\":\"x-ignore-shared\",\"state\":true},{\"capability\":\"events\",\"state\":true}]}}"

#define PATIENCE_MS 60000
#define DUMP_PATIENCE_MS 900000

#define ADD_FORMAT(list, ...) strings_add_owned(list, string_format(__VA_ARGS__))

static int identify(Buffer *identity) {
    AUTO_FREE char *program = find_program(QEMU_PROGRAM);
    return program ? identify_file(program, identity) : -1;
}

/* QEMU insists on opening the memory file for writing, even to map it privately, and one VM that could write
 * to a template would own every later one. Its only open() with exactly these flags is that one. So the
 * filter answers it with "error" 0, which QEMU takes for descriptor 0: the file as it was opened here. */
static int extend_filter(scmp_filter_ctx filter) {
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(FD_MEMORY), SYS_openat, 1, SCMP_A2(SCMP_CMP_EQ, O_RDWR)) <
            0 ||
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_openat, 1,
                         SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, O_RDONLY)) < 0)
        return fail("cannot set up seccomp");
    return filter_allow_if(filter, SYS_openat, 2, O_RDWR | O_CLOEXEC); /* /dev/kvm */
}

static void add_drive(Strings *arguments, int fd, bool read_only) {
    strings_add(arguments, "-add-fd");
    ADD_FORMAT(arguments, "fd=%d,set=%d", fd, fd);
    strings_add(arguments, "-blockdev");
    ADD_FORMAT(arguments,
               "driver=file,node-name=drive%d,filename=/dev/fdset/%d,read-only=%s,locking=off,drop-cache=off,"
               "cache.no-flush=on",
               fd, fd, read_only ? "on" : "off");
    strings_add(arguments, "-device");
    /* By default, a full disk on the host would pause the VM for ever. */
    ADD_FORMAT(arguments, "virtio-blk-device,drive=drive%d,werror=report,rerror=report", fd);
}

static void add_machine(Strings *arguments, const Machine *machine, bool shared) {
    STRINGS_ADD(arguments, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
                "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
                "-machine",
                "microvm,memory-backend=ram,acpi=on,ioapic2=off,pcie=off,usb=off,rtc=off,dump-guest-core=off,"
                "mem-merge=off",
                "-global", "virtio-mmio.force-legacy=false");
    if (machine->kvm)
        STRINGS_ADD(arguments, "-accel", "kvm", "-cpu", "host,-vmx,-svm");
    else /* Emulated string instructions and five levels of page tables are slower than doing without. */
        STRINGS_ADD(arguments, "-accel", "tcg,tb-size=256", "-cpu",
                    "max,-erms,-fsrm,-la57,-svm,-smap,-pku,-pks,-mpx");
    strings_add(arguments, "-smp");
    ADD_FORMAT(arguments, "%u", machine->cpus);
    strings_add(arguments, "-m");
    ADD_FORMAT(arguments, "%" PRIu64 "M", machine->memory / MIB);
    strings_add(arguments, "-object");
    ADD_FORMAT(arguments, "memory-backend-file,id=ram,size=%" PRIu64 "M,mem-path=/proc/self/fd/%d,share=%s",
               machine->memory / MIB, FD_MEMORY, shared ? "on" : "off");
    strings_add(arguments, "-chardev");
    ADD_FORMAT(arguments, "socket,id=control,fd=%d", FD_CONTROL);
    strings_add(arguments, "-chardev");
    ADD_FORMAT(arguments, "socket,id=channel,fd=%d", FD_CHANNEL);
    strings_add(arguments, "-chardev");
    ADD_FORMAT(arguments, "socket,id=console,fd=%d", FD_CONSOLE);
    STRINGS_ADD(arguments, "-serial", "chardev:console", "-mon", "chardev=control,mode=control", "-device",
                "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=channel,nr=1");
    add_drive(arguments, FD_ROOT, true);
    add_drive(arguments, FD_WORKSPACE, true);
    add_drive(arguments, FD_SCRATCH, false);
}

static int start(Vm *vm, const Machine *machine, const VmDrives *drives, int memory, const VmBoot *boot,
                 int devices, const Strings *extra) {
    AUTO_STRINGS Strings arguments = {0};
    AUTO_FREE char *program = find_program(QEMU_PROGRAM);
    AUTO_CLOSE int control = -1;
    AUTO_CLOSE int channel = -1;
    *vm = VM_WITH(&qemu_driver);
    AUTO_CLOSE int log = vm_open_log(vm);
    if (!program || socket_pair(SOCK_STREAM, &vm->control, &control) < 0 ||
        socket_pair(SOCK_STREAM, &vm->channel, &channel) < 0 || log < 0)
        return -1;
    strings_add(&arguments, program);
    add_machine(&arguments, machine, boot != NULL);
    strings_add_all(&arguments, (const char *const *)extra->items);
    Jail jail = {.program = program, .machine = *machine, .extend_filter = extend_filter};
    Spawn spawn = {.path = program,
                   .arguments = arguments.items,
                   .fds = {memory, log, log, control, channel, drives->root, drives->workspace,
                           drives->scratch, boot ? boot->kernel : devices, boot ? boot->initramfs : -1},
                   .fd_count = FD_COUNT,
                   .prepare = jail_prepare,
                   .seal = jail_seal,
                   .context = &jail};
    return child_start(&vm->child, &spawn);
}

static uint64_t measure_tsc_khz(void) {
    struct timespec from, to;
    clock_gettime(CLOCK_MONOTONIC_RAW, &from);
    uint64_t ticks = __rdtsc();
    usleep(200000);
    clock_gettime(CLOCK_MONOTONIC_RAW, &to);
    ticks = __rdtsc() - ticks;
    return ticks * 1000000 / (uint64_t)((to.tv_sec - from.tv_sec) * 1000000000 + to.tv_nsec - from.tv_nsec);
}

static int boot_machine(Vm *vm, const Machine *machine, const VmDrives *drives, const VmBoot *boot,
                        const VmSnapshot *snapshot) {
    AUTO_STRINGS Strings extra = {0};
    AUTO_BUFFER Buffer line = {0};
    buffer_printf(&line, "%s", boot->arguments);
    /* An emulated kernel's own calibration can fail and hang it. An emulated processor does not speculate.
     * And code is translated anew for each address that it is loaded at, so random addresses make every
     * program start several times slower. */
    if (!machine->kvm)
        buffer_printf(
            &line,
            " tsc_early_khz=%" PRIu64
            " tsc=reliable mitigations=off norandmaps randomize_kstack_offset=off hardened_usercopy=off",
            measure_tsc_khz());
    if (ftruncate(snapshot->memory, (off_t)machine->memory) < 0)
        return fail_errno("cannot make the guest's memory file");
    STRINGS_ADD(&extra, "-kernel", fd_path(FD_DEVICES_OR_KERNEL).text, "-initrd", fd_path(FD_INITRAMFS).text,
                "-append", buffer_text(&line));
    return start(vm, machine, drives, snapshot->memory, boot, -1, &extra);
}

static int save(Vm *vm, const VmSnapshot *snapshot) {
    if (qmp_send(vm,
                 PREPARE_MIGRATION "{\"execute\":\"getfd\",\"arguments\":{\"fdname\":\"devices\"}}"
                                   "{\"execute\":\"migrate\",\"arguments\":{\"uri\":\"fd:devices\"}}\n",
                 snapshot->devices) < 0)
        return -1;
    return qmp_await_event(vm, "MIGRATION", "completed", deadline_in(PATIENCE_MS));
}

static int restore(Vm *vm, const Machine *machine, const VmDrives *drives, const VmSnapshot *snapshot) {
    AUTO_STRINGS Strings extra = {0};
    AUTO_FREE char *commands = string_format(
        PREPARE_MIGRATION "{\"execute\":\"migrate-incoming\",\"arguments\":{\"uri\":\"fd:%d\"}}\n",
        FD_DEVICES_OR_KERNEL);
    STRINGS_ADD(&extra, "-incoming", "defer");
    if (start(vm, machine, drives, snapshot->memory, NULL, snapshot->devices, &extra) < 0)
        return -1;
    return qmp_send(vm, commands, -1) < 0 ? -1
                                          : qmp_await_event(vm, "RESUME", NULL, deadline_in(PATIENCE_MS));
}

static int pause_machine(Vm *vm) {
    if (qmp_send(vm, "{\"execute\":\"stop\"}\n", -1) < 0)
        return -1;
    return qmp_await_event(vm, "STOP", NULL, deadline_in(PATIENCE_MS));
}

/* The answer is not waited for: it is read with the next. What is sent to the guest meanwhile waits in the
 * channel. */
static int resume(Vm *vm) {
    return qmp_send(vm, "{\"execute\":\"cont\"}\n", -1);
}

static int dump(Vm *vm, const Machine *machine, int output) {
    if (qmp_send(
            vm,
            "{\"execute\":\"getfd\",\"arguments\":{\"fdname\":\"dump\"}}"
            "{\"execute\":\"dump-guest-memory\",\"arguments\":{\"paging\":false,\"protocol\":\"fd:dump\"}}\n",
            output) < 0)
        return -1;
    return qmp_await_event(vm, "DUMP_COMPLETED", NULL, deadline_in(DUMP_PATIENCE_MS));
}

const VmmDriver qemu_driver = {
    .name = "qemu",
    .identify = identify,
    .boot = boot_machine,
    .save = save,
    .restore = restore,
    .pause = pause_machine,
    .resume = resume,
    .dump = dump,
};
