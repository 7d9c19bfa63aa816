/*
 * How good a victim must be: among the lowest 20% of all keys at 5 samples, and the lowest 1/(2S)
 * at S of 10 or more. SCAN returns to a key only after a whole pass, so it finds such a key in
 * about half the names that chance would need.
 */
#pragma once

#include "evict/cutoff.h"

/* Starts as zeros. */
struct gate {
    double ceiling, admit; /* the highest scores that are deleted, and that are pooled */
    double share;          /* of the keys, those that are meant to pass */

    struct cutoff cutoff;
    uint64_t measured_ms, measured_taken;
    unsigned doublings; /* of the share, while too few keys pass */
    uint64_t doubled_ms;
    double fruitless_names;
};

struct gate_need {
    double keys;    /* that may be evicted */
    double pooled;  /* how many the pool should hold at most */
    double effort;  /* samples for each victim */
    double cut;     /* keys over the limit in a deep cut; else 0 */
    bool evicting;  /* keys are wanted now */
    bool scoreless; /* the table gives no cut-off, so the gate is infinite */
    uint64_t taken; /* victims so far */
};

double gate_usual_share(double effort);
void gate_set(struct gate *gate, const struct sifter *sifter, const struct gate_need *need,
              uint64_t now_ms);
/* Takes in a round's outcome. `starved`: it found too few victims. `keys`: all that there are. */
void gate_learn(struct gate *gate, double scanned, double taken, double effort, bool starved,
                double keys, uint64_t now_ms);
/* The scores have changed, so the next gate_set() measures them. */
void gate_expire(struct gate *gate);
