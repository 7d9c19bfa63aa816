/*
 * Ids that look like words, as in user:alice:cart, show only by their number. This learns from a
 * stream of names after which stems a crowd of different parts follows, and folds those too.
 */
#pragma once

#include <stdint.h>

#include "traffic/prefix.h"

#define CROWD_STEMS 512
#define CROWD_BITS  512

struct crowd {
    uint64_t stem; /* a hash */
    int votes;     /* stems that share a place wear each other down, until one is crowded */
    int marked;
    uint64_t marks[CROWD_BITS / 64]; /* a bit for each part that followed */
};

/* Starts as zeros. */
struct crowds {
    uint64_t learned; /* how many stems are crowded */
    struct crowd stems[CROWD_STEMS];
};

/* prefix_fold(), with crowds folded as well. Learns from the name. */
struct bytes crowds_fold(struct crowds *crowds, struct bytes name, char out[PREFIX_MAX]);
/* Whether a pattern from earlier has a part that would be folded now. */
bool crowds_outdate(struct crowds *crowds, struct bytes pattern);
