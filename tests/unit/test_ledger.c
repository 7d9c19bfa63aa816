#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/util.h"
#include "hash.h"
#include "quota/ledger.h"

static struct key_id key(uint64_t seed, uint64_t number)
{
    return (struct key_id){hash_mix(hash_mix(seed, 0), number), 0, bytes_of("name")};
}

static void a_keyset_agrees_with_a_plain_array(void **state)
{
    static bool present[3000];
    struct keyset set = {0};
    size_t count = 0;
    unsigned seed = 1;

    (void)state;
    for (int step = 0; step < 200000; step++) {
        size_t number = rand_r(&seed) % COUNT_OF(present);
        struct key_id id = key(1, number);
        bool add = rand_r(&seed) % 100 < (step / 25000 % 2 ? 1 : 90);
        const struct member *member = keyset_find(&set, id.hash);

        assert_int_equal(member != NULL, present[number]);
        assert_true(!member || bytes_equal(member_id(member).name, id.name));
        if (add)
            keyset_add(&set, id);
        else
            keyset_remove(&set, id.hash);
        count += add - present[number];
        present[number] = add;
        assert_int_equal(set.count, count);
    }
    keyset_clear(&set);
}

static void a_small_tenant_is_counted_exactly(void **state)
{
    struct ledger ledger = {.room = 1000};

    (void)state;
    for (int pass = 1; pass <= 3; pass++)
        for (int i = 0; i < 1000; i++)
            ledger_note(&ledger, key(1, i), 100 * pass, 1);
    ledger_forget(&ledger, key(1, 7).hash);
    ledger_forget(&ledger, key(1, 7).hash);
    ledger_correct(&ledger, key(1, 7).hash, 5000);
    ledger_correct(&ledger, key(1, 8).hash, 301);
    assert_true(ledger.keys == 999 && ledger.bytes == 999 * 300 + 1);
    assert_true(ledger_error(&ledger) == 0);
    ledger_clear(&ledger);
}

/* Half of the bytes are in one key of each 5,000. */
static uint64_t skewed_size(int number)
{
    return number % 5000 ? 50 + number % 100 : 500000;
}

static void a_large_tenant_is_estimated_within_the_stated_error(void **state)
{
    const int live = 40000;

    (void)state;
    for (uint64_t seed = 1; seed <= 5; seed++) {
        struct ledger ledger = {.room = 4096};
        double bytes = 0;

        for (int i = 0; i < 3 * live; i++) {
            ledger_note(&ledger, key(seed, i), skewed_size(i), 1);
            bytes += (double)skewed_size(i);
            if (i >= live) {
                ledger_forget(&ledger, key(seed, i - live).hash);
                bytes -= (double)skewed_size(i - live);
            }
            assert_true(ledger.sample.count <= 2 * ledger.room);
        }
        assert_true(fabs(ledger.bytes - bytes) < 3 * ledger_error(&ledger));
        assert_true(ledger_error(&ledger) < 0.015 * bytes);
        assert_true(fabs(ledger.keys - live) < 0.05 * live);
        assert_false(ledger_is_worn(&ledger));
        ledger_clear(&ledger);
    }
}

static void a_tenant_at_its_quota_is_precise_with_little_room(void **state)
{
    struct ledger ledger = {.room = 64, .quota_bytes = 5000000};

    (void)state;
    for (int i = 0; i < 50000; i++)
        ledger_note(&ledger, key(1, i), 100, 1);
    assert_true(fabs(ledger.bytes - 5e6) < 0.05 * 5e6);
    assert_true(ledger_error(&ledger) < 0.02 * 5e6);
    ledger_clear(&ledger);
}

static void a_worn_sample_is_made_good_by_noting_again(void **state)
{
    struct ledger ledger = {.room = 1000};

    (void)state;
    for (int i = 0; i < 50000; i++)
        ledger_note(&ledger, key(1, i), 100, 1);
    for (int i = 500; i < 50000; i++)
        ledger_forget(&ledger, key(1, i).hash);
    assert_true(ledger_is_worn(&ledger));
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < 500; i++)
            ledger_note(&ledger, key(1, i), 100, 1);
    assert_false(ledger_is_worn(&ledger));
    assert_true(fabs(ledger.bytes - 50000) < 1);
    ledger_clear(&ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_keyset_agrees_with_a_plain_array),
        cmocka_unit_test(a_small_tenant_is_counted_exactly),
        cmocka_unit_test(a_large_tenant_is_estimated_within_the_stated_error),
        cmocka_unit_test(a_tenant_at_its_quota_is_precise_with_little_room),
        cmocka_unit_test(a_worn_sample_is_made_good_by_noting_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
