/* Child processes that inherit only what they are given and end with their parent. */
#pragma once

#include "base/io.h"
#include "base/text.h"

#define SPAWN_MAX_FDS 16

typedef struct Spawn {
    const char *path;
    char *const *arguments;
    char *const *environment; /* NULL for none at all */
    /* fds[N] becomes the child's descriptor N; -1, and any of the first three not given, is /dev/null. */
    int fds[SPAWN_MAX_FDS];
    size_t fd_count;
    /* What the child gets when its parent ends; SIGKILL if 0. */
    int death_signal;
    /* For a program that disarms that signal: it runs in a PID namespace, under a first process that does
     * not. Needs root. */
    bool kept;
    /* Run in the child, once its descriptors are in place. The first may change credentials; the second
     * comes after the death signal is armed, and may forbid changing it. */
    int (*prepare)(void *context);
    int (*seal)(void *context);
    void *context;
} Spawn;

typedef struct Child {
    pid_t pid; /* 0 once it has been waited for */
    int pidfd; /* readable when it has ended */
    int status;
} Child;

#define AUTO_CHILD CLEANUP(child_kill)

/* The child leads a session of its own, so no terminal signals it and it can reach none. */
int child_start(Child *child, const Spawn *spawn);
int child_wait(Child *child, Deadline deadline);
/* Ends it at once and waits. Accepts a child that never started or has been waited for. */
void child_kill(Child *child);
bool child_succeeded(const Child *child);
/* "exited with status 1", "was killed by SIGKILL". */
ShortText child_fate(const Child *child);

/* Runs a program to its end with the user's environment. Fails with the end of what it wrote to stderr. */
int run_program(char *const *arguments, int stdin_fd, Buffer *output);
/* The same for one that answers by its status. Returns 1 for yes (0), and 0 for no (1). */
int ask_program(char *const *arguments);

/* In a new process: installs `fds` as in Spawn, closes all others, and resets signals. `*keep`, if not NULL,
 * stays open under a new number until exec. */
int process_reset(const int *fds, size_t count, int *keep);

/* Searches PATH, then the system's sbin folders. */
char *find_program(const char *name);
/* One of Cordon's own helper programs, found from where this program is. */
char *find_helper(const char *name);
