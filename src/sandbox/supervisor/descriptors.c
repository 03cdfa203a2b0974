/* The limit on descriptors. Its top is held back, so that a sandbox which has used up the rest can still be
 * quarantined or removed, and leave its bundle. */
#include <errno.h>
#include <sys/resource.h>

#include "base/error.h"
#include "sandbox/supervisor/supervisor.h"

/* Workers inherit it, and each connection takes several. */
#define DESCRIPTORS_WANTED 8192
#define RESERVE 24
/* What the supervisor has open at rest, and what it or the channel's worker needs for each command. */
#define AT_REST 24
#define PER_COMMAND 6

static rlim_t at_start, before_drawing;
/* The whole machine may run out too, and then only a file that is closed makes room. */
static int spares[] = {-1, -1};

void spares_open(void) {
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        spares[i] = open("/", O_PATH | O_CLOEXEC);
}

void spares_close(void) {
    for (size_t i = 0; i < COUNT_OF(spares); i++)
        close_fd(&spares[i]);
}

static void set_limit(rlim_t wanted) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){smaller(wanted, limit.rlim_max), limit.rlim_max});
}

int descriptors_set_up(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < RESERVE + AT_REST + 2 * PER_COMMAND)
        return fail_because(EMFILE, "a sandbox needs %d descriptors, and `ulimit -Hn` allows %d: %s",
                            RESERVE + AT_REST + 2 * PER_COMMAND, (int)limit.rlim_max, strerror(EMFILE));
    at_start = smaller(limit.rlim_cur > DESCRIPTORS_WANTED ? limit.rlim_cur : DESCRIPTORS_WANTED,
                       limit.rlim_max - RESERVE);
    set_limit(at_start);
    spares_open();
    return 0;
}

int descriptors_admit_command(unsigned running) {
    return AT_REST + (running + (rlim_t)1) * PER_COMMAND <= at_start
               ? 0
               : fail_because(EMFILE, "the sandbox runs as many commands as `ulimit -Hn` allows: %s",
                              strerror(EMFILE));
}

bool reserve_draw(void) {
    struct rlimit limit;
    if (before_drawing || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return false;
    before_drawing = limit.rlim_cur;
    set_limit(before_drawing + RESERVE);
    return true;
}

void reserve_return(void) {
    if (before_drawing)
        set_limit(before_drawing);
    before_drawing = 0;
}
