#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char latest[2048];

/* Composes apart from `latest`, since the arguments and the cause may point into it. */
__attribute__((format(printf, 2, 0))) static void record(const char *cause, const char *format,
                                                         va_list arguments) {
    int saved = errno;
    char text[sizeof latest];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (cause && length >= 0 && (size_t)length < sizeof text)
        snprintf(text + length, sizeof text - (size_t)length, ": %.1500s", cause);
    memcpy(latest, text, strlen(text) + 1);
    errno = saved;
}

#define RECORD(cause)                                                                                        \
    va_list arguments;                                                                                       \
    va_start(arguments, format);                                                                             \
    record(cause, format, arguments);                                                                        \
    va_end(arguments)

int fail(const char *format, ...) {
    RECORD(NULL);
    return -1;
}

int fail_errno(const char *format, ...) {
    RECORD(strerror(errno));
    return -1;
}

int fail_context(const char *format, ...) {
    RECORD(latest);
    return -1;
}

const char *failure(void) {
    return latest;
}
