/* A sandbox's egress without the sandbox, for tests and benchmarks. It listens on loopback where a guest's
 * channel would be. Each client starts with the line "HOST PORT", unless those are given here.
 *
 * Usage: egress-front POLICY REGISTRIES_JSON [HOST PORT]
 * It prints one line of JSON with its port, authority and placeholders, and then each event. It ends with
 * stdin. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "egress/config.h"
#include "egress/gate.h"

static void print(json_t *value) {
    AUTO_BUFFER Buffer line = {0};
    json_render(value, false, &line);
    write_all(STDOUT_FILENO, line.data, line.length);
    json_decref(value);
}

static void on_event(void *context, const NetworkEvent *event) {
    json_t *object = network_event_to_json(event);
    json_object_set_new(object, "type", json_string(network_event_type(event)));
    print(object);
}

static void take_client(Gate *gate, int listener, char **fixed) {
    AUTO_CLOSE int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    char line[512] = "", *port = fixed ? fixed[1] : NULL;
    for (size_t i = 0; !fixed && i + 1 < sizeof line && !strchr(line, '\n'); i++)
        if (read_exactly(client, line + i, 1, deadline_in(5000)) < 0)
            return;
    if (!fixed && (port = strrchr(line, ' ')))
        *port++ = 0;
    if (port)
        gate_connect(gate, fixed ? fixed[0] : line, (uint16_t)strtoul(port, NULL, 10), client);
}

static int run(char **arguments, char **fixed) {
    static Gate gate = {.log = on_event};
    AUTO_POLICY Policy policy = {0};
    AUTO_STRINGS Strings environment = {0};
    AUTO_WORKER Worker maker = {0};
    AUTO_JSON json_t *registries = json_loads(arguments[2], 0, NULL);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    policy_init(&policy);
    if (policy_read(&policy, arguments[1]) < 0 ||
        !(gate.config = egress_config_new(&policy, registries, &environment)) ||
        gate_begin_authority(&maker) < 0 || gate_finish_authority(&gate, &maker) < 0)
        return -1;
    if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 4096) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return fail_errno("cannot listen");
    print(json_pack("{si ss so}", "port", ntohs(address.sin_port), "authority", gate.certificate,
                    "environment", json_texts(&environment)));
    for (;;) {
        struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0},
                                   {listener, POLLIN, 0},
                                   {gate.proxy.name ? gate.proxy.socket : -1, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), -1);
        if (watched[2].revents && gate_drain(&gate) < 0)
            return -1;
        if (watched[1].revents)
            take_client(&gate, listener, fixed);
        if (watched[0].revents)
            return gate_close(&gate, "it has ended"), 0;
    }
}

int main(int count, char **arguments) {
    struct rlimit limit;
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    if ((count == 3 || count == 5 ? run(arguments, count == 5 ? arguments + 3 : NULL)
                                  : fail("wrong arguments")) == 0)
        return 0;
    fprintf(stderr, "egress-front: %s\n", failure());
    return EXIT_CORDON_FAILED;
}
