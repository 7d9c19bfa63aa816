/* Turns names into scored candidates, asking the server for what the policy needs to know. */
#pragma once

#include "evict/pool.h"
#include "evict/scene.h"

/* Starts as zeros, but for `scene`. */
struct sifter {
    struct scene *scene;
    struct policy_context context; /* see sifter_begin() */
    bool hasty; /* keys older than the attach are not put in order, which takes a question each */
    struct question *questions;
    size_t count, asked, room;
    uint64_t asked_ms;
    /* The latest scores of keys that could not be scored before the server was asked. */
    double learned[512];
    size_t learned_count;
};

/* Whether a slot holds all that the ranking needs, TTLs aside. */
bool sifter_can_score(const struct ranking *ranking, const struct slot *slot);

/* Takes the time and the settings, before a run of sifter_add(). */
void sifter_begin(struct sifter *sifter);
/*
 * Adds the key to `pool` if it scores at most `ceiling`: at once, or in the next sifter_read(),
 * until which the pool must last. `slot` may be null. Returns false if the policy spares the key.
 */
bool sifter_add(struct sifter *sifter, struct pool *pool, double ceiling, int db, struct bytes name,
                uint64_t hash, const struct slot *slot, double cost);
/* Asks the open questions. Each call is followed by one sifter_read(). */
void sifter_queue(struct sifter *sifter, struct conn *conn);
void sifter_read(struct sifter *sifter, struct conn *conn);
/* Drops the open questions and frees the sifter's memory. */
void sifter_clear(struct sifter *sifter);

/* Reads the candidate's heat again and scores it. False if its key is gone, or spared. */
bool candidate_rescore(struct candidate *candidate, const struct scene *scene,
                       const struct policy_context *context);
/* Gives a slot what the server remembers from before the attach; see keys_read_history(). */
void slot_adopt_history(struct slot *slot, const struct scene *scene, bool lfu, int64_t history,
                        uint64_t now_ms);
