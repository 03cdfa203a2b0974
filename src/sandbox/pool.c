#include "sandbox/pool.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "base/error.h"
#include "base/socket.h"
#include "sandbox/control.h"

#define POOL_SOCKET "socket"
/* string: what must be the same. -> string id, string image id, Machine. Descriptors: as in Fresh. */
#define POOL_TAKE MESSAGE_FIRST_OWN
/* A pool that is stuck must not hold up what works without it. */
#define POOL_PATIENCE_MS 1000
/* Starting a process takes locks and a core, so the refill lets the sandbox that was just handed out go
 * first. */
#define REFILL_DELAY_MS 20
#define OUTBOX_RETRY_MS 10000
#define RETRY_DELAY_MS 5000
#define REHEARSALS 5
#define REHEARSALS_AT_MOST 6000
#define LOWEST_PRIORITY 19

typedef struct Pool {
    const State *state;
    const Policy *policy;
    char *key;
    size_t size, count;
    Fresh ready[POOL_MAX_SIZE]; /* oldest first */
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    int changed; /* an eventfd: there is another VM to watch */
} Pool;

/* Everything else in a policy is bound at hand-out. */
static char *pool_key(const Policy *policy) {
    return string_format(CORDON_VERSION " %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
                         policy->image, policy->isolation, policy->kvm, policy->cpus, policy->memory,
                         policy->disk);
}

bool pool_take(const State *state, const Policy *policy, Fresh *fresh) {
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int pool =
        socket_connect(state->fd, AREA_POOL "/" POOL_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK);
    AUTO_FREE char *key = pool_key(policy);
    if (pool < 0 || message_send_text(pool, POOL_TAKE, key) < 0 ||
        message_await_reply(pool, &reply, deadline_in(POOL_PATIENCE_MS)) < 0)
        return false;
    fresh->id = string_copy(get_string(&reply.body));
    fresh->image_id = string_copy(get_string(&reply.body));
    get_machine(&reply.body, &fresh->machine);
    fresh->socket = message_take_fd(&reply, 0);
    fresh->drive = message_take_fd(&reply, 1);
    fresh->scope = message_take_fd(&reply, 2);
    return true;
}

static void remove_ready(Pool *pool, size_t index) {
    fresh_free(&pool->ready[index]);
    memmove(&pool->ready[index], &pool->ready[index + 1], (--pool->count - index) * sizeof(Fresh));
    pthread_cond_signal(&pool->has_room);
}

/* A supervisor that has anything to say while its VM waits has failed. */
static bool has_failed(const Fresh *fresh) {
    return poll(&(struct pollfd){.fd = fresh->socket, .events = POLLIN}, 1, 0) != 0;
}

/* Its caller holds the lock. */
static void hand_out(Pool *pool, int client, const char *key) {
    AUTO_BUFFER Buffer body = {0};
    AUTO_FREE char *image_id = image_resolve(pool->state, pool->policy->image);
    while (pool->count &&
           (!image_id || !equal(pool->ready[0].image_id, image_id) || has_failed(&pool->ready[0])))
        remove_ready(pool, 0);
    if (!pool->count || !equal(key, pool->key)) {
        message_reply(client, fail("nothing that fits is ready"), NULL, NULL);
        return;
    }
    const Fresh *fresh = &pool->ready[0];
    put_string(&body, fresh->id);
    put_string(&body, fresh->image_id);
    put_machine(&body, &fresh->machine);
    message_reply(client, 0, &body, FDS(fresh->socket, fresh->drive, fresh->scope));
    remove_ready(pool, 0);
}

static void serve_client(Pool *pool, int listener) {
    AUTO_MESSAGE Message request = {0};
    AUTO_CLOSE int client = socket_accept_own(listener);
    if (client < 0 || message_receive(client, &request, deadline_in(100)) < 0 || request.type != POOL_TAKE)
        return;
    pthread_mutex_lock(&pool->lock);
    hand_out(pool, client, get_string(&request.body));
    pthread_mutex_unlock(&pool->lock);
}

/* Runs the code that a first command needs, so that under emulation it is translated already. Only Cordon's
 * own `true` runs. */
static int warm(const Fresh *fresh, const Policy *policy, int priority) {
    AUTO_BUFFER Buffer request = {0};
    AUTO_COMMAND Command command = {0};
    AUTO_BUFFER Buffer last = {0};
    STRINGS_ADD(&command.arguments, "sh", "-c", "env true; true");
    put_u64(&request, 60000);
    put_u8(&request, false);
    put_command(&request, &command);
    put_u32(&last, (uint32_t)priority);
    put_u32(&last, (uint32_t)policy->processes);
    for (int round = 0; round < 2; round++) {
        AUTO_CLOSE int nothing = -1;
        AUTO_CLOSE int nowhere = -1;
        if (socket_pair(SOCK_STREAM, &nothing, &nowhere) < 0 ||
            message_send(fresh->socket, CONTROL_EXEC, &request, FDS(nothing, nothing, nothing)) < 0 ||
            supervisor_await(fresh->socket, NULL) < 0)
            return -1;
    }
    /* The guest may still be setting up its disk. */
    for (int idle = 0, round = 0; idle < REHEARSALS; round++, usleep(10000)) {
        AUTO_MESSAGE Message reply = {0};
        if (round > REHEARSALS_AT_MOST)
            return fail("the guest does not come to rest");
        if (message_send(fresh->socket, CONTROL_READY, &last, NULL) < 0 ||
            supervisor_await(fresh->socket, &reply) < 0)
            return -1;
        idle += get_u8(&reply.body);
    }
    return 0;
}

/* Lowers this thread's priority, which its children inherit, but only if they can later be raised again. */
static void step_back(int priority) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NICE, &limit) == 0 && (geteuid() == 0 || limit.rlim_cur >= (rlim_t)(20 - priority)))
        setpriority(PRIO_PROCESS, (id_t)gettid(), LOWEST_PRIORITY);
}

static void *refill(void *context) {
    Pool *pool = context;
    int priority = getpriority(PRIO_PROCESS, 0);
    for (;;) {
        Fresh fresh = NO_FRESH;
        if (fresh_start(pool->state, pool->policy, &fresh, NULL, NULL) < 0 ||
            warm(&fresh, pool->policy, priority) < 0) {
            notify("cannot refill the pool, and will try again: %s", failure());
            fresh_free(&fresh);
            usleep(RETRY_DELAY_MS * 1000);
            continue;
        }
        /* Not before the first, which may have to probe KVM against a deadline and boot the template.
         * gVisor's many processes could not be raised again. */
        if (fresh.machine.backend != BACKEND_GVISOR)
            step_back(priority);
        pthread_mutex_lock(&pool->lock);
        pool->ready[pool->count++] = fresh;
        eventfd_write(pool->changed, 1);
        bool full = pool->count == pool->size;
        if (full)
            notify("the pool is full: %zu ready", pool->count);
        while (pool->count == pool->size)
            pthread_cond_wait(&pool->has_room, &pool->lock);
        pthread_mutex_unlock(&pool->lock);
        usleep(full ? REFILL_DELAY_MS * 1000 : 0);
    }
    return NULL;
}

static void serve(Pool *pool, int listener, int signals) {
    enum { SIGNALS, LISTENER, CHANGED, FIRST_VM };
    for (Deadline next_retry = deadline_in(OUTBOX_RETRY_MS);;) {
        struct pollfd watched[FIRST_VM + POOL_MAX_SIZE] = {
            {signals, POLLIN}, {listener, POLLIN}, {pool->changed, POLLIN}};
        eventfd_t changes;
        pthread_mutex_lock(&pool->lock);
        size_t count = pool->count;
        for (size_t i = 0; i < count; i++)
            watched[FIRST_VM + i] = (struct pollfd){pool->ready[i].socket, POLLIN};
        pthread_mutex_unlock(&pool->lock);
        poll(watched, FIRST_VM + count, OUTBOX_RETRY_MS);
        if (monotonic_ms() >= next_retry) {
            outbox_retry();
            next_retry = deadline_in(OUTBOX_RETRY_MS);
        }
        if (watched[SIGNALS].revents)
            return;
        if (watched[CHANGED].revents)
            eventfd_read(pool->changed, &changes);
        pthread_mutex_lock(&pool->lock);
        while (count-- > 0)
            if (watched[FIRST_VM + count].revents)
                remove_ready(pool, count);
        pthread_mutex_unlock(&pool->lock);
        if (watched[LISTENER].revents)
            serve_client(pool, listener);
    }
}

/* Static, since the refill is not waited for: what it has started ends with this process. */
static Pool the_pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .has_room = PTHREAD_COND_INITIALIZER};

size_t pool_ready(void) {
    pthread_mutex_lock(&the_pool.lock);
    size_t count = the_pool.count;
    pthread_mutex_unlock(&the_pool.lock);
    return count;
}

int pool_serve(const State *state, const Policy *policy, size_t size, int (*begin)(void *context),
               void *context) {
    Pool *pool = &the_pool;
    AUTO_FREE char *image_id = image_resolve(state, policy->image);
    AUTO_CLOSE int area = image_id ? state_area(state, AREA_POOL) : -1;
    pthread_t thread;
    sigset_t endings;
    if (area < 0)
        return -1;
    if (flock(area, LOCK_EX | LOCK_NB) < 0)
        return fail("another `cordon serve` already uses %s", state->path);
    unlinkat(area, POOL_SOCKET, 0);
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    AUTO_CLOSE int signals = signalfd(-1, &endings, SFD_CLOEXEC);
    AUTO_CLOSE int listener = socket_listen(area, POOL_SOCKET, SOCK_SEQPACKET);
    if (listener < 0 || begin(context) < 0)
        return -1;
    pool->state = state;
    pool->policy = policy;
    pool->key = pool_key(policy);
    pool->size = size;
    pool->changed = eventfd(0, EFD_CLOEXEC);
    if (signals < 0 || pool->changed < 0 || (size && pthread_create(&thread, NULL, refill, pool) != 0))
        return fail_errno("cannot start the pool");
    serve(pool, listener, signals);
    unlinkat(area, POOL_SOCKET, 0);
    /* The lock stays until this process ends: no successor may start while it drains. */
    take_fd(&area);
    return 0;
}
