#include "guest/warm_up.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "guest/commands.h"
#include "guest/workload.h"

int warm_up(void) {
    AUTO_COMMAND Command command = {0};
    unsigned group;
    STRINGS_ADD(&command.arguments, "sh", "-c", "env true; bash -c :; cat /dev/null");
    if (workload_bind("", false, 64) < 0)
        return -1;
    pid_t pid = workload_fork(&group);
    if (pid == 0) {
        command_become(&command);
        _exit(0);
    }
    /* An image need not have these programs, so their status says nothing. */
    return pid < 0 || waitpid(pid, NULL, 0) < 0 ? fail_errno("cannot start a process") : 0;
}
