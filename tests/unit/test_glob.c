#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/glob.h"
#include "base/util.h"
#include "rules/globset.h"

static bool matches(const char *pattern, const char *text, bool ignore_case)
{
    return glob_match(bytes_of(pattern), bytes_of(text), ignore_case);
}

static void letter_case_is_ignored_only_on_request(void **state)
{
    (void)state;
    assert_true(matches("MAX*-[O-Q]olic?", "maxmemory-policy", true));
    assert_true(matches("*MEM*", "maxmemory", true));
    assert_false(matches("MAX*", "maxmemory", false));
    assert_false(matches("*MEM*", "maxmemory", false));
}

static void the_empty_name_matches_a_single_star_only(void **state)
{
    (void)state;
    assert_true(matches("*", "", false));
    assert_true(matches("", "", false));
    assert_false(matches("**", "", false));
    assert_false(matches("", "a", false));
}

/* A matcher that backtracks would not finish. */
static void patterns_that_invite_backtracking_end(void **state)
{
    const char *const units[] = {"a*", "*?", "[a-c]", "a?"};
    size_t length = 200000;
    char *text = must(calloc(1, length + 1));

    (void)state;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        char pattern[1024] = "*";
        size_t at = 1;

        while (at < 1000)
            at += (size_t)snprintf(pattern + at, sizeof(pattern) - at, "%s", units[i]);
        snprintf(pattern + at, sizeof(pattern) - at, "z*");
        memset(text, 'a', length);
        assert_false(matches(pattern, text, false));
        text[length - 2] = 'z';
        assert_true(matches(pattern, text, false));
    }
    free(text);
}

static struct bytes random_word(char *buffer, const char *const *parts, size_t choices,
                                unsigned *seed)
{
    char *end = buffer;

    for (int count = rand_r(seed) % 7; count > 0; count--)
        end = stpcpy(end, parts[rand_r(seed) % choices]);
    return (struct bytes){buffer, (size_t)(end - buffer)};
}

static void a_set_finds_what_trying_each_glob_finds(void **state)
{
    /* Names are made of the first five. */
    const char *const parts[] = {"a", "b", ":", "tenant:", "0123456789",
                                 "*", "*", "?", "[ab]",    "\\a"};
    static char buffers[200][80];
    struct bytes globs[COUNT_OF(buffers)];
    unsigned seed = 1;
    size_t found = 0;

    (void)state;
    for (int round = 0; round < 100; round++) {
        size_t count = rand_r(&seed) % COUNT_OF(globs);

        for (size_t i = 0; i < count; i++)
            globs[i] = random_word(buffers[i], parts, COUNT_OF(parts), &seed);

        struct globset *set = globset_build(globs, count);

        for (int i = 0; i < 300; i++) {
            char buffer[80];
            struct bytes name = random_word(buffer, parts, 5, &seed);
            size_t first = 0;

            while (first < count && !glob_match(globs[first], name, false))
                first++;
            assert_int_equal(globset_first(set, name), first < count ? first : GLOBSET_NONE);
            found += first < count && first > 20;
        }
        globset_free(set);
    }
    assert_true(found > 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(letter_case_is_ignored_only_on_request),
        cmocka_unit_test(the_empty_name_matches_a_single_star_only),
        cmocka_unit_test(patterns_that_invite_backtracking_end),
        cmocka_unit_test(a_set_finds_what_trying_each_glob_finds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
