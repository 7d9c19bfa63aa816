/*
 * The only code that deletes. It takes the lowest-scored candidates and, with no wait between the
 * check and the command, makes sure of each: deleting is allowed, no rule protects the key, and
 * it has not been used since it was scored. Under volatile-* the server itself checks the TTL.
 */
#pragma once

#include "evict/pool.h"
#include "evict/scene.h"

struct order {
    uint64_t bytes;   /* to free */
    size_t most_keys; /* in this batch */
    double ceiling;   /* no key that scores above this */
    /* Measure every victim first, at the price of a round trip, so that no more go than must. */
    bool careful;
    /* Only keys charged to this rule, which must be among the rules in force; null: any. */
    const struct rule *quota;
};

/* Starts as zeros, but for `scene`. */
struct reaper {
    struct scene *scene;
    /* Keys and bytes taken so far, in dry runs too. */
    uint64_t keys, bytes;
    /* What a dry run has chosen: these are not chosen again. */
    struct hashset pretended;
    /* Why this server cannot check a TTL and delete in one step; null if it may be able to. */
    const char *unable;

    double mean_bytes; /* of the victims lately measured */
    uint64_t even_run;
    struct victim *victims;
    size_t count, room;
    struct order order;
    uint64_t generation, sent_ms;
    unsigned parity;
    enum {
        BY_UNLINK,
        BY_SCRIPT,
        BY_EXPIRY,
        BY_PRETENDING
    } method;
    bool no_scripts;
};

/* The steps of a batch. Other commands may be pipelined before and after reaper_queue(). */
void reaper_choose(struct reaper *reaper, struct conn *conn, struct pool *pool,
                   const struct order *order);
void reaper_queue(struct reaper *reaper, struct conn *conn, struct pool *pool);
void reaper_read(struct reaper *reaper, struct conn *conn);
void reaper_finish(struct reaper *reaper, struct conn *conn);

/* What a victim is expected to free. */
double reaper_mean_bytes(const struct reaper *reaper);
/* Whether victims have lately been so alike that measuring each would tell nothing. */
bool reaper_sizes_are_even(const struct reaper *reaper);
/* Forgets a dry run's choices and what the server could not do, and frees the reaper's memory. */
void reaper_reset(struct reaper *reaper);
