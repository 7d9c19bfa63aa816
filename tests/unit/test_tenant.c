#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "hash.h"
#include "quota/tenant.h"

/* Last, since it has a macro named fail. */
#include <cmocka.h>

#define NOW_MS    100000
#define KEY_BYTES 100

static struct key_id key(uint64_t seed, uint64_t number)
{
    return (struct key_id){hash_mix(hash_mix(seed, 0), number), 0, bytes_of("name")};
}

static struct tenant tenant_of(const struct rule *rule, int keys, uint64_t seed)
{
    struct tenant tenant = {.rule = rule,
                            .ledger = {.room = 1000, .quota_bytes = rule->quota_bytes},
                            .passed_ms = NOW_MS - 1,
                            .checked_ms = NOW_MS};

    for (int i = 0; i < keys; i++)
        ledger_note(&tenant.ledger, key(seed, i), KEY_BYTES, 1);
    return tenant;
}

static double settled_excess(struct tenant *tenant, uint64_t now_ms)
{
    tenant_excess(tenant, 0, now_ms);
    return tenant_excess(tenant, 0, now_ms);
}

static void a_tenant_must_be_over_twice_and_is_then_held_just_under(void **state)
{
    const struct rule rule = {.quota_bytes = 100 * KEY_BYTES};
    struct tenant tenant = tenant_of(&rule, 100, 1);

    (void)state;
    assert_true(settled_excess(&tenant, NOW_MS) == 0);
    assert_true(tenant_excess(&tenant, 1e9, NOW_MS) == 0);
    ledger_note(&tenant.ledger, key(1, 100), KEY_BYTES, 1);
    assert_true(settled_excess(&tenant, NOW_MS) == 0);
    tenant.checked_ms = NOW_MS + 1;
    assert_true(tenant_excess(&tenant, 0, NOW_MS + 1) == 0);
    assert_true(fabs(tenant_excess(&tenant, 0, NOW_MS + 1) - 2 * KEY_BYTES) < 1);
    assert_true(fabs(tenant_excess(&tenant, 1e9, NOW_MS + 1) - 9 * KEY_BYTES) < 1);

    for (int i = 0; i < 20; i++)
        tenant_forget(&tenant, key(1, i).hash);
    assert_true(settled_excess(&tenant, NOW_MS + 1) == 0);
    assert_false(tenant_is_held(&tenant));
    tenant_clear(&tenant);
}

static void doubtful_figures_are_checked_before_they_cost_a_key(void **state)
{
    const struct rule rule = {.quota_bytes = 100 * KEY_BYTES};
    struct tenant tenant = tenant_of(&rule, 150, 1);

    (void)state;
    tenant.unseen = 51;
    assert_true(settled_excess(&tenant, NOW_MS) == 0);
    assert_true(tenant_needs_check(&tenant, false, NOW_MS));

    tenant.unseen = 0;
    assert_false(tenant_needs_check(&tenant, false, NOW_MS));
    assert_true(settled_excess(&tenant, NOW_MS + 60000) == 0);
    assert_true(tenant_needs_check(&tenant, false, NOW_MS + 60000));

    tenant.passed_ms = 0;
    assert_true(settled_excess(&tenant, NOW_MS + 1) == 0);
    assert_true(tenant_needs_check(&tenant, false, NOW_MS + 1));
    tenant.checked_ms = NOW_MS + 2;
    assert_true(settled_excess(&tenant, NOW_MS + 3) > 0);
    tenant_clear(&tenant);
}

static void keys_that_may_have_shrunk_wait_for_a_check_unless_that_never_ends(void **state)
{
    const struct rule rule = {.quota_bytes = 100 * KEY_BYTES};
    struct tenant tenant = tenant_of(&rule, 150, 1);

    (void)state;
    for (uint64_t now_ms = NOW_MS; now_ms <= NOW_MS + 1000; now_ms += 200) {
        tenant.checked_ms = tenant.ended_ms = now_ms;
        tenant_shake(&tenant, now_ms + 1);
        assert_int_equal(settled_excess(&tenant, now_ms + 2) > 0, now_ms == NOW_MS + 1000);
    }
    assert_true(settled_excess(&tenant, NOW_MS + 1200) == 0);
    assert_true(tenant_needs_check(&tenant, false, NOW_MS + 1200));
    tenant_clear(&tenant);
}

static void sampling_error_costs_no_key(void **state)
{
    const struct rule rule = {.quota_bytes = 20000 * KEY_BYTES};
    int overestimated = 0;

    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct tenant within = tenant_of(&rule, 19990, seed);
        struct tenant over = tenant_of(&rule, 22000, seed);

        overestimated += tenant_fill(&within) > 1;
        assert_true(settled_excess(&within, NOW_MS) == 0);
        assert_true(settled_excess(&over, NOW_MS) > 0);
        tenant_clear(&within);
        tenant_clear(&over);
    }
    assert_true(overestimated >= 3);
}

static void measuring_only_some_of_a_flood_keeps_the_totals_true(void **state)
{
    const int live = 50000;
    struct ledger ledger = {.room = 16384};
    int measured = 0;

    (void)state;
    for (int i = 0; i < 4 * live; i++) {
        float chance = ledger_draw(&ledger, key(1, i).hash, 0.01);

        if (chance > 0)
            ledger_note(&ledger, key(1, i), KEY_BYTES, chance);
        if (i >= live)
            ledger_forget(&ledger, key(1, i - live).hash);
        measured += chance > 0;
    }
    assert_true(measured < 2 * live);
    assert_true(fabs(ledger.bytes / (live * KEY_BYTES) - 1) < 0.04);
    ledger_clear(&ledger);
}

static void a_full_roster_knows_that_it_lacks_names(void **state)
{
    struct tenant tenant = {.roster_room = 10000, .roster_whole = true};

    (void)state;
    for (int i = 0; i < 1000; i++) {
        keyset_add(&tenant.roster, key(1, i));
        tenant_trim_roster(&tenant, 4, i);
        assert_true(tenant.roster.memory <= tenant.roster_room);
        assert_int_equal(tenant.roster_whole, tenant.roster.count == (size_t)i + 1);
    }
    tenant_clear(&tenant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tenant_must_be_over_twice_and_is_then_held_just_under),
        cmocka_unit_test(doubtful_figures_are_checked_before_they_cost_a_key),
        cmocka_unit_test(keys_that_may_have_shrunk_wait_for_a_check_unless_that_never_ends),
        cmocka_unit_test(sampling_error_costs_no_key),
        cmocka_unit_test(measuring_only_some_of_a_flood_keeps_the_totals_true),
        cmocka_unit_test(a_full_roster_knows_that_it_lacks_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
