#include <unistd.h>

#include "cli/options.h"
#include "sandbox/pool.h"

#define DEFAULT_POOL_SIZE 2

static int serve(int count, char **arguments) {
    AUTO_SANDBOX_OPTIONS SandboxOptions options = {.for_pool = true};
    AUTO_STATE State state = {0};
    uint64_t size = DEFAULT_POOL_SIZE;
    if (sandbox_options_parse(&options, count, arguments) < 0 ||
        expect_words(count, arguments, 0, 0, NULL) < 0)
        return -1;
    if (options.pool && (parse_count(options.pool, &size) < 0 || size > POOL_MAX_SIZE))
        return fail("--pool takes a number from 0 to %d", POOL_MAX_SIZE);
    if (state_open(&state) < 0 || pool_serve(&state, &options.policy, size) < 0)
        return -1;
    /* A refill may still be using the state and the policy. */
    _exit(0);
}

const Verb verb_serve = {"serve", serve, "Keep fresh VMs ready for run and create, until SIGTERM",
                         "[--pool N] [OPTIONS]\n\n"
                         "  --pool N  how many (default: 2)\n"
                         "  --policy, --image, --isolation, --cpus, --memory, --disk\n"
                         "            as for run; only sandboxes that agree in these come from the pool"};
