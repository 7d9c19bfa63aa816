#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/util.h"
#include "traffic/prefix.h"

static void ids_are_folded_and_words_are_kept(void **state)
{
    static const char *const cases[][2] = {
        {"user:1842:cart", "user:*:cart"},
        {"session:9f86d081884c7d659a2feaa0c55ad015", "session:*"},
        {"order:123e4567-e89b-12d3-a456-426614174000:items", "order:*:items"},
        {"order:abcdefab-abcd-abcd-abcd-abcdefabcdef:items", "order:*:items"},
        {"token:dGhpc0lzQVRva2VuX3g5-Zk3Q:scope", "token:*:scope"},
        {"rl:10.0.12.7:2024-05-01", "rl:*:*"},
        {"mail:ann@example.org:unread", "mail:*:unread"},
        {"api:v2:getUserProfileById:77", "api:v2:getUserProfileById:*"},
        {"s3:object:5", "s3:object:*"},
        {"{user17}:followers", "{user*}:followers"},
        {"key:000000012345", "key:*"},
        {"key7", "key*"},
        {"user_17_cart", "user_*_cart"},
        {"/products/991/reviews?page=a:b", "/products/*/reviews*"},
        {"App::Model::12", "App::Model::*"},
        {"blob:\x01:\xff:x", "blob:*"},
        {"商品:12:名", "商品:*:名"},
        {"user:alice", "user:*"},
        {"cache_homepage", "cache_*"},
        {"leaderboard", "*"},
        {"a:b:c:d:e:f:g:h", "a:b:c:d:e:f:*"},
        {"", "*"},
    };
    char out[PREFIX_MAX + 1];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        out[prefix_fold(bytes_of(cases[i][0]), out).len] = '\0';
        assert_string_equal(out, cases[i][1]);
    }
}

static void a_last_word_can_be_kept(void **state)
{
    char out[PREFIX_MAX];

    (void)state;
    assert_true(bytes_is(prefix_fold_ids(bytes_of("user:alice:cart"), out), "user:alice:cart"));
    assert_true(bytes_is(prefix_fold_ids(bytes_of("user:1"), out), "user:*"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_folded_and_words_are_kept),
        cmocka_unit_test(a_last_word_can_be_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
