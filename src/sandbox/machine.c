#include "sandbox/machine.h"

#include <errno.h>
#include <sys/file.h>

#include "base/error.h"
#include "sandbox/template.h"

#define PROBE_FILE "kvm-probe.json"
/* A real KVM needs about a second. */
#define PROBE_PATIENCE_MS 8000

static json_t *read_probe(const State *state, const char *identity) {
    AUTO_JSON json_t *probe = json_read_versioned(state->fd, PROBE_FILE, 1);
    return equal(json_get_text(probe, "host"), identity) ? TAKE(probe) : NULL;
}

int machine_check_kvm(const State *state, const Image *image, bool afresh) {
    const Machine small = {
        .backend = BACKEND_QEMU, .kvm = true, .cpus = 1, .memory = 256 * MIB, .disk = 64 * MIB};
    char identity[HOST_IDENTITY_LENGTH + 1];
    AUTO_CLOSE int device = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (device < 0)
        return fail_errno("/dev/kvm cannot be opened");
    if (!image)
        return 0;
    if (host_identity(&small, identity) < 0)
        return -1;
    AUTO_JSON json_t *probe = afresh ? NULL : read_probe(state, identity);
    /* Probes that ran side by side would slow each other past the deadline. */
    AUTO_CLOSE int lock = probe ? -1 : state_area(state, AREA_TEMPLATES);
    if (!probe && (lock < 0 || lock_fd(lock, LOCK_EX) < 0))
        return -1;
    if (!probe && (afresh || !(probe = read_probe(state, identity)))) {
        bool works = template_probe(state, image, &small, PROBE_PATIENCE_MS) == 0;
        probe = json_pack("{si ss sb so}", "version", 1, "host", identity, "works", works, "reason",
                          json_text(works ? NULL : failure()));
        if (json_save(state->fd, PROBE_FILE, probe, 0600) < 0)
            return -1;
    }
    return json_is_true(json_object_get(probe, "works")) ? 0 : fail("%s", json_get_text(probe, "reason"));
}

int machine_choose(const State *state, const Image *image, const Policy *policy, Machine *machine) {
    AUTO_BUFFER Buffer identity = {0};
    *machine = (Machine){.backend = BACKEND_QEMU,
                         .kvm = policy->kvm != KVM_NEVER,
                         .cpus = (uint32_t)policy->cpus,
                         .memory = policy->memory / (2 * MIB) * (2 * MIB),
                         .disk = policy->disk / MIB * MIB};
    if (policy->isolation != ISOLATION_AUTO && policy->isolation != ISOLATION_QEMU)
        return fail("this build of Cordon has no %s driver: use --isolation qemu",
                    policy_find("isolation")->choices[policy->isolation]);
    if (vmm_driver(machine->backend)->identify(&identity) < 0)
        return -1;
    if (policy->kvm == KVM_REQUIRE && machine_check_kvm(state, NULL, false) < 0)
        return fail_context("the policy requires KVM");
    if (policy->kvm == KVM_AUTO && machine_check_kvm(state, image, false) < 0) {
        notify(
            "KVM does not work here, so the VM runs in slower software emulation; `cordon doctor` says why");
        machine->kvm = false;
    }
    return 0;
}
