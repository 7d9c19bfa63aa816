#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "evict/pool.h"
#include "hash.h"

static void add(struct pool *pool, uint64_t id, double score, struct bytes name)
{
    struct candidate *candidate = candidate_new(0, name, hash_mix(1, id));

    candidate->score = score;
    pool_add(pool, candidate);
}

static void a_full_pool_keeps_the_lowest_scores_once_each_in_order(void **state)
{
    struct pool pool = {.capacity = 1000};

    (void)state;
    for (uint64_t i = 0; i < 40000; i++) {
        uint64_t id = i * 7919 % 20000;

        add(&pool, id, (double)id, bytes_of("k"));
        assert_true(pool_count(&pool) <= 1000);
    }
    assert_int_equal(heap_count_up_to(&pool.heap, 99, 1000), 100);
    assert_int_equal(heap_count_up_to(&pool.heap, 99, 10), 10);
    for (int id = 0; id < 300; id++) {
        struct candidate *candidate = pool_take(&pool);

        assert_int_equal((int)candidate->score, id);
        assert_false(pool_has(&pool, candidate->hash));
        free(candidate);
    }
    pool_clear(&pool);
    assert_null(pool_take(&pool));
}

static void equal_scores_and_long_names_stay_within_bounds(void **state)
{
    static char name[100000];
    struct pool pool = {.capacity = 1000};

    (void)state;
    for (uint64_t id = 0; id < 5000; id++)
        add(&pool, id, 1, bytes_of("k"));
    assert_in_range(pool_count(&pool), 500, 1000);
    pool_clear(&pool);
    for (uint64_t id = 0; id < 500; id++)
        add(&pool, id, 1, (struct bytes){name, sizeof(name)});
    assert_in_range(pool_count(&pool), 20, 45);
    pool_clear(&pool);
}

static void a_hash_set_agrees_with_an_array(void **state)
{
    struct hashset set = {0};
    bool present[512] = {false};

    (void)state;
    for (uint64_t i = 0; i < 200000; i++) {
        uint64_t random = hash_mix(7, i);
        size_t id = random % 512;
        uint64_t hash =
            id << 32 | (uint32_t)(id % 7 * 9 - 20); /* few homes, some at the table's end */

        assert_int_equal(hashset_has(&set, hash), present[id]);
        present[id] = random >> 40 & 1;
        if (present[id])
            hashset_add(&set, hash);
        else
            hashset_remove(&set, hash);
    }
    hashset_clear(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_pool_keeps_the_lowest_scores_once_each_in_order),
        cmocka_unit_test(equal_scores_and_long_names_stay_within_bounds),
        cmocka_unit_test(a_hash_set_agrees_with_an_array),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
