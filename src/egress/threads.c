#include "egress/threads.h"

#include <libgen.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

#define STACK_SIZE (256 * KIB)
/* Stacks count, though little of each is ever touched. */
#define MEMORY_LIMIT (1536 * MIB)

static int confine_to_resolver(void) {
    /* The file is often a link into /run, and is replaced there when the network changes. */
    AUTO_FREE char *resolver = realpath("/etc/resolv.conf", NULL);
    const char *folder = resolver ? dirname(resolver) : "/etc";
    Grant grants[] = {{"/etc", -1, ACCESS_READ},
                      {"/usr", -1, ACCESS_READ},
                      {"/lib", -1, ACCESS_READ},
                      {equal(folder, "/") ? "/etc" : folder, -1, ACCESS_READ}};
    uid_t user = pick_unused_user();
    return confine_files_keeping_tcp(grants, COUNT_OF(grants)) < 0 ? -1 : become_nobody(user);
}

static int allow_resolver(scmp_filter_ctx filter) {
    if (filter_allow_reading(filter) < 0 || filter_allow_if(filter, SYS_ioctl, 1, FIONREAD) < 0)
        return -1;
    return FILTER_ALLOW(filter, SYS_socket, SYS_connect, SYS_bind, SYS_getsockname, SYS_getpeername,
                        SYS_getsockopt, SYS_setsockopt, SYS_sendto, SYS_sendmmsg, SYS_ppoll, SYS_uname);
}

int threads_confine(bool connects) {
    mallopt(M_ARENA_MAX, 2);
    if (lower_limit(RLIMIT_DATA, MEMORY_LIMIT) < 0 ||
        (connects ? confine_to_resolver() < 0 : confine_files(NULL, 0) < 0 || drop_capabilities(0) < 0))
        return -1;
    scmp_filter_ctx filter = filter_new();
    /* Not datagram pairs, which can be aimed at any named socket. */
    if (!filter || filter_allow_threads(filter) < 0 ||
        (connects ? allow_resolver(filter)
                  : filter_allow_masked(filter, SYS_socketpair, 1, SOCKET_TYPE_MASK, SOCK_SEQPACKET)) < 0)
        return -1;
    return filter_load(filter);
}

typedef struct Task {
    Message request;
    void (*serve)(Message *request);
} Task;

static void *run_task(void *context) {
    AUTO_FREE Task *task = context;
    task->serve(&task->request);
    message_free(&task->request);
    return NULL;
}

void threads_serve(int socket, void (*serve)(Message *request), void (*turn_away)(Message *request)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (;;) {
        pthread_t thread;
        Task *task = allocate(sizeof *task);
        task->serve = serve;
        if (message_receive(socket, &task->request, NO_DEADLINE) < 0) {
            message_free(&task->request);
            free(task);
            return;
        }
        if (pthread_create(&thread, &attributes, run_task, task) != 0) {
            task->serve = turn_away;
            run_task(task);
        }
    }
}
