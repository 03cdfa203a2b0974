#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

static const int shortages[] = {EMFILE, ENFILE, ENOSPC, EDQUOT};
static _Thread_local Failure latest;
static _Thread_local int passed_shortage;

/* Composes apart from `latest`, since the arguments and `ending` may point into it. */
__attribute__((format(printf, 3, 0))) static void record(int cause, const char *ending, const char *format,
                                                         va_list arguments) {
    int saved = errno;
    char text[sizeof latest.text];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (ending && length >= 0 && (size_t)length < sizeof text)
        snprintf(text + length, sizeof text - (size_t)length, ": %.1500s", ending);
    memcpy(latest.text, text, strlen(text) + 1);
    latest.cause = cause;
    if (failure_is_shortage())
        passed_shortage = cause;
    errno = saved;
}

#define RECORD(cause, ending)                                                                                \
    va_list arguments;                                                                                       \
    va_start(arguments, format);                                                                             \
    record(cause, ending, format, arguments);                                                                \
    va_end(arguments)

int fail(const char *format, ...) {
    RECORD(0, NULL);
    return -1;
}

int fail_errno(const char *format, ...) {
    RECORD(errno, strerror(errno));
    return -1;
}

int fail_because(int cause, const char *format, ...) {
    RECORD(cause, NULL);
    return -1;
}

int fail_context(const char *format, ...) {
    RECORD(latest.cause, latest.text);
    return -1;
}

int fail_again(const Failure *earlier) {
    latest = *earlier;
    return -1;
}

const char *failure(void) {
    return latest.text;
}

int failure_cause(void) {
    return latest.cause;
}

Failure failure_copy(void) {
    return latest;
}

bool failure_is_shortage(void) {
    for (size_t i = 0; i < COUNT_OF(shortages); i++)
        if (latest.cause == shortages[i])
            return true;
    return false;
}

bool failure_is_final(void) {
    return !latest.cause || latest.cause == ENOENT;
}

int shortage_in_words(const char *words) {
    for (size_t i = 0; i < COUNT_OF(shortages); i++)
        if (strstr(words, strerror(shortages[i])))
            return shortages[i];
    return 0;
}

void failure_forget(void) {
    latest.cause = 0;
    *latest.text = 0;
}

int fail_if_ever_short(void) {
    return passed_shortage ? fail_because(passed_shortage, "%s", strerror(errno = passed_shortage)) : 0;
}
