#include "egress/config.h"

#include <time.h>

#include "base/error.h"

int64_t secret_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

const char *egress_config_certificates(const json_t *config) {
    return json_get_text(json_object_get(config, "termination"), "certificates");
}

int egress_config_check_texts(const json_t *config, const Strings *texts) {
    const char *name;
    json_t *secret;
    json_object_foreach (json_object_get(json_object_get(config, "termination"), "secrets"), name, secret)
        for (size_t i = 0; i < texts->count; i++)
            if (strstr(texts->items[i], json_get_text(secret, "value")))
                return fail("the command or its variables hold the real value of the secret %s. Write '$%s' "
                            "in single "
                            "quotes, so that the guest's shell puts in the placeholder",
                            name, name);
    return 0;
}
