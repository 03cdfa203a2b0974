/* Failures. A function that fails records why, then returns -1 or NULL; one place near main() prints it. */
#pragma once

#include <errno.h>
#include <stdbool.h>

/* The exit status for "Cordon failed or was misused". */
#define EXIT_CORDON_FAILED 125

/* The cause where a later release has written what was to be read. */
#define CAUSE_NEWER_FORMAT EPROTONOSUPPORT

typedef struct Failure {
    int cause; /* the errno behind it on this machine, or 0. Never one that a guest has reported. */
    char text[2048];
} Failure;

/* Each of these returns -1 and leaves errno as it was. */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Appends the description of errno, which is the cause. */
int fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Appends nothing. */
int fail_because(int cause, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Puts what the caller was doing in front of the failure that is already recorded. */
int fail_context(const char *format, ...) __attribute__((format(printf, 1, 2)));
int fail_again(const Failure *earlier);

/* This thread's latest failure. It may quote untrusted text: pass it through text_printable(). */
const char *failure(void);
int failure_cause(void);
Failure failure_copy(void);
/* Whatever fails from here to the end of the block, the failure is then again what it is now. */
#define KEEP_FAILURE __attribute__((cleanup(fail_again), unused)) const Failure kept_failure = failure_copy()
/* Whether the cause is a lack of descriptors or of disk space, here or in the helper that reported it. Such a
 * failure says nothing about the thing that was to be opened. */
bool failure_is_shortage(void);
/* After a read: whether the thing is absent or damaged. After any other failure it may be whole, and stays.
 */
bool failure_is_final(void);
/* For a library or a program that gives its cause only in words: the shortage that they name, or 0. They must
 * not be a guest's. */
int shortage_in_words(const char *words);
/* Before a call that can return nothing without having failed. */
void failure_forget(void);
/* For a job that passes over what it cannot open: fails if this thread has had such a failure at all. */
int fail_if_ever_short(void);
