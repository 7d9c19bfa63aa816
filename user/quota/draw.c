#include "quota/draw.h"

#include <math.h>
#include <stdlib.h>

#include "base/turn.h"

/* Draws are fetched into the cache so many at a time, and others get the turn after so many. */
#define DRAWS_AHEAD    32
#define DRAWS_PER_TURN 2048
/* In a flood only the best of the draws are pooled: so many for each victim. */
#define GATE_MARGIN  1.25
#define GATE_SAMPLES 128

struct draw {
    struct books *books;
    struct book *book;
    struct sifter *sifter;
    double gate; /* no candidate that scores above it is worth pooling */
};

static void offer(const struct draw *draw, const struct member *member)
{
    struct books *books = draw->books;
    struct book *book = draw->book;
    struct tenant *tenant = &book->tenant;
    struct key_id key = member_id(member);
    const struct slot *slot = heat_find(books->daemon->heat, key.hash);
    bool gone = slot && slot->state == SLOT_GHOST;

    /* A key that is given a TTL is written, and so comes back. */
    if ((slot && scene_spares(&books->daemon->scene, slot)) ||
        hashset_has(&book->reaper.pretended, key.hash)) {
        keyset_remove(&tenant->roster, key.hash);
        tenant->roster_culled = true;
        book->fruitless = 0;
        return;
    }
    /* More names than keys means that some have gone unseen. */
    if (!slot || gone || (double)tenant->roster.count > 1.2 * tenant->ledger.keys + 16)
        books_query(books, book, key);
    if (gone)
        return;

    double cost =
        rules_have(books->rules, RULE_COST) ? rules_judge(books->rules, key.db, key.name).cost : 1;

    sifter_add(draw->sifter, &book->pool, draw->gate, key.db, key.name, key.hash, slot, cost);
}

/* By heat alone. `otherwise` if its score is not known yet, or if it may be spared. */
static double score_of(const struct draw *draw, uint64_t hash, double otherwise)
{
    const struct daemon *daemon = draw->books->daemon;
    const struct slot *slot = heat_find(daemon->heat, hash);

    if (!slot || slot->state != SLOT_LIVE || !slot->seen || slot->persistent)
        return otherwise;
    return daemon->settings.policy->ranking->score(&draw->sifter->context,
                                                   &(struct policy_key){.slot = *slot, .cost = 1});
}

static size_t pick(const struct draw *draw)
{
    return (books_random(draw->books) >> 32) * draw->book->tenant.roster.count >> 32;
}

/* Each step is done for all picks before the next, so that their cache misses overlap. */
static void offer_random(const struct draw *draw)
{
    const struct keyset *roster = &draw->book->tenant.roster;
    size_t picks[DRAWS_AHEAD];
    size_t count = 0;

    for (size_t i = 0; i < DRAWS_AHEAD; i++) {
        picks[i] = pick(draw);
        __builtin_prefetch(&roster->members[picks[i]]);
    }
    for (size_t i = 0; i < DRAWS_AHEAD; i++)
        heat_prefetch(draw->books->daemon->heat, roster->members[picks[i]].hash);
    for (size_t i = 0; i < DRAWS_AHEAD; i++) {
        if (isinf(draw->gate) ||
            score_of(draw, roster->members[picks[i]].hash, -INFINITY) <= draw->gate) {
            __builtin_prefetch(keyset_at(roster, picks[i]));
            picks[count++] = picks[i];
        }
    }
    for (size_t i = 0; i < count; i++)
        if (picks[i] < roster->count) /* an offer may strike its name off */
            offer(draw, keyset_at(roster, picks[i]));
}

/* The score below which about `share` of the roster lies, if heat alone decides the scores. */
static double find_gate(const struct draw *draw, double share)
{
    const struct ranking *ranking = draw->books->daemon->settings.policy->ranking;
    double scores[GATE_SAMPLES];

    if (ranking->needs_size || ranking->needs_ttl || share >= 1)
        return INFINITY;
    for (size_t i = 0; i < GATE_SAMPLES; i++)
        scores[i] = score_of(draw, draw->book->tenant.roster.members[pick(draw)].hash, INFINITY);
    qsort(scores, GATE_SAMPLES, sizeof(scores[0]), compare_doubles);
    return scores[(size_t)(share * GATE_SAMPLES)];
}

void draw_candidates(struct books *books, struct book *book, struct sifter *sifter, size_t draws,
                     bool flooding)
{
    const struct keyset *roster = &book->tenant.roster;
    struct draw draw = {books, book, sifter, INFINITY};

    sifter->hasty = flooding;
    sifter_begin(sifter);
    if (roster->count <= MIN(draws, DRAWS_PER_TURN)) {
        for (size_t i = roster->count; i-- > 0;)
            offer(&draw, keyset_at(roster, i));
        return;
    }
    if (flooding && book->fruitless <= 1)
        draw.gate = find_gate(&draw, GATE_MARGIN * (double)book->order.most_keys / (double)draws);
    for (size_t drawn = DRAWS_AHEAD; drawn <= draws && roster->count; drawn += DRAWS_AHEAD) {
        offer_random(&draw);
        if (drawn % DRAWS_PER_TURN == 0) {
            turn_pass();
            sifter_begin(sifter);
        }
    }
}
