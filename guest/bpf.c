#include "guest/bpf.h"

#include "base/error.h"

struct bpf_object *bpf_load_embedded(const char *start, const char *end, const char *what) {
    struct bpf_object *object = bpf_object__open_mem(start, (size_t)(end - start), NULL);
    if (object && bpf_object__load(object) == 0)
        return object;
    fail_errno("cannot load %s", what);
    return NULL;
}
