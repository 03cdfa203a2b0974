#include "base/process.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

int process_reset(const int *fds, size_t count, int *keep) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);

    /* Everything first moves out of the range of the final numbers. */
    int moved[SPAWN_MAX_FDS + 1], total = count < 3 ? 3 : (int)count;
    for (int i = 0; i < total + (keep != NULL); i++) {
        int source = i == total ? *keep : (size_t)i < count ? fds[i] : -1;
        if (source < 0)
            source = open("/dev/null", O_RDWR | O_CLOEXEC);
        moved[i] = source < 0 ? -1 : fcntl(source, F_DUPFD_CLOEXEC, total + 1);
        if (moved[i] < 0)
            return fail_errno("cannot pass a descriptor");
    }
    if (keep && (*keep = dup3(moved[total], total, O_CLOEXEC)) < 0)
        return fail_errno("cannot pass a descriptor");
    for (int i = 0; i < total; i++)
        if (dup2(moved[i], i) < 0)
            return fail_errno("cannot pass a descriptor");
    if (close_range((unsigned)total + (keep != NULL), INT_MAX, 0) < 0)
        return fail_errno("cannot close inherited descriptors");
    return 0;
}

/* Returns only in the child. */
static int fork_under_keeper(int report) {
    int status = 0;
    pid_t pid = fork();
    if (pid <= 0)
        return pid < 0 ? fail_because(errno, "%s", strerror(errno)) : 0;
    close(report);
    waitpid(pid, &status, 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int become_program(const Spawn *spawn, int *report) {
    static char *const no_environment[] = {NULL};
    setsid();
    if (process_reset(spawn->fds, spawn->fd_count, report) < 0)
        return -1;
    if (spawn->prepare && spawn->prepare(spawn->context) < 0)
        return -1;
    /* The parent holds the other end of `report`, which shows whether it ended before the signal was armed.
     */
    struct pollfd parent = {.fd = *report};
    if (prctl(PR_SET_PDEATHSIG, spawn->death_signal ? spawn->death_signal : SIGKILL) < 0 ||
        poll(&parent, 1, 0))
        return fail("its parent ended");
    if (spawn->kept && fork_under_keeper(*report) < 0)
        return -1;
    if (spawn->seal && spawn->seal(spawn->context) < 0)
        return -1;
    execve(spawn->path, spawn->arguments, spawn->environment ? spawn->environment : no_environment);
    return fail_because(errno, "%s", strerror(errno));
}

static pid_t fork_into_namespace(void) {
    AUTO_CLOSE int own = open("/proc/thread-self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (own < 0 || unshare(CLONE_NEWPID) < 0)
        return -1;
    pid_t pid = fork();
    /* Later children must not be born in there. */
    if (pid != 0 && setns(own, CLONE_NEWPID) < 0)
        abort();
    return pid;
}

int child_start(Child *child, const Spawn *spawn) {
    AUTO_CLOSE int report_read = -1;
    AUTO_CLOSE int report_write = -1;
    if (make_pipe(&report_read, &report_write) < 0)
        return -1;
    pid_t pid = spawn->kept ? fork_into_namespace() : fork();
    if (pid < 0)
        return fail_errno("cannot start %s", spawn->path);
    if (pid == 0) {
        become_program(spawn, &report_write);
        Failure reason = failure_copy();
        write_all(report_write, &reason, sizeof reason);
        _exit(EXIT_CORDON_FAILED);
    }
    close_fd(&report_write);
    *child = (Child){.pid = pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0)};
    /* A write of this size to a pipe comes whole. */
    Failure reason;
    ssize_t length = child->pidfd < 0 ? fail_because(errno, "%s", strerror(errno))
                                      : read_some(report_read, &reason, sizeof reason, NO_DEADLINE);
    if (length == 0)
        return 0;
    if (length == sizeof reason)
        fail_again(&reason);
    child_kill(child);
    return fail_context("cannot start %s", spawn->path);
}

static void reap(Child *child) {
    while (waitpid(child->pid, &child->status, 0) < 0 && errno == EINTR)
        continue;
    child->pid = 0;
    close_fd(&child->pidfd);
}

int child_wait(Child *child, Deadline deadline) {
    if (child->pid > 0 && wait_for(child->pidfd, POLLIN, deadline) < 0)
        return -1;
    if (child->pid > 0)
        reap(child);
    return 0;
}

void child_kill(Child *child) {
    int saved = errno;
    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        reap(child);
    }
    errno = saved;
}

bool child_succeeded(const Child *child) {
    return child->pid == 0 && WIFEXITED(child->status) && WEXITSTATUS(child->status) == 0;
}

ShortText child_fate(const Child *child) {
    ShortText fate;
    const char *name = WIFSIGNALED(child->status) ? sigabbrev_np(WTERMSIG(child->status)) : NULL;
    if (WIFSIGNALED(child->status))
        snprintf(fate.text, sizeof fate.text, "was killed by SIG%s", name ? name : "RT");
    else
        snprintf(fate.text, sizeof fate.text, "exited with status %d", WEXITSTATUS(child->status));
    return fate;
}

static int run(char *const *arguments, int stdin_fd, Buffer *output, bool *said_no) {
    AUTO_FREE char *path = find_program(arguments[0]);
    AUTO_CLOSE int out = make_memory_file("stdout");
    AUTO_CLOSE int errors = make_memory_file("stderr");
    AUTO_CHILD Child child = {0};
    Spawn spawn = {.path = path,
                   .arguments = arguments,
                   .environment = environ,
                   .fds = {stdin_fd, out, errors},
                   .fd_count = 3};
    if (!path || out < 0 || errors < 0 || child_start(&child, &spawn) < 0)
        return -1;
    if (child_wait(&child, deadline_in(60000)) < 0)
        return fail_context("%s", path);
    if (said_no && (*said_no = WIFEXITED(child.status) && WEXITSTATUS(child.status) == 1))
        return 0;
    if (!child_succeeded(&child)) {
        char said[400] = "";
        off_t start = lseek(errors, 0, SEEK_END) - (off_t)sizeof said + 1;
        ssize_t length = pread(errors, said, sizeof said - 1, start < 0 ? 0 : start);
        if (length > 0 && said[length - 1] == '\n')
            said[length - 1] = 0;
        return fail_because(shortage_in_words(said), "%s %s: %s", path, child_fate(&child).text, said);
    }
    lseek(out, 0, SEEK_SET);
    return output ? read_to_end(out, output, MIB) : 0;
}

int run_program(char *const *arguments, int stdin_fd, Buffer *output) {
    return run(arguments, stdin_fd, output, NULL);
}

int ask_program(char *const *arguments) {
    bool said_no = false;
    return run(arguments, -1, NULL, &said_no) < 0 ? -1 : !said_no;
}

char *find_program(const char *name) {
    const char *path = getenv("PATH");
    AUTO_FREE char *folders =
        string_format("%s:/usr/sbin:/sbin", path ? path : "/usr/local/bin:/usr/bin:/bin");
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *candidate = path_join(folder, name);
        /* A relative entry would name a program in the workspace. */
        if (*folder == '/' && access(candidate, X_OK) == 0)
            return TAKE(candidate);
    }
    errno = ENOENT;
    fail("%s is not installed; `cordon doctor` says how to get it", name);
    return NULL;
}

char *find_helper(const char *name) {
    /* Beside this program if it is a helper itself; else as in the build folder; else as installed. */
    static const char *const places[] = {".", "libexec", "../libexec/cordon"};
    char folder[PATH_MAX] = "";
    if (readlink("/proc/self/exe", folder, sizeof folder - 1) > 0) {
        folder[path_name(folder) - folder] = 0;
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            AUTO_FREE char *candidate = string_format("%s%s/%s", folder, places[i], name);
            char *found = realpath(candidate, NULL);
            if (found)
                return found;
        }
    }
    fail("Cordon's helper %s is missing from %slibexec; build or install Cordon again", name, folder);
    return NULL;
}
