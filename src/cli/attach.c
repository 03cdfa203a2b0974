/* The standard descriptors are shared with other programs, so they must stay blocking. Each stream therefore
 * has a thread, and this one is always free for signals and for the command's end. */
#include "cli/attach.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"
#include "sandbox/provenance.h"

/* After a timeout, how long a reader that has stalled may hold up the end. */
#define TIMED_OUT_PATIENCE_MS 3000
#define OUTPUT_TURN_MS 100
#define INTERRUPTS_TO_KILL 3
#define INPUT_PIECE MIB

typedef struct Pump {
    int from, to;
    atomic_uint_fast64_t moved;
    atomic_bool writing, done;
    atomic_int error;
    OutputRecord record;
    char *_Atomic refusal; /* why the taint gate has stopped it */
} Pump;

/* Static, since a thread that is blocked is left behind. */
static Pump pumps[STREAMS_PER_COMMAND];
static int pump_ended;
static bool with_terminal, is_only_command;
/* What is typed at a terminal is not checked: it is taken for a human's, and is no text until it is edited.
 */
static bool checks_input;
static InputGate input_gate;
static Sandbox input_connection;

/* With all that is there already, so that a script is judged whole. */
static bool gather(int from, Buffer *piece, size_t most) {
    uint8_t chunk[64 * KIB];
    ssize_t count;
    buffer_truncate(piece, 0);
    while (piece->length < most && (!piece->length || poll(&(struct pollfd){from, POLLIN}, 1, 0) > 0) &&
           (count = read_some(from, chunk, sizeof chunk, NO_DEADLINE)) > 0)
        buffer_append(piece, chunk, (size_t)count);
    return piece->length > 0;
}

static int show_to_gate(Pump *self, Reader bytes) {
    const Pump *input = &pumps[STREAM_STDIN];
    if (self == input)
        return checks_input ? input_check(&input_connection, &input_gate, bytes) : 0;
    /* Nothing can be derived from the output of a sandbox's only command, except its input. */
    return is_only_command && (!checks_input || input->done) ? 0 : output_record(&self->record, bytes);
}

static void *pump(void *context) {
    Pump *self = context;
    AUTO_BUFFER Buffer piece = {0};
    bool is_input = self == &pumps[STREAM_STDIN], ends_line = true;
    while (gather(self->from, &piece, is_input && checks_input ? INPUT_PIECE : 1)) {
        if (show_to_gate(self, reader_of(&piece)) < 0) {
            self->refusal = string_copy(failure());
            break;
        }
        self->writing = true;
        if (write_all(self->to, piece.data, piece.length) < 0) {
            self->error = errno;
            break;
        }
        self->writing = false;
        self->moved += piece.length;
        ends_line = piece.data[piece.length - 1] == '\n';
    }
    /* A terminal knows no end but Ctrl-D at the start of a line. */
    if (is_input && with_terminal && !self->refusal)
        write_all(self->to, "\4\4", ends_line ? 1 : 2);
    /* Input that was refused does not end, or the command would take what it has for the whole. */
    if (!is_input || !self->refusal)
        close(is_input ? self->to : self->from);
    self->done = true;
    eventfd_write(pump_ended, 1);
    return NULL;
}

static const char *refusal(void) {
    for (int i = 0; i < STREAMS_PER_COMMAND; i++)
        if (pumps[i].refusal)
            return pumps[i].refusal;
    return NULL;
}

static int start_pumps(const Sandbox *sandbox, const int streams[STREAMS_PER_COMMAND]) {
    if ((pump_ended = eventfd(0, EFD_CLOEXEC)) < 0)
        return fail_errno("cannot watch the command's streams");
    for (int i = 0; i < STREAMS_PER_COMMAND; i++) {
        pthread_t thread;
        pumps[i].from = i == STREAM_STDIN ? i : streams[i];
        pumps[i].to = i == STREAM_STDIN ? streams[i] : i;
        if (output_record_begin(sandbox, &pumps[i].record) < 0 ||
            pthread_create(&thread, NULL, pump, &pumps[i]) != 0)
            return fail("cannot start a thread");
    }
    return 0;
}

static struct winsize terminal_size(void) {
    struct winsize size;
    for (int fd = 0; fd < 3; fd++)
        if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
            return size;
    return (struct winsize){.ws_row = 24, .ws_col = 80};
}

static int next_signal(int signals) {
    struct signalfd_siginfo info;
    return read(signals, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

static int await_exit(Sandbox *sandbox, int signals, CommandResult *result) {
    for (int interrupts = 0;;) {
        struct pollfd watched[] = {{.fd = sandbox->socket, .events = POLLIN},
                                   {.fd = signals, .events = POLLIN},
                                   {.fd = pump_ended, .events = POLLIN}};
        eventfd_t ended;
        poll(watched, COUNT_OF(watched), -1);
        /* A terminal has no SIGPIPE: when nobody reads it any more, it hangs up. */
        if (watched[2].revents && eventfd_read(pump_ended, &ended) == 0 && with_terminal &&
            pumps[STREAM_STDOUT].error)
            sandbox_signal(sandbox, SIGHUP);
        if (watched[2].revents && refusal())
            sandbox_signal(sandbox, SIGKILL);
        if (watched[0].revents)
            return sandbox_wait(sandbox, result);
        int number = watched[1].revents ? next_signal(signals) : 0;
        if (number == SIGWINCH) {
            struct winsize size = terminal_size();
            sandbox_resize(sandbox, size.ws_row, size.ws_col);
        } else if (number) {
            sandbox_signal(sandbox,
                           number == SIGINT && ++interrupts >= INTERRUPTS_TO_KILL ? SIGKILL : number);
        }
    }
}

static uint64_t output_moved(void) {
    return pumps[STREAM_STDOUT].moved + pumps[STREAM_STDERR].moved;
}

static bool output_blocked(void) {
    return (pumps[STREAM_STDOUT].writing && !pumps[STREAM_STDOUT].done) ||
           (pumps[STREAM_STDERR].writing && !pumps[STREAM_STDERR].done);
}

static int await_output(int signals, Deadline give_up) {
    uint64_t at_exit = output_moved(), waited_ms = 0;
    while (!(pumps[STREAM_STDOUT].done && pumps[STREAM_STDERR].done) && monotonic_ms() < give_up) {
        struct pollfd watched[] = {{.fd = pump_ended, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
        eventfd_t ended;
        /* Counted in turns, so that a process that was suspended does not blame the guest. Nor does a slow
         * reader. */
        if (poll(watched, COUNT_OF(watched), OUTPUT_TURN_MS) == 0 && !output_blocked())
            waited_ms += OUTPUT_TURN_MS;
        if (watched[0].revents)
            eventfd_read(pump_ended, &ended);
        if (watched[1].revents && next_signal(signals) != SIGWINCH)
            return fail("a signal came before all of the command's output was written");
        if (output_moved() - at_exit > LATE_OUTPUT_LIMIT || waited_ms > LATE_OUTPUT_PATIENCE_MS)
            return fail("the guest cannot be used: it does not end the output of a command that has ended");
    }
    /* A reader that went away is the command's affair, as in a pipeline. Output that is lost otherwise is
     * not. */
    for (int i = STREAM_STDOUT; i <= STREAM_STDERR; i++)
        if (pumps[i].error && pumps[i].error != EPIPE)
            return fail("cannot write the command's output: %s", strerror(pumps[i].error));
    return 0;
}

static int run(Sandbox *sandbox, const int streams[STREAMS_PER_COMMAND], int signals, CommandResult *result) {
    if (start_pumps(sandbox, streams) < 0)
        return -1;
    if (await_exit(sandbox, signals, result) < 0) {
        KEEP_FAILURE;
        await_output(signals, deadline_in(1000));
        return -1;
    }
    if (await_output(signals, result->timed_out ? deadline_in(TIMED_OUT_PATIENCE_MS) : NO_DEADLINE) < 0)
        return -1;
    if (pumps[STREAM_STDIN].refusal)
        sandbox->hold = TAKE(input_connection.hold);
    return refusal() ? fail("%s", refusal()) : 0;
}

/* Until the command has passed the gate, the terminal and the signals are as they were. */
static int start(const State *state, Sandbox *sandbox, Command *command, CommandTerms terms,
                 int streams[STREAMS_PER_COMMAND]) {
    struct winsize size = terminal_size();
    command->rows = size.ws_row;
    command->columns = size.ws_col;
    with_terminal = command->terminal;
    is_only_command = terms.is_main;
    checks_input = !isatty(STDIN_FILENO);
    if ((checks_input && sandbox_connect_again(state, sandbox, &input_connection) < 0) ||
        sandbox_start(sandbox, command, terms, streams) < 0)
        return -1;
    input_gate_begin(sandbox, command, &input_gate);
    return 0;
}

int attach_and_run(const State *state, Sandbox *sandbox, Command *command, CommandTerms terms,
                   CommandResult *result) {
    static const int forwarded[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t blocked, before;
    int streams[STREAMS_PER_COMMAND];
    if (start(state, sandbox, command, terms, streams) < 0)
        return -1;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(forwarded); i++) {
        /* What the caller has this process ignore, as nohup does, is not meant for the command either. */
        struct sigaction action;
        if (sigaction(forwarded[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&blocked, forwarded[i]);
    }
    AUTO_CLOSE int signals = signalfd(-1, &blocked, SFD_CLOEXEC);
    if (signals < 0)
        return fail_errno("cannot watch for signals");
    sigprocmask(SIG_BLOCK, &blocked, &before);
    /* In the background, reading the terminal then ends stdin instead of stopping this process. */
    signal(SIGTTIN, SIG_IGN);

    struct termios saved, raw;
    bool is_raw = command->terminal && tcgetattr(STDIN_FILENO, &saved) == 0;
    if (is_raw) {
        raw = saved;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    int outcome = run(sandbox, streams, signals, result);
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return outcome;
}
