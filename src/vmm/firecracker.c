#include "vmm/firecracker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/socket.h"
#include "vmm/core.h"
#include "vmm/firecracker_api.h"
#include "vmm/firecracker_jail.h"
#include "wire/protocol.h"

#define VSOCK_SOCKET "vsock"
/* Above this is the hole for devices. */
#define LOW_MEMORY (3 * GIB)
#define PATIENCE_MS 60000
/* Writing out all of a guest's memory. */
#define SAVE_PATIENCE_MS 900000

static int identify(Buffer *identity) {
    AUTO_FREE char *program = find_program(FIRECRACKER_PROGRAM);
    AUTO_FREE char *jailer = program && geteuid() == 0 ? find_program(JAILER_PROGRAM) : NULL;
    return !program || (geteuid() == 0 && !jailer) ? -1 : identify_file(program, identity);
}

static int put(const Vm *vm, const char *path, json_t *body) {
    return firecracker_request(vm->control, "PUT", path, body, deadline_in(PATIENCE_MS));
}

/* Waits a moment before another try. Fails if the VMM has ended or the time is up. */
static int hold_on(const Vm *vm, int milliseconds, Deadline deadline) {
    if (monotonic_ms() > deadline || wait_for(vm->child.pidfd, POLLIN, deadline_in(milliseconds)) == 0 ||
        errno != ETIMEDOUT)
        return -1;
    return 0;
}

/* The folder is the VMM's, so a link in it could lead anywhere. */
static int connect_in_jail(const Vm *vm, const char *name) {
    AUTO_CLOSE int file = open_beneath(vm->jail, name, O_PATH, 0);
    return file < 0 ? -1 : socket_connect(file, "", SOCK_STREAM);
}

static int start(Vm *vm, const Machine *machine, const VmDrives *drives) {
    if (firecracker_jail_link(vm, drives->root, "root") < 0 ||
        firecracker_jail_link(vm, drives->workspace, "workspace") < 0 ||
        firecracker_jail_link(vm, drives->scratch, FIRECRACKER_SCRATCH) < 0)
        return -1;
    if (fchmodat(vm->jail, "workspace", 0444, 0) < 0)
        return fail_errno("cannot protect the workspace's drive");
    if (firecracker_jail_start(vm, machine, drives->folder) < 0)
        return -1;
    for (Deadline deadline = deadline_in(PATIENCE_MS);
         (vm->control = connect_in_jail(vm, FIRECRACKER_API_SOCKET)) < 0;)
        if (hold_on(vm, 1, deadline) < 0)
            return fail("Firecracker did not open its API socket");
    return 0;
}

/* Firecracker answers "OK PORT" once the guest has accepted, and hangs up if nothing listens yet. */
static int try_channel(const Vm *vm, Deadline deadline) {
    AUTO_FREE char *request = string_format("CONNECT %d\n", VSOCK_PORT);
    AUTO_CLOSE int channel = connect_in_jail(vm, VSOCK_SOCKET);
    char line[32] = "";
    if (channel < 0 || write_all(channel, request, strlen(request)) < 0)
        return -1;
    for (size_t i = 0; i < sizeof line - 1 && !strchr(line, '\n'); i++)
        if (read_exactly(channel, &line[i], 1, deadline) < 0)
            return -1;
    return starts_with(line, "OK ") && ends_with(line, "\n") ? take_fd(&channel) : -1;
}

static int finish_start(Vm *vm, Deadline deadline) {
    if (firecracker_jail_close(vm, VSOCK_SOCKET) < 0)
        return -1;
    while ((vm->channel = try_channel(vm, deadline)) < 0)
        if (hold_on(vm, 5, deadline) < 0)
            return fail("the guest did not come up in time");
    return 0;
}

static int copy_in(const Vm *vm, int from, const char *name) {
    AUTO_CLOSE int to = open_beneath(vm->jail, name, O_WRONLY | O_CREAT | O_EXCL, 0444);
    return to < 0 || fchmod(to, 0444) < 0 ? fail_errno("cannot write %s", name) : copy_sparse(from, to);
}

static int add_drive(const Vm *vm, const char *name, bool read_only) {
    AUTO_FREE char *path = path_join("/drives", name);
    return put(vm, path,
               json_pack("{ss ss sb sb}", "drive_id", name, "path_on_host", name, "is_root_device", false,
                         "is_read_only", read_only));
}

static int boot_machine(Vm *vm, const Machine *machine, const VmDrives *drives, const VmBoot *boot,
                        const VmSnapshot *snapshot) {
    *vm = VM_WITH(&firecracker_driver);
    /* The default arguments forbid modules. The keyboard controller is there only to reset the machine. */
    AUTO_FREE char *arguments =
        string_format("%s i8042.noaux i8042.nomux i8042.dumbkbd " BOOT_WITH_VSOCK "=1", boot->arguments);
    if (firecracker_jail_make(vm, drives->folder) < 0 || copy_in(vm, boot->kernel, "kernel") < 0 ||
        copy_in(vm, boot->initramfs, "initramfs") < 0 || start(vm, machine, drives) < 0 ||
        put(vm, "/machine-config",
            json_pack("{si sI}", "vcpu_count", (int)machine->cpus, "mem_size_mib",
                      (json_int_t)(machine->memory / MIB))) < 0 ||
        put(vm, "/boot-source",
            json_pack("{ss ss ss}", "kernel_image_path", "kernel", "initrd_path", "initramfs", "boot_args",
                      arguments)) < 0 ||
        add_drive(vm, "root", true) < 0 || add_drive(vm, "workspace", true) < 0 ||
        add_drive(vm, FIRECRACKER_SCRATCH, false) < 0 ||
        put(vm, "/vsock", json_pack("{si ss}", "guest_cid", 3, "uds_path", VSOCK_SOCKET)) < 0 ||
        put(vm, "/actions", json_pack("{ss}", "action_type", "InstanceStart")) < 0)
        return -1;
    return finish_start(vm, boot->deadline);
}

/* By signal, not by the API: in 1.16.1, a resume that follows no snapshot stops vsock for good. */
static int pause_machine(Vm *vm) {
    siginfo_t change;
    if (kill(vm->child.pid, SIGSTOP) < 0 ||
        waitid(P_PID, (id_t)vm->child.pid, &change, WSTOPPED | WEXITED | WNOWAIT) < 0)
        return fail_errno("cannot pause Firecracker");
    return change.si_code == CLD_STOPPED ? 0 : fail("Firecracker has ended");
}

static int resume(Vm *vm) {
    return kill(vm->child.pid, SIGCONT) < 0 ? fail_errno("cannot resume Firecracker") : 0;
}

/* A copy, so that the VMM never holds a template for writing, and untouched memory takes no room. */
static int move_out(const Vm *vm, const char *name, int output) {
    struct stat status;
    AUTO_CLOSE int saved = open_beneath(vm->jail, name, O_RDWR | O_NONBLOCK | O_NOCTTY, 0);
    if (saved < 0 || fstat(saved, &status) < 0 || !S_ISREG(status.st_mode))
        return fail("Firecracker left no file %s", name);
    int result = output < 0 ? 0 : copy_sparse(saved, output);
    return ftruncate(saved, 0) < 0 ? fail_errno("cannot empty %s", name) : result;
}

static int save(Vm *vm, const VmSnapshot *snapshot) {
    if (firecracker_request(vm->control, "PATCH", "/vm", json_pack("{ss}", "state", "Paused"),
                            deadline_in(PATIENCE_MS)) < 0)
        return -1;
    int result =
        firecracker_request(vm->control, "PUT", "/snapshot/create",
                            json_pack("{ss ss ss}", "snapshot_type", "Full", "snapshot_path",
                                      FIRECRACKER_SAVED_DEVICES, "mem_file_path", FIRECRACKER_SAVED_MEMORY),
                            deadline_in(SAVE_PATIENCE_MS));
    if (move_out(vm, FIRECRACKER_SAVED_MEMORY, result < 0 ? -1 : snapshot->memory) < 0 || result < 0)
        return -1;
    return move_out(vm, FIRECRACKER_SAVED_DEVICES, snapshot->devices);
}

/* Not as a snapshot, which would end the channel. */
static int dump(Vm *vm, const Machine *machine, int output) {
    return core_write(&vm->child, vm->memory, machine->memory, LOW_MEMORY, output);
}

static int restore(Vm *vm, const Machine *machine, const VmDrives *drives, const VmSnapshot *snapshot) {
    struct stat memory;
    *vm = VM_WITH(&firecracker_driver);
    vm->memory = fstat(snapshot->memory, &memory) == 0 ? memory.st_ino : 0;
    if (firecracker_jail_make(vm, drives->folder) < 0 ||
        firecracker_jail_link(vm, snapshot->memory, "memory") < 0 ||
        firecracker_jail_link(vm, snapshot->devices, "devices") < 0 || start(vm, machine, drives) < 0 ||
        put(vm, "/snapshot/load",
            json_pack("{ss s{ss ss} sb}", "snapshot_path", "devices", "mem_backend", "backend_type", "File",
                      "backend_path", "memory", "resume_vm", true)) < 0)
        return -1;
    return finish_start(vm, deadline_in(PATIENCE_MS));
}

const VmmDriver firecracker_driver = {.name = "firecracker",
                                      .identify = identify,
                                      .boot = boot_machine,
                                      .save = save,
                                      .restore = restore,
                                      .pause = pause_machine,
                                      .resume = resume,
                                      .dump = dump,
                                      .clean_up = firecracker_jail_clean_up};
