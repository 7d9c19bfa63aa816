/*
 * Keeps a pool filled with candidates for eviction, ahead of need. It works in one of three ways:
 *   gated    The table gives a cut-off that a victim must be under (gate.h).
 *   counted  There are too few keys for that, or the table cannot score them (volatile-ttl).
 *            S names are looked at for each victim.
 *   sparse   Few keys may be evicted at all. The pool holds as many of them as it can, and the
 *            names of written keys keep it current, since SCAN would seldom meet one.
 */
#pragma once

#include "evict/gate.h"
#include "evict/pace.h"
#include "evict/reaper.h"
#include "evict/sampler.h"

struct search {
    struct scene *scene;
    const struct reaper *reaper; /* that takes its candidates */
    struct pool pool;
    struct sampler sampler;
    struct sifter sifter;
    struct gate gate;
    uint64_t generation;

    bool sparse, deep_cut;
    bool answered; /* the server has answered the sifter at least once */
    double effort; /* samples for each victim */
    uint64_t rescored_ms;

    /* In names. Victims so far earn scans; scans without a gate earn victims. */
    double due;       /* to scan soon, so that the pool gets each key before its turn */
    double allowance; /* the most that may be scanned while no victim is lacking */
    double judged;    /* looked at, and not yet spent on a victim */

    double spared_share;           /* of scanned keys, those that a rule protects */
    const struct rule *usual_rule; /* the protect rule met most often */
    uint64_t usual_rule_lead;

    uint64_t pass_began_ms, pass_began_taken;
    uint64_t fruitless_since_ms, fruitless_passes; /* keys are wanted, and none goes */
    uint64_t exhausted_until_ms;
    bool exhausted; /* a whole pass found nothing, and the next waits until then */

    /* The round under way. */
    bool scanning, starved;
    uint64_t visited_before, taken_before, passes_before;
};

/* Forgets all candidates and frees their memory. Only `scene` and `reaper` need be set. */
void search_reset(struct search *search);
/* False once its candidates are void, until search_reset(). */
bool search_is_current(const struct search *search);
/* Whether no key is left that the policy and the rules allow to go. */
bool search_is_exhausted(const struct search *search);
/* Considers a key that was just written. */
void search_offer(struct search *search, const struct touch_event *event);

/* The steps of a round, in which `wanted` keys are still to go. */
void search_aim(struct search *search, const struct plan *plan, double wanted);
size_t search_victims_allowed(const struct search *search, const struct plan *plan);
/* `starved`: too few victims were found. Returns whether it queued anything. */
bool search_queue(struct search *search, struct conn *conn, const struct plan *plan, double wanted,
                  bool starved);
void search_read(struct search *search, struct conn *conn);
/* After the reaper's replies too. */
void search_learn(struct search *search);
