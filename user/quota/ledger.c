/*
 * A sample of the tenant's keys in which each stands for 1/chance keys like it. A key's chance
 * grows with its size, so a few huge keys are all counted. Its lot is fixed by its hash, so writes,
 * deletions and scans can report the same key in any number and the totals stay unbiased. The
 * sample has names, so that it can be checked against the server without a scan.
 */
#include "quota/ledger.h"

#include <math.h>

#include "base/util.h"

/* The sample that a tenant at its quota has at least: a standard error of 1.6%. */
#define QUOTA_SAMPLE 4096

/* Uniform below 1, and independent of the low bits, which place a key in a keyset. */
static double lot_of(uint64_t hash)
{
    return (double)(hash >> 32) / 0x1p32;
}

static float chance_of(const struct ledger *ledger, double bytes)
{
    if (ledger->keys <= (double)ledger->room)
        return 1;

    double share = (bytes / ledger->bytes + 1 / ledger->keys) / 2;
    double chance = (double)ledger->room * share;

    if (ledger->quota_bytes)
        chance = fmax(chance, QUOTA_SAMPLE * bytes / fmax(ledger->quota_bytes, ledger->bytes));
    return (float)fmin(chance, 1);
}

/* Adds a member to the totals, or with a sign of -1 takes it out. */
static void book(struct ledger *ledger, const struct member *member, int sign)
{
    double weight = (double)member->bytes / member->chance;

    ledger->keys += sign / (double)member->chance;
    ledger->bytes += sign * weight;
    ledger->squares += sign * weight * member->bytes;
    ledger->variance += sign * weight * weight * (1 - member->chance);
    ledger->inexact += member->chance < 1 ? sign : 0;
    ledger->heaviest = fmax(ledger->heaviest, weight);
}

void ledger_resum(struct ledger *ledger)
{
    ledger->keys = ledger->bytes = ledger->squares = ledger->variance = ledger->heaviest = 0;
    ledger->inexact = 0;
    for (size_t i = 0; i < ledger->sample.count; i++)
        book(ledger, keyset_at(&ledger->sample, i), 1);
}

/* Keys noted while the tenant was small had better chances than they need now. */
static void thin(struct ledger *ledger)
{
    for (size_t i = ledger->sample.count; i-- > 0;) {
        struct member *member = keyset_at(&ledger->sample, i);

        member->chance = fminf(member->chance, chance_of(ledger, member->bytes));
        if (lot_of(member->hash) >= member->chance)
            keyset_remove(&ledger->sample, member->hash);
    }
    ledger_resum(ledger);
    ledger->thin_from = ledger->sample.count + ledger->sample.count / 4;
}

float ledger_draw(struct ledger *ledger, uint64_t hash, double share)
{
    if (share >= 1 || ledger->keys < QUOTA_SAMPLE)
        return 1;

    const struct member *member = keyset_find(&ledger->sample, hash);
    /* The more sizes differ, the more must be measured for the same error. */
    double least = 2 * QUOTA_SAMPLE * ledger->squares / (ledger->bytes * ledger->bytes);
    float chance = (float)fmin(fmax(share, least), 1);

    if (member && member->chance == 1 && member->bytes > 8 * ledger_mean(ledger))
        return 1;
    if (lot_of(hash) < chance)
        return chance;
    ledger_forget(ledger, hash);
    return 0;
}

void ledger_note(struct ledger *ledger, struct key_id key, uint64_t bytes, float drawn)
{
    /* Before the old size is taken out, or the chance would depend on the key's own lot. */
    float chance = fminf(chance_of(ledger, (double)bytes), drawn);

    if (lot_of(key.hash) >= chance) {
        ledger_forget(ledger, key.hash);
        return;
    }

    struct member *member = keyset_add(&ledger->sample, key);

    if (member->chance > 0)
        book(ledger, member, -1);
    member->bytes = (float)bytes;
    member->chance = chance;
    book(ledger, member, 1);
    if (ledger->sample.count > MAX(ledger->thin_from, ledger->room + ledger->room / 4))
        thin(ledger);
}

void ledger_correct(struct ledger *ledger, uint64_t hash, uint64_t bytes)
{
    struct member *member = keyset_find(&ledger->sample, hash);

    if (!member)
        return;
    book(ledger, member, -1);
    member->bytes = (float)bytes;
    book(ledger, member, 1);
}

void ledger_forget(struct ledger *ledger, uint64_t hash)
{
    const struct member *member = keyset_find(&ledger->sample, hash);

    if (!member)
        return;
    book(ledger, member, -1);
    keyset_remove(&ledger->sample, hash);
    if (!ledger->sample.count)
        ledger_clear(ledger);
}

void ledger_clear(struct ledger *ledger)
{
    keyset_clear(&ledger->sample);
    *ledger = (struct ledger){.room = ledger->room, .quota_bytes = ledger->quota_bytes};
}

double ledger_error(const struct ledger *ledger)
{
    return ledger->inexact ? sqrt(fmax(ledger->variance, 0)) : 0;
}

bool ledger_is_worn(const struct ledger *ledger)
{
    return ledger->inexact && ledger_error(ledger) > 2 * ledger->bytes / sqrt((double)ledger->room);
}
