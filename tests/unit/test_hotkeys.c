#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>
#undef fail

#include <math.h>

#include "base/clock.h"
#include "touch.h"
#include "traffic/hotkeys.h"
#include "traffic/rate.h"

#define KEYS    200000
#define TICK_MS 100

/* A server in miniature: touches go to the exact counters, and a sample goes to the hot keys. */
static struct board board;
static struct hotkeys *hot;
static uint64_t now_ms;
static double cumulative[KEYS];

static int set_up(void **state)
{
    (void)state;
    memset(&board, 0, sizeof(board));
    board.tap.one_in = 8;
    now_ms = CLOCK_START_MS;
    hot = hotkeys_new(&board.watch, now_ms);
    for (int i = 0; i < KEYS; i++)
        cumulative[i] = (i ? cumulative[i - 1] : 0) + pow(i + 1, -0.99);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    hotkeys_free(hot);
    return 0;
}

static uint32_t zipf(void)
{
    double wanted = (double)(board_random(&board) >> 11) * 0x1p-53 * cumulative[KEYS - 1];
    uint32_t low = 0;

    for (uint32_t high = KEYS - 1; low < high;) {
        uint32_t middle = (low + high) / 2;

        if (cumulative[middle] < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A key's name is the bytes of its number, and the numbers from KEYS on do not exist. */
static void touch(uint32_t key, enum touch kind)
{
    struct touch_event event = {
        .kind = kind,
        .name = {(const char *)&key, sizeof(key)},
        .hash = hash_key(1, 0, (const char *)&key, sizeof(key)),
        .now_ms = now_ms,
        .weight = touch_weight(&board),
        .before.state = key < KEYS ? SLOT_LIVE : SLOT_GHOST,
    };

    watch_touch(&board.watch, table_tag(event.hash), &event.before, kind);
    if (event.weight)
        hotkeys_sample(hot, &event, key >= KEYS, now_ms);
}

static uint32_t key_of(const struct row *row)
{
    uint32_t key;

    memcpy(&key, row->name, sizeof(key));
    return key;
}

/* 80,000 Zipf reads a second, and `extra` touches of `key` in each millisecond. */
static void run(int ms, uint32_t *counts, uint32_t key, enum touch kind, int extra)
{
    while (ms--) {
        for (int i = 0; i < 80; i++) {
            uint32_t read = zipf();

            touch(read, TOUCH_READ);
            if (counts)
                counts[read]++;
        }
        for (int i = 0; i < extra; i++)
            touch(key, kind);
        if (++now_ms % TICK_MS == 0)
            hotkeys_poll(hot, now_ms);
    }
}

static struct rows ranked(enum row_order order, size_t limit)
{
    struct rows rows = {0};

    hotkeys_list(hot, &rows, now_ms);
    rows_rank(&rows, order, limit);
    return rows;
}

static uint32_t leader(enum row_order order)
{
    struct rows rows = ranked(order, 1);
    uint32_t key = rows.count ? key_of(&rows.at[0]) : UINT32_MAX;

    rows_free(&rows);
    return key;
}

static void the_top_hundred_of_a_zipf_load_are_found_with_their_rates(void **state)
{
    (void)state;
    static uint32_t counts[KEYS];
    int found = 0;

    run(8000, counts, 0, TOUCH_READ, 0);

    struct rows rows = ranked(BY_READS, 100);

    for (size_t i = 0; i < rows.count; i++) {
        uint32_t key = key_of(&rows.at[i]);

        found += key < 100;
        assert_true(fabs(rows.at[i].values[BY_READS] * 8 / counts[key] - 1) < 0.1);
    }
    assert_in_range(found, 95, 100);
    rows_free(&rows);
}

static void a_new_hot_key_leads_within_a_second_and_then_fades(void **state)
{
    (void)state;
    run(2000, NULL, 0, TOUCH_READ, 0);
    assert_int_equal(leader(BY_READS), 0);
    run(700, NULL, KEYS - 1, TOUCH_READ, 8);
    assert_int_equal(leader(BY_READS), KEYS - 1);
    /* A key that has long been watched at a low rate must not be held back by its past. */
    run(700, NULL, 90, TOUCH_READ, 10);
    assert_int_equal(leader(BY_READS), 90);
    run(700, NULL, KEYS + 1, TOUCH_READ, 1);
    assert_int_equal(leader(BY_MISSES), KEYS + 1);
    run(700, NULL, KEYS - 2, TOUCH_MODIFY, 1);
    assert_int_equal(leader(BY_WRITES), KEYS - 2);
    assert_int_equal(leader(BY_READS), 0);

    now_ms += 11000;
    hotkeys_poll(hot, now_ms);
    assert_int_equal(leader(BY_READS), UINT32_MAX);
    for (int bucket = 0; bucket < WATCH_BUCKETS; bucket++)
        assert_int_equal(board.watch.buckets[bucket].marks[0], 0);
}

static void a_burst_that_ends_before_its_samples_arrive_is_counted(void **state)
{
    (void)state;
    struct touch_event event = {.name = {"key", 3}, .hash = 1, .now_ms = now_ms, .weight = 1};

    for (int i = 0; i < 100; i++)
        hotkeys_sample(hot, &event, false, now_ms + 50);
    hotkeys_poll(hot, now_ms += 1000);

    struct rows rows = ranked(BY_READS, 1);

    assert_float_equal(rows.at[0].values[BY_READS], 100, 0.01);
    rows_free(&rows);
}

static void a_steady_rate_is_exact_at_any_pace_of_polls(void **state)
{
    (void)state;
    for (uint64_t pace_ms = 10; pace_ms < 3000; pace_ms *= 3) {
        struct rate rate = rate_start(now_ms);

        for (uint64_t ms = pace_ms; ms < 30000; ms += pace_ms) {
            rate_add(&rate, 3 * pace_ms, now_ms + ms - pace_ms, now_ms + ms);
            if (ms > 500)
                assert_float_equal(rate_per_s(&rate, now_ms + ms), 3000, 300);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_top_hundred_of_a_zipf_load_are_found_with_their_rates,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_new_hot_key_leads_within_a_second_and_then_fades, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_burst_that_ends_before_its_samples_arrive_is_counted,
                                        set_up, tear_down),
        cmocka_unit_test(a_steady_rate_is_exact_at_any_pace_of_polls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
