/*
 * Finds and deletes the keys that the policy values least, a round trip at a time. Each round
 * deletes from the pool and scans for the next, so the pool is filled ahead of need.
 *
 * How good a victim must be depends on what is known:
 *   gated    The table gives a cut-off. A victim is among the lowest 20% of all keys at 5
 *            samples, and the lowest 1/(2S) at S of 10 or more. SCAN returns to a key only
 *            after a whole pass, so it finds one in about half the names that chance would need.
 *   counted  There are too few keys for that, or the table cannot score them (volatile-ttl).
 *            S names are looked at for each victim.
 *   sparse   Few keys may be evicted at all. The pool holds as many of them as it can, and the
 *            names of written keys keep it current, since SCAN would seldom meet one.
 */
#pragma once

#include "evict/cutoff.h"
#include "evict/pace.h"
#include "evict/reaper.h"
#include "evict/sampler.h"
#include "evict/sifter.h"

struct evictor {
    struct scene *scene;
    struct pool pool;
    struct sampler sampler;
    struct sifter sifter;
    struct reaper reaper;
    struct cutoff cutoff;
    uint64_t generation, settings_version, widened_ms;

    struct search {
        bool sparse, bulk;
        double gate, admit; /* the highest scores that are deleted, and that are pooled */
        double gate_share;
        double relax;        /* widens the gate while too few keys pass it */
        double debt;         /* names scanned in vain */
        double owed;         /* names that the victims so far have earned */
        double credit;       /* names looked at ahead of need */
        double allowance;    /* names that may be scanned before they are needed */
        double spared_share; /* of scanned keys, those that a rule protects */
        uint64_t measured_ms, measured_keys, relaxed_ms, rescored_ms;
        uint64_t pass_began_ms, pass_began_keys;
        uint64_t fruitless_since_ms, fruitless_passes; /* keys are wanted, and none goes */
        uint64_t exhausted_until_ms; /* a whole pass found nothing; the next waits until then */
        bool exhausted, answered;
        const struct rule *usual_rule; /* the protect rule met most often */
        uint64_t usual_rule_lead;
    } search;

    /* The round under way. */
    bool scanning, reaping, weighing, starved, flooded;
    uint64_t visited_before, keys_before, passes_before;
    double effort;
};

void evictor_init(struct evictor *evictor, struct scene *scene);
/* Forgets all candidates and frees the evictor's memory. It can be used again. */
void evictor_reset(struct evictor *evictor);

/* Queues one round. Returns false if there was nothing to do; else evictor_read() follows. */
bool evictor_queue(struct evictor *evictor, struct conn *conn, const struct plan *plan);
void evictor_read(struct evictor *evictor, struct conn *conn);

/* Offers a key that was just written; of use only while it wants them. */
bool evictor_wants_offers(const struct evictor *evictor);
void evictor_offer(struct evictor *evictor, const struct touch_event *event);
/* Whether no key is left that the policy and the rules allow to go. */
bool evictor_exhausted(const struct evictor *evictor);
/* The protect rule that holds most of the keys left then; null if no rule is to blame. */
const struct rule *evictor_exhausted_by(const struct evictor *evictor);
