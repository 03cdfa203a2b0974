#include "guest/commands.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "guest/workload.h"

typedef struct Running {
    LIST_ENTRY(Running) link;
    uint32_t id;
    pid_t pid;
    unsigned group;
    int terminal; /* the master, or -1 */
    int problem;  /* a pipe that gets a StartProblem and an errno if the command never starts */
    struct event *started;
    Mux *mux;
    bool signalled;
    LimitCounts limits;
} Running;

/* The two ends of each standard stream. */
typedef struct Plumbing {
    int ours[STREAMS_PER_COMMAND], theirs[STREAMS_PER_COMMAND];
} Plumbing;

static LIST_HEAD(, Running) running;

static int open_terminal(const Command *command, Running *entry, Plumbing *ends) {
    struct winsize size = {.ws_row = command->rows, .ws_col = command->columns};
    entry->terminal = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (entry->terminal < 0 || ioctl(entry->terminal, TIOCSPTLCK, &(int){0}) < 0 ||
        ioctl(entry->terminal, TIOCSWINSZ, &size) < 0)
        return -1;
    for (int i = 0; i < STREAMS_PER_COMMAND; i++)
        if ((ends->theirs[i] = ioctl(entry->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
            (i != STREAM_STDERR && (ends->ours[i] = fcntl(entry->terminal, F_DUPFD_CLOEXEC, 0)) < 0))
            return -1;
    return 0;
}

static int open_streams(const Command *command, Running *entry, Plumbing *ends) {
    if (command->terminal && open_terminal(command, entry, ends) < 0)
        return -1;
    for (int i = 0; i < STREAMS_PER_COMMAND; i++) {
        if (command->detached) {
            if ((ends->theirs[i] = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
                return -1;
            continue;
        }
        if (!command->terminal && (i == STREAM_STDIN ? make_pipe(&ends->theirs[i], &ends->ours[i])
                                                     : make_pipe(&ends->ours[i], &ends->theirs[i])) < 0)
            return -1;
        workload_own(ends->theirs[i]);
    }
    return 0;
}

StartProblem command_become(const Command *command) {
    Strings environment = {0};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    if (workload_become() < 0)
        return START_NO_RESOURCES;
    if (chdir(WORKSPACE_PATH) < 0 || (command->folder && *command->folder && chdir(command->folder) < 0))
        return START_NO_FOLDER;
    clearenv();
    workload_environment(&environment);
    strings_add_all(&environment, (const char *const *)command->environment.items);
    for (size_t i = 0; i < environment.count; i++)
        putenv(environment.items[i]);
    execvp(command->arguments.items[0], command->arguments.items);
    return START_NO_PROGRAM;
}

__attribute__((noreturn)) static void run_child(const Command *command, const Plumbing *ends, int report) {
    bool ready = setsid() >= 0;
    for (int i = 0; i < STREAMS_PER_COMMAND; i++)
        ready = ready && dup2(ends->theirs[i], i) == i;
    ready = ready && (!command->terminal || ioctl(0, TIOCSCTTY, 0) == 0);
    uint8_t problem[2] = {ready ? (uint8_t)command_become(command) : START_NO_RESOURCES};
    problem[1] = (uint8_t)errno;
    write_all(report, problem, sizeof problem);
    _exit(126);
}

static void report_end(Running *entry, Exit *ending) {
    AUTO_BUFFER Buffer body = {0};
    LimitCounts now = workload_limit_counts();
    ending->command = entry->id;
    ending->limits = workload_limits_between(&entry->limits, &now);
    /* A process that was left running may hold the streams open; it does not hold up the caller. */
    for (uint32_t i = 0; i < STREAMS_PER_COMMAND; i++)
        mux_finish(entry->mux, entry->id + i);
    put_exit(&body, ending);
    mux_send(entry->mux, REPORT_EXITED, &body);
    LIST_REMOVE(entry, link);
    if (entry->started)
        event_free(entry->started);
    close_fd(&entry->terminal);
    close_fd(&entry->problem);
    free(entry);
}

static void on_started(int fd, short events, void *context) {
    const Running *entry = context;
    AUTO_BUFFER Buffer body = {0};
    int waiting = 0;
    put_u32(&body, entry->id);
    if (ioctl(fd, FIONREAD, &waiting) == 0 && waiting == 0)
        mux_send(entry->mux, REPORT_STARTED, &body);
}

int commands_start(struct event_base *loop, Mux *mux, uint32_t id, const Command *command) {
    Plumbing ends = {{-1, -1, -1}, {-1, -1, -1}};
    AUTO_CLOSE int report = -1;
    Running *entry = allocate(sizeof *entry);
    *entry = (Running){
        .id = id, .mux = mux, .pid = -1, .terminal = -1, .problem = -1, .limits = workload_limit_counts()};
    LIST_INSERT_HEAD(&running, entry, link);
    if (open_streams(command, entry, &ends) == 0 && make_pipe(&entry->problem, &report) == 0)
        entry->pid = workload_fork(&entry->group);
    if (entry->pid == 0)
        run_child(command, &ends, report);
    Exit refusal = {.status = 126, .problem = START_NO_RESOURCES, .cause = (uint8_t)errno};

    for (uint32_t i = 0; i < STREAMS_PER_COMMAND; i++) {
        close_fd(&ends.theirs[i]);
        if (!command->detached &&
            mux_attach(mux, id + i, ends.ours[i], i == STREAM_STDIN ? MUX_RECEIVE : MUX_SEND) < 0)
            return -1;
    }
    if (entry->pid < 0) {
        report_end(entry, &refusal);
    } else if (command->detached) {
        entry->started = event_new(loop, entry->problem, EV_READ, on_started, entry);
        event_add(entry->started, NULL);
    }
    return 0;
}

static Running *find_command(uint32_t id) {
    Running *entry;
    LIST_FOREACH (entry, &running, link)
        if (entry->id == id)
            return entry;
    return NULL;
}

void commands_signal(uint32_t id, int number) {
    Running *entry = find_command(id);
    if (!entry)
        return;
    entry->signalled = true;
    if (number == SIGKILL)
        workload_kill_group(entry->group);
    else if (kill(-entry->pid, number) < 0) /* it has not made its session yet */
        kill(entry->pid, number);
}

void commands_resize(uint32_t id, uint16_t rows, uint16_t columns) {
    const Running *entry = find_command(id);
    if (entry && entry->terminal >= 0)
        ioctl(entry->terminal, TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns});
}

void commands_reap(pid_t pid, int status) {
    Running *entry;
    LIST_FOREACH (entry, &running, link)
        if (entry->pid == pid)
            break;
    if (!entry)
        return;
    Exit ending = {.status = (uint8_t)(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status)),
                   .signal = (uint8_t)(WIFSIGNALED(status) ? WTERMSIG(status) : 0)};
    uint8_t problem[2];
    if (ending.status == 126 && set_nonblocking(entry->problem) == 0 &&
        read(entry->problem, problem, sizeof problem) == sizeof problem) {
        ending.problem = problem[0];
        ending.cause = problem[1];
        if (ending.problem == START_NO_PROGRAM && ending.cause == ENOENT)
            ending.status = 127;
    }
    /* What a command starts in the background outlives it only if it ended of its own accord. */
    if (entry->signalled || ending.signal)
        workload_kill_group(entry->group);
    report_end(entry, &ending);
}

bool commands_running(void) {
    return !LIST_EMPTY(&running);
}
