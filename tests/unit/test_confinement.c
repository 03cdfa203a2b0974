/* Each attempt is made twice in a child: free, where it must succeed, and confined, where it must not. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/worker.h"
#include "tests/unit/unit.h"
#include "vmm/firecracker_jail.h"

static char folder[] = "/tmp/cordon-unit-XXXXXX";
static char *private_file, *granted_folder;
static pid_t parent;

static bool read_a_file(void) {
    return open(private_file, O_RDONLY) >= 0;
}

static bool write_a_file(void) {
    return open(private_file, O_WRONLY) >= 0;
}

static bool change_a_mode(void) {
    return chmod(private_file, 0666) == 0;
}

static bool make_a_network_socket(void) {
    return socket(AF_INET, SOCK_DGRAM, 0) >= 0;
}

static bool make_a_local_socket(void) {
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) >= 0;
}

static bool connect_to_a_socket(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);
    return connect(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), (struct sockaddr *)&address,
                   sizeof address) == 0 ||
           errno == ENOENT;
}

static bool start_a_process(void) {
    long pid = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        syscall(SYS_exit_group, 0);
    return pid > 0;
}

static bool signal_the_parent(void) {
    return kill(parent, 0) == 0 || syscall(SYS_tkill, parent, 0) == 0;
}

static bool outlive_the_parent(void) {
    return prctl(PR_SET_PDEATHSIG, 0) == 0;
}

static bool change_a_limit(void) {
    return setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0;
}

static int stay_free(void) {
    return 0;
}

static int allow_opening(scmp_filter_ctx filter) {
    return FILTER_ALLOW(filter, SYS_openat);
}

static int as_vmm(void) {
    Jail jail = {.program = "/usr/bin/true", .extend_filter = allow_opening};
    return jail_seal(&jail);
}

static int as_firecracker(void) {
    Jail jail = {.program = "/usr/bin/true", .extend_filter = firecracker_extend_filter};
    return jail_seal(&jail);
}

static int as_channel_worker(void) {
    return worker_confine(NULL, 0);
}

static int as_writing_worker(void) {
    return worker_confine(&(Grant){granted_folder, -1, ACCESS_READ | ACCESS_WRITE}, 1);
}

static bool succeeds(int (*confine)(void), bool (*attempt)(void)) {
    int status;
    parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        syscall(SYS_exit_group, confine() < 0 ? 2 : attempt());
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}

static bool write_where_granted(void) {
    return open(path_join(granted_folder, "new"), O_WRONLY | O_CREAT, 0600) >= 0;
}

TEST(confined_processes_reach_nothing) {
    bool (*const attempts[])(void) = {
        read_a_file,     write_a_file,      change_a_mode,      make_a_network_socket, make_a_local_socket,
        start_a_process, signal_the_parent, outlive_the_parent, change_a_limit,        connect_to_a_socket};
    assert_non_null(mkdtemp(folder));
    private_file = path_join(folder, "private");
    granted_folder = path_join(folder, "granted");
    assert_int_equal(write_file(AT_FDCWD, private_file, "made up") | mkdir(granted_folder, 0700), 0);
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        assert_true(succeeds(stay_free, attempts[i]));
        assert_false(succeeds(as_vmm, attempts[i]));
        assert_false(succeeds(as_firecracker, attempts[i]));
        assert_false(succeeds(as_channel_worker, attempts[i]));
        assert_false(succeeds(as_writing_worker, attempts[i]));
    }
    assert_true(succeeds(as_writing_worker, write_where_granted));
    AUTO_CLOSE int above = open_folder(AT_FDCWD, "/tmp");
    assert_int_equal(remove_tree(above, path_name(folder)), 0);
}

RUN_TESTS(cmocka_unit_test(confined_processes_reach_nothing))
