#include "sandbox/services.h"

#include <poll.h>
#include <signal.h>

#include "base/error.h"
#include "base/text.h"
#include "wire/service.h"

#define LINES_SHOWN 20
#define TAIL_PATIENCE_MS 10000

static void attendant_close(Attendant *attendant) {
    for (size_t i = 0; attendant->started && i < STREAMS_PER_COMMAND; i++)
        close_fd(&attendant->streams[i]);
    sandbox_close(&attendant->connection);
}

void services_close(Services *services) {
    for (size_t i = 0; i < services->count; i++)
        attendant_close(&services->items[i].attendant);
}

static int start(const State *state, Sandbox *sandbox, const char *script, size_t number, ServicePart part,
                 Attendant *attendant) {
    AUTO_COMMAND Command command = {.service = (uint8_t)number, .part = part};
    STRINGS_ADD(&command.arguments, "sh", "-c", script);
    if (sandbox_connect_again(state, sandbox, &attendant->connection) < 0 ||
        sandbox_start(&attendant->connection, &command, (CommandTerms){.without_input = true},
                      attendant->streams) < 0)
        return sandbox->hold = TAKE(attendant->connection.hold), -1;
    attendant->started = true;
    return 0;
}

static struct pollfd end_of(const Attendant *attendant) {
    return (struct pollfd){attendant->started && !attendant->ended ? attendant->connection.socket : -1,
                           POLLIN};
}

static int take_end(Attendant *attendant) {
    AUTO_COMMAND_RESULT CommandResult result = {0};
    attendant->ended = true;
    if (sandbox_wait(&attendant->connection, &result) < 0)
        return -1;
    attendant->status = result.exit.status;
    return 0;
}

static void show_tail(Attendant *attendant, const char *whose, size_t number) {
    AUTO_STRINGS Strings lines = {0};
    AUTO_FREE char *tail = allocate(SERVICE_TAIL_SIZE + 1);
    Deadline deadline = deadline_in(TAIL_PATIENCE_MS);
    size_t length = 0;
    if (!attendant->ended)
        sandbox_signal(&attendant->connection, SIGTERM);
    for (ssize_t count;
         length < SERVICE_TAIL_SIZE && (count = read_some(attendant->streams[STREAM_STDOUT], tail + length,
                                                          SERVICE_TAIL_SIZE - length, deadline)) > 0;)
        length += (size_t)count;
    for (char *zero; (zero = memchr(tail, 0, length));)
        *zero = ' ';
    for (char *rest = tail, *line; (line = strsep(&rest, "\r\n"));)
        if (*line)
            strings_add(&lines, line);
    notify(lines.count ? "the output of %s %zu ends:" : "%s %zu has printed nothing", whose, number);
    /* Of a long line too, the end. */
    for (size_t i = lines.count - smaller(lines.count, LINES_SHOWN); i < lines.count; i++)
        notify("  | %s", lines.items[i] + strlen(lines.items[i]) - smaller(strlen(lines.items[i]), KIB));
}

static int give_up(TaskService *service, size_t number, Attendant *check) {
    show_tail(&service->attendant, "service", number);
    if (service->check)
        show_tail(check, "the check of service", number);
    return fail("service %zu (%.100s) was not ready after %s seconds: %s; --ready-timeout gives it longer",
                number, service->command, format_seconds(service->patience_ms).text,
                service->check
                    ? "its check has not succeeded"
                    : "it neither listens on a socket nor has ended (--ready COMMAND gives it a check)");
}

static int await_ready(TaskService *service, size_t number, Attendant *check) {
    Attendant *own = &service->attendant;
    int word = service->check ? -1 : own->streams[STREAM_STDERR];
    for (Deadline deadline = deadline_in((int64_t)service->patience_ms); monotonic_ms() < deadline;) {
        struct pollfd watched[] = {end_of(own), end_of(check), {word, POLLIN}};
        char byte;
        poll(watched, COUNT_OF(watched), (int)smaller((uint64_t)(deadline - monotonic_ms()), 1000));
        if ((watched[0].revents && take_end(own) < 0) || (watched[1].revents && take_end(check) < 0))
            return -1;
        if (own->status) {
            show_tail(own, "service", number);
            return fail("service %zu (%.100s) ended with status %d before it was ready", number,
                        service->command, own->status);
        }
        if (check->status)
            return fail("the check of service %zu broke off with status %d", number, check->status);
        if (service->check ? check->ended : own->ended)
            return 0;
        if (watched[2].revents && read_some(word, &byte, 1, deadline) == 1 && byte == '\n')
            return 0;
        word = watched[2].revents ? -1 : word;
    }
    return give_up(service, number, check);
}

/* Returns the number of those that have failed since they were ready. */
static size_t tell_of_failures(Services *services) {
    size_t failures = 0;
    for (size_t i = 0; i < services->count; i++) {
        Attendant *attendant = &services->items[i].attendant;
        struct pollfd end = end_of(attendant);
        if (poll(&end, 1, 0) <= 0 || take_end(attendant) < 0 || !attendant->status)
            continue;
        show_tail(attendant, "service", i + 1);
        notify("service %zu (%.100s) ended with status %d after it was ready", i + 1,
               services->items[i].command, attendant->status);
        failures++;
    }
    return failures;
}

int services_start(const State *state, Sandbox *sandbox, Services *services) {
    for (size_t number = 1; number <= services->count; number++) {
        TaskService *service = &services->items[number - 1];
        CLEANUP(attendant_close) Attendant check = {0};
        if (start(state, sandbox, service->command, number, SERVICE_ITSELF, &service->attendant) < 0 ||
            (service->check && start(state, sandbox, service->check, number, SERVICE_CHECK, &check) < 0) ||
            await_ready(service, number, &check) < 0)
            return -1;
    }
    return tell_of_failures(services) ? fail("a service failed while the later ones were starting") : 0;
}

void services_report_failures(Services *services) {
    KEEP_FAILURE;
    tell_of_failures(services);
}
