/* `cordon hook AGENT`. Agents carry on when a hook fails, so every way out of here that is not an answer is a
 * block. What no process can answer for, such as SIGKILL, is left to the installed command line. */
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/hook.h"
#include "hook/event.h"
#include "hook/losses.h"
#include "hook/shell.h"
#include "taint/hook_worker.h"

#define DRAIN_PATIENCE_MS 2000

/* Made beforehand, for a signal handler. */
static Reply late, crashed;

static int send_reply(const Reply *reply) {
    if ((reply->errors.length && write(STDERR_FILENO, reply->errors.data, reply->errors.length) < 0) ||
        write_all(STDOUT_FILENO, reply->output.data, reply->output.length) < 0)
        return EXIT_CORDON_FAILED;
    return reply->status;
}

static void on_signal(int number) {
    const Reply *reply = number == SIGALRM ? &late : &crashed;
    const Buffer *text = reply->output.length ? &reply->output : &reply->errors;
    _exit(write(reply->output.length ? STDOUT_FILENO : STDERR_FILENO, text->data, text->length) < 0
              ? EXIT_CORDON_FAILED
              : reply->status);
}

static void set_alarm(uint64_t milliseconds) {
    setitimer(
        ITIMER_REAL,
        &(struct itimerval){.it_value = {(time_t)(milliseconds / 1000), (long)(milliseconds % 1000 * 1000)}},
        NULL);
}

static void arm(const HookSetup *setup) {
    static const int numbers[] = {SIGALRM, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTERM, SIGHUP, SIGINT};
    sigset_t none;
    setup->dialect->reply(NULL, &(Answer){.block = "cordon: blocked: the hook did not finish in time"},
                          &late);
    setup->dialect->reply(NULL, &(Answer){.block = "cordon: blocked: the hook was ended by a signal"},
                          &crashed);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        signal(numbers[i], on_signal);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    set_alarm(setup->patience_ms);
}

/* The agent will not wait for a scan, so a process of its own does it. */
static void end_sandbox_later(const Talk *talk) {
    AUTO_SANDBOX Sandbox sandbox = {0};
    AUTO_STATE State state = {0};
    AUTO_TALK Talk own = {0};
    if (faccessat(talk->folder, TALK_BASE_DRIVE, F_OK, 0) < 0 || fork() != 0)
        return;
    if (setsid() > 0 && process_reset(NULL, 0, NULL) == 0 && signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
        state_open(&state) == 0 && talk_open(&state, talk->name, NULL, &own) == 0)
        json_decref(shell_end(&own, NULL, &sandbox));
    _exit(0);
}

static int take_event(const HookSetup *setup, const State *state, json_t *event, Slip *slip, Answer *answer) {
    AUTO_TALK Talk talk = {0};
    AUTO_POLICY Policy policy = {0};
    AUTO_FREE char *name = string_format("%s-%s", setup->dialect->name, json_get_text(event, "session"));
    if (talk_open(state, name, json_get_text(event, "folder"), &talk) < 0 || losses_follow(&talk) < 0 ||
        (*slip->name && slip_assign(slip, &talk) < 0) || hook_load_policy(setup->policy_file, &policy) < 0)
        return -1;
    talk.journal.limit = policy.taint_text_size;
    if (event_is(event, "call"))
        return losses_settle(&talk) < 0 ? -1 : hook_gate(setup, &policy, &talk, event, answer);
    if (hook_record(setup, &talk, event, answer) < 0)
        return -1;
    slip_withdraw(slip);
    if (!event_is(event, "end"))
        return 0;
    end_sandbox_later(&talk);
    if (losses_settle(&talk) < 0)
        return -1;
    unlinkat(talk.folder, TALK_ACTIVE, 0);
    return 0;
}

/* Even with bad options or no state, the event is read: only if it is no call is something lost. */
static int take(const HookSetup *setup, bool has_options, json_t **event, Answer *answer) {
    AUTO_STATE State state = {0};
    AUTO_SLIP Slip slip = {0};
    bool is_ready = has_options && state_open(&state) == 0 && slip_new(&state, &slip) == 0;
    Failure reason = failure_copy();
    *event = hook_read(setup->dialect, STDIN_FILENO);
    if (event_is(*event, "call"))
        slip_withdraw(&slip);
    else if (!is_ready)
        losses_note_without_state();
    if (!is_ready)
        return fail_again(&reason);
    if (*json_get_text(*event, "refused"))
        return fail("%s", json_get_text(*event, "refused"));
    return *event ? take_event(setup, &state, *event, &slip, answer) : -1;
}

/* An agent whose payload is not read to its end may take the hook to have failed, whatever it answers. */
static void drain_input(void) {
    char chunk[64 * KIB];
    Deadline deadline = deadline_in(DRAIN_PATIENCE_MS);
    while (read_some(STDIN_FILENO, chunk, sizeof chunk, deadline) > 0 && monotonic_ms() < deadline)
        continue;
}

int hook_answer(int count, char **arguments) {
    AUTO_HOOK_SETUP HookSetup setup = {.dialect = dialect_find(arguments[0])};
    AUTO_JSON json_t *event = NULL;
    AUTO_ANSWER Answer answer = {0};
    AUTO_REPLY Reply reply = {0};
    bool has_options = hook_parse_options(count, arguments, &setup, NULL) == 0;
    arm(&setup);
    notices_go_to(NULL);
    if (take(&setup, has_options, &event, &answer) < 0) {
        free(answer.block);
        answer.block = hook_failure_message();
        drain_input();
    }
    setup.dialect->reply(event, &answer, &reply);
    set_alarm(0);
    return send_reply(&reply);
}
