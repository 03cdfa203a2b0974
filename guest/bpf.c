#include "guest/bpf.h"

#include <errno.h>

#include "base/buffer.h"
#include "base/error.h"

#define REASON_LENGTH 160

static Buffer reason;

/* The verifier's log would block the console, which nobody reads until the end. Its last lines say why. */
__attribute__((format(printf, 2, 0))) static int keep_reason(enum libbpf_print_level level,
                                                             const char *format, va_list arguments) {
    AUTO_FREE char *text = NULL;
    if (level != LIBBPF_WARN || reason.length > REASON_LENGTH || vasprintf(&text, format, arguments) < 0)
        return 0;
    const char *totals = strstr(text, "\nprocessed ");
    size_t end = totals ? (size_t)(totals - text) : strlen(text), length = smaller(end, REASON_LENGTH);
    for (size_t i = end - length; i < end; i++)
        put_u8(&reason, text[i] == '\n' ? ' ' : (uint8_t)text[i]);
    return 0;
}

struct bpf_object *bpf_load_embedded(const char *start, const char *end, const char *what) {
    buffer_truncate(&reason, 0);
    libbpf_set_print(keep_reason);
    struct bpf_object *object = bpf_object__open_mem(start, (size_t)(end - start), NULL);
    if (object && bpf_object__load(object) == 0)
        return object;
    fail("cannot load %s: %s", what, reason.length ? buffer_text(&reason) : strerror(errno));
    return NULL;
}
