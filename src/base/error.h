/* Failures. A function that fails records why, then returns -1 or NULL; one place near main() prints it. */
#pragma once

/* The exit status for "Cordon failed or was misused". */
#define EXIT_CORDON_FAILED 125

/* Each of these returns -1 and leaves errno as it was. */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Appends the description of errno. */
int fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Puts what the caller was doing in front of the failure that is already recorded. */
int fail_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* This thread's latest failure. It may quote untrusted text: pass it through text_printable(). */
const char *failure(void);
