/* A request with a restricted secret: its target, a line break, and its body. The first byte picks the forge
 * and the type. */
#include "egress/forge.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const uint8_t *split = length > 1 ? memchr(bytes + 1, '\n', length - 1) : NULL;
    if (!split)
        return -1;
    Forge forge = *bytes & 1 ? FORGE_GITHUB : FORGE_GITLAB;
    AUTO_HEAD Head request = {.method = string_copy("POST"),
                              .target = string_from(bytes + 1, (size_t)(split - bytes - 1))};
    AUTO_BUFFER Buffer body = {0};
    head_add(&request, "content-type", *bytes & 2 ? "application/json" : "application/x-www-form-urlencoded");
    buffer_append(&body, split + 1, length - (size_t)(split + 1 - bytes));
    if (forge_check_head(forge, &request) > 0 && forge_check_body(forge, &request, &body) == 0)
        REQUIRE(!ends_with(request.target, "/merge") && !strchr(request.target, '?'));
    return 0;
}
