/* cmocka, with the headers that it needs first, and what the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
/* cmocka's own would hide Cordon's. */
#undef fail

#include "base/error.h"
#include "base/memory.h"

#define TEST(name) static void name(void **state)
#define RUN_TESTS(...)                                                                                       \
    int main(void) {                                                                                         \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                                     \
        return cmocka_run_group_tests(tests, NULL, NULL);                                                    \
    }

/* The call fails, and the recorded failure contains `text`. */
#define assert_fails(call, text)                                                                             \
    do {                                                                                                     \
        assert_true((call) < 0);                                                                             \
        if (!strstr(failure(), text))                                                                        \
            assert_string_equal(failure(), text);                                                            \
    } while (0)

/* Loops with `*item` as each of the strings. */
#define EACH(item, ...)                                                                                      \
    for (const char *const *(item) = (const char *const[]){__VA_ARGS__, NULL}; *(item); (item)++)
