#include "report/recent.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/util.h"
#include "hash.h"

#define SET_SLOTS (2 * RECENT_NAMES)

/* Two sets of hashes. When the one that takes names is half full, the other is emptied for them. */
struct recent {
    uint64_t seed;
    size_t count;
    uint64_t sets[2][SET_SLOTS];
};

struct recent *recent_open(void)
{
    struct recent *recent = must(calloc(1, sizeof(*recent)));

    recent->seed = clock_us();
    return recent;
}

void recent_close(struct recent *recent)
{
    free(recent);
}

/* hash_key() alone would skip the middle of a long name. Never 0, which marks a free place. */
static uint64_t hash_whole(uint64_t hash, int db, struct bytes name)
{
    for (size_t at = 0; at <= name.len; at += HASH_SPAN)
        hash = hash_key(hash, db, name.data + at, MIN(name.len - at, HASH_SPAN));
    return hash ? hash : 1;
}

static uint64_t *place_of(uint64_t *set, uint64_t hash)
{
    size_t at = hash % SET_SLOTS;

    while (set[at] && set[at] != hash)
        at = (at + 1) % SET_SLOTS;
    return &set[at];
}

bool recent_add(struct recent *recent, int db, struct bytes name)
{
    uint64_t hash = hash_whole(recent->seed, db, name);
    size_t current = recent->count / RECENT_NAMES % 2;
    uint64_t *place = place_of(recent->sets[current], hash);

    if (*place || *place_of(recent->sets[!current], hash))
        return false;
    *place = hash;
    if (++recent->count % RECENT_NAMES == 0)
        memset(recent->sets[!current], 0, sizeof(recent->sets[0]));
    return true;
}
