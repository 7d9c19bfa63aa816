#include "evict/pool.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

/* Long names fill a pool before its capacity does. */
#define MAX_NAME_BYTES (4U << 20)

/* The score is repeated here so that sifting the heap touches no candidate. */
struct pool_entry {
    double score;
    struct candidate *candidate;
};

struct candidate *candidate_new(int db, struct bytes name, uint64_t hash)
{
    struct candidate *candidate = must(malloc(sizeof(*candidate) + name.len));

    *candidate = (struct candidate){.key.cost = 1, .hash = hash, .db = db, .len = name.len};
    memcpy(candidate->name, name.data, name.len);
    return candidate;
}

static void sink(struct pool *pool, size_t at)
{
    struct pool_entry entry = pool->heap[at];

    for (size_t child; (child = 2 * at + 1) < pool->count; at = child) {
        child += child + 1 < pool->count && pool->heap[child + 1].score < pool->heap[child].score;
        if (entry.score <= pool->heap[child].score)
            break;
        pool->heap[at] = pool->heap[child];
    }
    pool->heap[at] = entry;
}

static void forget(struct pool *pool, const struct candidate *candidate)
{
    hashset_remove(&pool->members, candidate->hash);
    pool->name_bytes -= candidate->len;
}

void pool_filter(struct pool *pool, bool (*keep)(void *context, struct candidate *candidate),
                 void *context)
{
    size_t kept = 0;

    for (size_t i = 0; i < pool->count; i++) {
        struct candidate *candidate = pool->heap[i].candidate;

        if (keep(context, candidate)) {
            pool->heap[kept++] = (struct pool_entry){candidate->score, candidate};
        } else {
            forget(pool, candidate);
            free(candidate);
        }
    }
    pool->count = kept;
    for (size_t i = kept / 2; i-- > 0;)
        sink(pool, i);
}

struct trim {
    double ceiling;
    size_t ties_to_drop;
};

static bool keep_promising(void *context, struct candidate *candidate)
{
    struct trim *trim = context;

    if (candidate->score == trim->ceiling && trim->ties_to_drop) {
        trim->ties_to_drop--;
        return false;
    }
    return candidate->score <= trim->ceiling;
}

/* Drops about the highest quarter, so that the cost is spread over many additions. */
static void trim(struct pool *pool)
{
    double scores[32];

    for (size_t i = 0; i < COUNT_OF(scores); i++)
        scores[i] = pool->heap[i * pool->count / COUNT_OF(scores)].score;
    qsort(scores, COUNT_OF(scores), sizeof(scores[0]), compare_doubles);
    pool_filter(pool, keep_promising,
                &(struct trim){scores[COUNT_OF(scores) * 3 / 4], pool->count / 8 + 1});
}

void pool_add(struct pool *pool, struct candidate *candidate)
{
    if (pool_has(pool, candidate->hash)) {
        free(candidate);
        return;
    }
    if (pool->count >= pool->capacity || (pool->name_bytes > MAX_NAME_BYTES && pool->count > 4))
        trim(pool);
    if (pool->count == pool->room) {
        pool->room = MAX(16, 2 * pool->room);
        pool->heap = must(reallocarray(pool->heap, pool->room, sizeof(*pool->heap)));
    }
    hashset_add(&pool->members, candidate->hash);
    pool->name_bytes += candidate->len;

    size_t at = pool->count++;
    for (; at && pool->heap[(at - 1) / 2].score > candidate->score; at = (at - 1) / 2)
        pool->heap[at] = pool->heap[(at - 1) / 2];
    pool->heap[at] = (struct pool_entry){candidate->score, candidate};
}

bool pool_has(const struct pool *pool, uint64_t hash)
{
    return hashset_has(&pool->members, hash);
}

double pool_lowest(const struct pool *pool)
{
    return pool->count ? pool->heap[0].score : INFINITY;
}

size_t pool_count_up_to(const struct pool *pool, double ceiling, size_t enough)
{
    size_t stack[2 * 64] = {0};
    size_t found = 0;

    for (size_t depth = 1; depth && found < enough;) {
        size_t at = stack[--depth];

        if (at < pool->count && pool->heap[at].score <= ceiling) {
            found++;
            stack[depth++] = 2 * at + 1;
            stack[depth++] = 2 * at + 2;
        }
    }
    return found;
}

struct candidate *pool_take(struct pool *pool)
{
    if (!pool->count)
        return NULL;
    struct candidate *candidate = pool->heap[0].candidate;

    pool->heap[0] = pool->heap[--pool->count];
    sink(pool, 0);
    __builtin_prefetch(pool->heap[0].candidate);
    forget(pool, candidate);
    return candidate;
}

void pool_clear(struct pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        free(pool->heap[i].candidate);
    free(pool->heap);
    hashset_clear(&pool->members);
    *pool = (struct pool){.capacity = pool->capacity};
}
