/* The keys with the highest scores offered so far, with their names. */
#pragma once

#include "traffic/row.h"

/* Set `limit` and leave the rest zero. A row's score is its BY_SIZE value. */
struct leaders {
    size_t limit;
    double floor; /* only a higher score gets in */
    struct rows rows;
};

/* `name` is the whole name. A key that is offered again gets the new score. */
void leaders_offer(struct leaders *leaders, uint64_t hash, int db, struct bytes name, double score);
/* Adds them all to `rows` in their order, without scores. They may be more than `limit`. */
void leaders_list(const struct leaders *leaders, struct rows *rows);
/* Replaces them by the best of `rows`. */
void leaders_replace(struct leaders *leaders, const struct rows *rows);
void leaders_clear(struct leaders *leaders);
