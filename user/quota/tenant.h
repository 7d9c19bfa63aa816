/* One quota: what its keys hold, how far that figure is trusted, and how much must go. */
#pragma once

#include "quota/ledger.h"
#include "rules/rules.h"

/* Starts as zeros, but for `rule` and the ledger's settings. */
struct tenant {
    const struct rule *rule;
    struct ledger ledger;
    bool counted;        /* a scan has told the ledger of the keys that were there before */
    uint64_t unseen;     /* deletions since the last check that may have been of its keys */
    uint64_t checked_ms; /* when the last whole check of its sample began; 0 is never */
    uint64_t ended_ms;   /* when that check ended */
    uint64_t shaken_ms, shaking_since_ms; /* the last tenant_shake(), and the first of its run */
    uint64_t passed_ms; /* since when it has seemed to be over its quota; 0 if it does not */
    unsigned over;      /* times in a row that it was surely over its quota */
    double pretended;   /* bytes that a dry run has taken */

    /* Names to choose victims from, so that a small tenant needs no scan of a large server. */
    struct keyset roster;
    size_t roster_room; /* in bytes */
    bool roster_whole;  /* it has every key */
    bool roster_culled; /* names were struck off because the settings spare them */
    bool roster_spilt;  /* a name was lost during the scan under way */
};

void tenant_clear(struct tenant *tenant);

/* Drops up to `most` names, picked by `random`, if the roster has more than it has room for. */
void tenant_trim_roster(struct tenant *tenant, size_t most, uint64_t random);
void tenant_forget(struct tenant *tenant, uint64_t hash);
/* Any key may have shrunk unseen, by any amount: none goes until the sample is measured again. */
void tenant_shake(struct tenant *tenant, uint64_t now_ms);

/* What it holds, as a share of its quota. */
double tenant_fill(const struct tenant *tenant);
/* Whether its sample should be held against the server, so that its keys can go. */
bool tenant_needs_check(const struct tenant *tenant, bool growing, uint64_t now_ms);

/*
 * The bytes to evict now; 0 unless it is surely over its quota. Each call must follow a fresh
 * reading of the keys that changed. `inflow` is a guess at the bytes that will have come before the
 * next deletes are done: it makes room for them, within the few percent that a tenant may be under.
 */
double tenant_excess(struct tenant *tenant, double inflow, uint64_t now_ms);
/* Whether it has been over its quota, and is still held near it. */
bool tenant_is_held(const struct tenant *tenant);
