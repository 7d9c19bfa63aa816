#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/text.h"
#include "base/util.h"

static void names_are_escaped_where_they_could_do_harm(void **state)
{
    static const char *const cases[][2] = {
        {"user:1 \"é\" 键 😀", "user:1 \"é\" 键 😀"},
        {"a\\x41", "a\\x5cx41"},
        {"\033[2J\r\n\x7f", "\\x1b[2J\\x0d\\x0a\\x7f"},
        {"\xc2\x9b|\xc2\xa0", "\\xc2\\x9b|\xc2\xa0"},
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},
        {"\xff\x80|\xc0\xaf|\xed\xa0\x80", "\\xff\\x80|\\xc0\\xaf|\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80|\xe9\x94", "\\xf4\\x90\\x80\\x80|\\xe9\\x94"},
        {"=1+1", "=1+1"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sds text = text_append_key(sdsempty(), bytes_of(cases[i][0]));

        assert_string_equal(text, cases[i][1]);
        sdsfree(text);
    }
}

static void csv_escapes_only_a_leading_formula_sign(void **state)
{
    sds text = sdsempty();

    (void)state;
    for (const char *sign = "=+-@"; *sign; sign++)
        text = text_append_csv_key(text, (struct bytes){(const char[]){*sign, *sign}, 2});
    assert_string_equal(text, "\\x3d=\\x2b+\\x2d-\\x40@");
    sdsfree(text);
}

static void sizes_and_times_never_round_up_to_the_next_unit(void **state)
{
    (void)state;
    assert_string_equal(text_size(1023).text, "1023 B");
    assert_string_equal(text_size(1536).text, "1.5 KiB");
    assert_string_equal(text_size((1 << 20) - 1).text, "1.0 MiB");
    assert_string_equal(text_size(300 << 20).text, "300 MiB");
    assert_string_equal(text_duration(90000).text, "1.5 min");
    assert_string_equal(text_duration(59990).text, "1.0 min");
    assert_string_equal(text_count(999).text, "999");
    assert_string_equal(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_escaped_where_they_could_do_harm),
        cmocka_unit_test(csv_escapes_only_a_leading_formula_sign),
        cmocka_unit_test(sizes_and_times_never_round_up_to_the_next_unit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
