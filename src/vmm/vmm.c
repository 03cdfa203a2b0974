#include "vmm/vmm.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "vmm/firecracker.h"
#include "vmm/gvisor.h"
#include "vmm/qemu.h"

void put_machine(Buffer *buffer, const Machine *machine) {
    put_u8(buffer, (uint8_t)machine->backend);
    put_u8(buffer, machine->kvm);
    put_u32(buffer, machine->cpus);
    put_u64(buffer, machine->memory);
    put_u64(buffer, machine->disk);
}

void get_machine(Reader *reader, Machine *machine) {
    machine->backend = get_u8(reader);
    machine->kvm = get_u8(reader);
    machine->cpus = get_u32(reader);
    machine->memory = get_u64(reader);
    machine->disk = get_u64(reader);
    if (machine->backend > BACKEND_GVISOR)
        reader->failed = true;
}

const VmmDriver *vmm_driver(Backend backend) {
    static const VmmDriver *const drivers[] = {&qemu_driver, &firecracker_driver, &gvisor_driver};
    return drivers[backend];
}

const char *machine_accelerator(const Machine *machine) {
    return machine->kvm ? "kvm" : machine->backend == BACKEND_GVISOR ? "none" : "emulation";
}

void vm_destroy(Vm *vm) {
    if (!vm->driver)
        return;
    child_kill(&vm->child);
    KEEP_FAILURE;
    if (vm->driver->clean_up)
        vm->driver->clean_up(vm);
    string_set(&vm->cgroup, NULL);
    close_fd(&vm->jail);
    close_fd(&vm->kernel);
    close_fd(&vm->channel);
    close_fd(&vm->control);
    close_fd(&vm->log);
    buffer_free(&vm->replies);
    vm->driver = NULL;
}

bool vm_explain_end(Vm *vm) {
    Failure before = failure_copy();
    if (!vm->driver || !vm->child.pid || child_wait(&vm->child, deadline_in(500)) < 0) {
        fail_again(&before);
        return false;
    }
    static char said[64 * KIB];
    ssize_t length = read(vm->log, said, sizeof said - 1);
    said[length < 0 ? 0 : length] = 0;
    const char *line = strstr(said, "cordon-guest: ");
    line = line ? line : strstr(said, "Kernel panic");
    bool is_guests = line;
    line = line ? line : strstr(said, "rror");
    while (line && line > said && line[-1] != '\n')
        line--;
    line = line ? line : said;
    AUTO_FREE char *words = string_from(line, smaller(strcspn(line, "\r\n"), 300));
    fail_because(is_guests ? 0 : shortage_in_words(words), "the virtual machine ended: %s %s%s%s",
                 vm->driver->name, child_fate(&vm->child).text, *words ? ": " : "", words);
    return true;
}

int vm_open_log(Vm *vm) {
    int theirs;
    return socket_pair(SOCK_STREAM | SOCK_NONBLOCK, &vm->log, &theirs) < 0 ? -1 : theirs;
}

int identify_file(const char *path, Buffer *identity) {
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno("cannot look at %s", path);
    buffer_printf(identity, "%lu %ld %ld.%ld %ld\n", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                  status.st_mtim.tv_nsec, status.st_ctim.tv_sec);
    return 0;
}
