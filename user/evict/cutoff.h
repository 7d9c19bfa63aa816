/*
 * The spread of scores over the whole table. SCAN alone can meet a run of hot keys, such as one
 * cluster slot or a small database; a cut-off from the table keeps the best of a bad lot safe.
 */
#pragma once

#include "evict/sifter.h"

#define CUTOFF_SAMPLES 2048

struct cutoff {
    double scores[CUTOFF_SAMPLES]; /* ascending */
    size_t count;
};

void cutoff_measure(struct cutoff *cutoff, const struct sifter *sifter);
/* The score that this share of the keys do not exceed. Infinite if too little is known. */
double cutoff_at(const struct cutoff *cutoff, double share);
