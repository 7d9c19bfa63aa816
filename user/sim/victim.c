/* The two ways in which a simulated cache picks a victim. */
#include <stdlib.h>

#include "sim/cache.h"

#define SERVER_POOL     16
#define SERVER_CLOCK_MS 1000

/* Puts the lowest `wanted` of the candidates first, in order. */
static void sort_lowest(struct cache *cache, struct candidate *all, size_t count, size_t wanted)
{
    while (count > 12) {
        double pivot = all[((cache_random(cache) >> 32) * count) >> 32].score;
        size_t below = 0;

        /* No branch on the scores: it would be mispredicted half the time. */
        for (size_t i = 0; i < count; i++) {
            struct candidate moved = all[i];

            all[i] = all[below];
            all[below] = moved;
            below += moved.score < pivot || (moved.score == pivot && (i & 1));
        }
        if (below < wanted)
            sort_lowest(cache, all + below, count - below, wanted - below);
        count = below;
    }
    for (size_t i = 1; i < count; i++) {
        struct candidate moved = all[i];
        size_t at = i;

        for (; at > 0 && all[at - 1].score > moved.score; at--)
            all[at] = all[at - 1];
        all[at] = moved;
    }
}

static void reserve_pool(struct cache *cache, size_t count)
{
    if (count <= cache->pool_capacity)
        return;
    cache->pool_capacity = 2 * count;
    cache->pool = must(reallocarray(cache->pool, cache->pool_capacity, sizeof(*cache->pool)));
}

static size_t samples_of(const struct cache *cache)
{
    return MAX(cache->options->samples, cache->options->contender.policy->ranking->min_samples);
}

/* The daemon sweeps the keyspace with SCAN, and of each `samples` keys it takes the worst one. */
static void sweep(struct cache *cache)
{
    struct shelf *shelf = &cache->evictable;

    reserve_pool(cache, shelf->count);
    cache->context.salt++;
    for (size_t i = 0; i < shelf->count; i++) {
        struct resident *resident = &shelf->residents[i];

        if (cache->heat && i + 16 < shelf->count)
            __builtin_prefetch(resident[16].far);
        cache->pool[i] = (struct candidate){cache_score(cache, resident), resident->key};
    }
    cache->pool_next = cache->written = 0;
    cache->pool_count = howmany(shelf->count, samples_of(cache));
    sort_lowest(cache, cache->pool, shelf->count, cache->pool_count);
}

struct resident *victim_of_keyheat(struct cache *cache)
{
    /* The daemon looks at more keys when more bytes have to go. */
    if (cache->heat && cache->written > cache->limit / samples_of(cache) * 2)
        cache->pool_next = cache->pool_count;
    while (cache->pool_next < cache->pool_count) {
        uint32_t key = cache->pool[cache->pool_next++].key;
        struct resident *resident = cache_find(cache, key);

        if (resident && !(cache->places[key] & 1) &&
            cache_score(cache, resident) <= cache->pool[cache->pool_count - 1].score)
            return resident;
    }
    sweep(cache);
    return cache_find(cache, cache->pool[cache->pool_next++].key);
}

/* The server's LRU clock ticks once a second, and its LFU breaks no ties. */
static double server_score(const struct cache *cache, const struct slot *slot)
{
    uint64_t now_ms = cache->context.now_ms;

    if (cache->options->contender.policy->ranking == &ranking_lfu)
        return slot_freq(slot, &cache->context.lfu, now_ms);
    uint64_t idle = now_ms / SERVER_CLOCK_MS - stamp_time(slot->accessed, now_ms) / SERVER_CLOCK_MS;
    return -(double)idle;
}

/* The pool is in falling order. Of equal scores the earlier one goes first, and none is renewed. */
static void offer_to_server(struct cache *cache, struct candidate offer)
{
    struct candidate *pool = cache->pool;
    size_t at = 0;

    while (at < cache->pool_count && pool[at].score > offer.score)
        at++;
    if (cache->pool_count < SERVER_POOL) {
        memmove(pool + at + 1, pool + at, (cache->pool_count++ - at) * sizeof(*pool));
        pool[at] = offer;
    } else if (at > 0) {
        memmove(pool, pool + 1, (at - 1) * sizeof(*pool));
        pool[at - 1] = offer;
    }
}

struct resident *victim_of_server(struct cache *cache)
{
    const struct shelf *shelf = &cache->evictable;

    reserve_pool(cache, SERVER_POOL);
    for (;;) {
        for (size_t i = 0; i < MIN((size_t)cache->options->samples, shelf->count); i++) {
            struct resident *one =
                &shelf->residents[((cache_random(cache) >> 32) * shelf->count) >> 32];

            offer_to_server(cache, (struct candidate){server_score(cache, &one->own), one->key});
        }
        while (cache->pool_count) {
            struct resident *resident = cache_find(cache, cache->pool[--cache->pool_count].key);

            if (resident)
                return resident;
        }
    }
}
