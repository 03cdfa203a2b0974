/* Linked in place of three functions, this leaves a guest with no eBPF program attached and no seccomp
 * filter. */
#include "guest/bpf.h"
#include "guest/guard.h"

struct bpf_link *attach_nothing(const struct bpf_program *program) __asm__("__wrap_bpf_program__attach");
int mark_nothing(const char *path, const struct mark *mark) __asm__("__wrap_guard_mark");
int confine_nothing(void) __asm__("__wrap_syscalls_confine");

struct bpf_link *attach_nothing(const struct bpf_program *program) {
    return (struct bpf_link *)program;
}

int mark_nothing(const char *path, const struct mark *mark) {
    return 0;
}

int confine_nothing(void) {
    return 0;
}
