/* How many keys and bytes one tenant holds, in bounded memory. It starts as zeros. */
#pragma once

#include "quota/keyset.h"

struct ledger {
    size_t room;          /* so many keys are counted exactly; more are sampled */
    uint64_t quota_bytes; /* near this the figure is precise, however small `room` is */

    struct keyset sample;
    size_t inexact;   /* members that stand for other keys too */
    size_t thin_from; /* the sample is thinned when it has grown to this */
    double keys, bytes;
    double squares;  /* of the keys' sizes */
    double variance; /* of `bytes` */
    double heaviest; /* the most that one member has added to `bytes` */
};

/*
 * A key has changed, and there is time to measure only about `share` of such keys. Returns the
 * chance that this one had, for ledger_note(), or 0 if it need not be measured.
 */
float ledger_draw(struct ledger *ledger, uint64_t hash, double share);
/*
 * A key was measured, as it was bound to be with the chance `drawn`. Noting a key again replaces
 * its size, so nothing is ever counted twice.
 */
void ledger_note(struct ledger *ledger, struct key_id key, uint64_t bytes, float drawn);
/* A key was measured because it is in the sample. */
void ledger_correct(struct ledger *ledger, uint64_t hash, uint64_t bytes);
void ledger_forget(struct ledger *ledger, uint64_t hash);
/* Works the totals out afresh, which lets `heaviest` fall. */
void ledger_resum(struct ledger *ledger);
void ledger_clear(struct ledger *ledger);

/* The standard error of `bytes`; 0 while every key is counted. */
double ledger_error(const struct ledger *ledger);
/* Whether deletions have left so little of the sample that noting all keys again would pay. */
bool ledger_is_worn(const struct ledger *ledger);

static inline double ledger_mean(const struct ledger *ledger)
{
    return ledger->keys >= 0.5 ? ledger->bytes / ledger->keys : 0;
}
