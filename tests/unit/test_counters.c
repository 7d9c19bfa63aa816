/* The stamps, counters and sizes that a slot is made of. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/util.h"
#include "hash.h"
#include "slot.h"

#define MINUTE_MS 60000ULL

static uint32_t draw(void)
{
    static uint64_t draws;

    return hash_mix(hash_mix(1, ++draws), 0) >> 32;
}

static void fresh_stamps_keep_the_millisecond_across_the_wrap(void **state)
{
    (void)state;
    assert_true(((CLOCK_START_MS + 5000) & STAMP_MASK) < (CLOCK_START_MS & STAMP_MASK));
    for (uint64_t then = CLOCK_START_MS; then < CLOCK_START_MS + 5000; then++) {
        assert_int_not_equal(stamp_now(then), STAMP_NONE);
        assert_true(stamp_now(then) < 1U << 24);
        for (uint64_t age = 0; age <= STAMP_SWEEP_MS; age = age * 3 + 1)
            assert_int_equal(stamp_age(stamp_now(then), then + age), age);
    }
}

static void a_stamp_written_after_the_reader_took_the_time_is_new(void **state)
{
    (void)state;
    for (uint64_t ahead = 1; ahead <= STAMP_AHEAD; ahead *= 2) {
        assert_int_equal(stamp_age(stamp_now(CLOCK_START_MS + ahead), CLOCK_START_MS), 0);
        assert_int_equal(stamp_time(stamp_now(CLOCK_START_MS + ahead), CLOCK_START_MS),
                         CLOCK_START_MS + ahead);
    }
}

/* Two years pass every scale's wrap several times. */
static void a_swept_stamp_never_comes_round_young(void **state)
{
    (void)state;
    for (int round = 0; round < 8; round++) {
        uint64_t then = CLOCK_START_MS + draw();
        uint32_t stamp = stamp_now(then);

        for (uint64_t age = 0; age < 2 * 365ULL * 1440 * MINUTE_MS;) {
            age += round % 2 ? STAMP_SWEEP_MS : draw() % STAMP_SWEEP_MS;
            stamp = stamp_aged(stamp, then + age);
            uint64_t expected = MIN(age, STAMP_MAX_AGE_MS);
            assert_in_range(stamp_age(stamp, then + age), expected, expected + expected / 10000);
        }
    }
    assert_int_equal(stamp_aged(STAMP_NONE, CLOCK_START_MS), STAMP_NONE);
}

static void ages_from_before_the_start_keep_their_order(void **state)
{
    uint64_t later = UINT64_MAX;

    (void)state;
    for (uint64_t age = 0; age < STAMP_MAX_AGE_MS; age += age / 16 + 1) {
        uint64_t time = stamp_time(stamp_ago(age, CLOCK_START_MS), CLOCK_START_MS);

        assert_true(time < later);
        later = time;
    }
    assert_in_range(stamp_age(stamp_ago(UINT64_MAX, CLOCK_START_MS), CLOCK_START_MS),
                    STAMP_MAX_AGE_MS, STAMP_MAX_AGE_MS + 4096);
}

static void lfu_grows_with_the_documented_probability(void **state)
{
    static const uint32_t factors[] = {0, 1, 10, 100, 1000000};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        for (uint32_t counter = 0; counter < LFU_MAX; counter++) {
            double chance = 1 / (MAX(0.0, counter - 5.0) * factors[i] + 1);
            uint32_t last_winner = ceil(chance * 0x1p32) - 1;

            assert_int_equal(lfu_grow(counter, factors[i], last_winner), counter + 1);
            if (chance < 1)
                assert_int_equal(lfu_grow(counter, factors[i], last_winner + 1), counter);
        }
        assert_int_equal(lfu_grow(LFU_MAX, factors[i], 0), LFU_MAX);
    }
    assert_int_equal(lfu_grow(200, INT32_MAX, 1), 200);
}

static void lfu_means_match_a_real_server(void **state)
{
    /* Measured on Redis 8.8, after 1,000 reads of each key. */
    static const double means[][2] = {{0, 255}, {1, 49.2}, {10, 19.2}, {100, 9.8}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(means); i++) {
        double sum = 0;

        for (int key = 0; key < 500; key++) {
            uint32_t counter = LFU_INITIAL;

            for (int read = 0; read < 1000; read++)
                counter = lfu_grow(counter, means[i][0], draw());
            sum += counter;
        }
        assert_float_equal(sum / 500, means[i][1], means[i][1] * 0.03);
    }
}

/* Redis keeps a key's last minute on the clock, and compares it with the present one. */
static void lfu_decays_by_the_minute_marks_passed(void **state)
{
    (void)state;
    for (int round = 0; round < 100000; round++) {
        uint64_t now = CLOCK_START_MS + draw() / 1000 * 1000ULL;
        uint64_t idle = draw() % 20000 * 1000ULL + draw() % 2;
        uint32_t counter = draw() % 256, period = 1 + draw() % 5;
        uint64_t lost = (now / MINUTE_MS - (now - idle) / MINUTE_MS) / period;

        assert_int_equal(lfu_decay(counter, period, idle, now), counter - MIN(lost, counter));
        assert_int_equal(lfu_decay(counter, 0, idle, now), counter);
    }
}

static void a_slot_decays_from_its_last_access(void **state)
{
    struct lfu_params lfu = {.decay_minutes = 2};
    struct slot slot = {.freq = 20, .accessed = stamp_now(CLOCK_START_MS)};

    (void)state;
    assert_int_equal(slot_freq(&slot, &lfu, CLOCK_START_MS + 2 * MINUTE_MS - 1), 20);
    assert_int_equal(slot_freq(&slot, &lfu, CLOCK_START_MS + 7 * MINUTE_MS), 17);
    slot.accessed = STAMP_NONE;
    assert_int_equal(slot_freq(&slot, &lfu, CLOCK_START_MS + 7 * MINUTE_MS), 20);
}

static void tallies_are_exact_at_first_and_then_unbiased(void **state)
{
    double sum = 0, squares = 0;

    (void)state;
    for (int key = 0; key < 1000; key++) {
        uint32_t tally = 0;

        for (unsigned count = 1; count <= 3000; count++) {
            tally = tally_grow(tally, SLOT_READS_MAX, draw());
            if (count <= 16)
                assert_int_equal(tally_value(tally), count);
        }
        sum += tally_value(tally) / 3000.0;
        squares += pow(tally_value(tally) / 3000.0 - 1, 2);
    }
    assert_float_equal(sum / 1000, 1, 0.025);
    assert_true(sqrt(squares / 1000) < 0.25);
    assert_int_equal(tally_grow(SLOT_READS_MAX, SLOT_READS_MAX, 0), SLOT_READS_MAX);
    assert_int_equal(tally_grow(SLOT_WRITES_MAX, SLOT_WRITES_MAX, 0), SLOT_WRITES_MAX);
}

static void sizes_are_close_for_one_key_and_right_on_average(void **state)
{
    (void)state;
    for (uint64_t bytes = 32; bytes < 1ULL << 35; bytes += bytes / 7 + 1) {
        double sum = 0;

        for (int dither = 128; dither < 65536; dither += 256) {
            uint64_t size = size_decode(size_encode(bytes, dither));

            assert_in_range(size, bytes - bytes / 8, bytes + bytes / 8);
            sum += size;
        }
        assert_float_equal(sum / 256 / bytes, 1, 0.001);
    }
    assert_int_equal(size_encode(0, 0), 1); /* 0 would mean "unknown" */
    assert_int_equal(size_encode(1ULL << 44, UINT16_MAX), 255);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fresh_stamps_keep_the_millisecond_across_the_wrap),
        cmocka_unit_test(a_stamp_written_after_the_reader_took_the_time_is_new),
        cmocka_unit_test(a_swept_stamp_never_comes_round_young),
        cmocka_unit_test(ages_from_before_the_start_keep_their_order),
        cmocka_unit_test(lfu_grows_with_the_documented_probability),
        cmocka_unit_test(lfu_means_match_a_real_server),
        cmocka_unit_test(lfu_decays_by_the_minute_marks_passed),
        cmocka_unit_test(a_slot_decays_from_its_last_access),
        cmocka_unit_test(tallies_are_exact_at_first_and_then_unbiased),
        cmocka_unit_test(sizes_are_close_for_one_key_and_right_on_average),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
