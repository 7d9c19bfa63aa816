#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include <limits.h>

#include "base/number.h"
#include "base/util.h"

static void integers_reach_both_ends_and_no_further(void **state)
{
    (void)state;
    static const char *const bad[] = {"",
                                      "-",
                                      "-0",
                                      "05",
                                      "+5",
                                      "5 ",
                                      "1k",
                                      "9223372036854775808",
                                      "-9223372036854775809",
                                      "18446744073709551617"};
    long long value;

    assert_true(number_parse_integer(bytes_of("0"), &value) && value == 0);
    assert_true(number_parse_integer(bytes_of("9223372036854775807"), &value) &&
                value == LLONG_MAX);
    assert_true(number_parse_integer(bytes_of("-9223372036854775808"), &value) &&
                value == LLONG_MIN);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(number_parse_integer(bytes_of(bad[i]), &value));
}

static void a_size_that_would_drop_the_limit_is_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {"", "mb", "b", "17179869184gb", "18446744073709551616"};
    uint64_t bytes = 0;

    assert_true(number_parse_size(bytes_of("17179869183GB"), &bytes));
    assert_int_equal(bytes, UINT64_MAX - (1 << 30) + 1);
    assert_true(number_parse_size(bytes_of("18446744073709551615"), &bytes));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(number_parse_size(bytes_of(bad[i]), &bytes));
    assert_false(number_parse_size((struct bytes){"1\0k", 3}, &bytes));
    assert_int_equal(bytes, UINT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_reach_both_ends_and_no_further),
        cmocka_unit_test(a_size_that_would_drop_the_limit_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
