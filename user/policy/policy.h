/* Eviction policies: a key's heat and a time in, a score out. The lowest score goes first. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "slot.h"

enum policy_scope {
    SCOPE_NONE,
    SCOPE_VOLATILE, /* only keys with a TTL */
    SCOPE_ALL,
};

struct reuse_model;

struct policy_context {
    uint64_t now_ms;
    struct lfu_params lfu;
    uint64_t salt;                   /* changes whenever random choices should be drawn anew */
    const struct reuse_model *model; /* what the heat policy has learned; null is nothing yet */
};

struct policy_key {
    struct slot slot;       /* its size is `slot.size` */
    uint64_t expires_at_ms; /* 0: no TTL, or not asked for */
    double cost;
};

struct ranking {
    double (*score)(const struct policy_context *context, const struct policy_key *key);
    bool needs_size;          /* every sampled key is measured before it is scored */
    bool needs_ttl;           /* likewise, where the server has any keys with a TTL */
    bool needs_modifications; /* must tell a write that changed nothing from one that did */
    bool learns;              /* needs the reuse counts and a model */
    int min_samples;
};

struct policy {
    const char *name;
    enum policy_scope scope;
    const struct ranking *ranking; /* never null: noeviction ranks by recency, for reports */
};

extern const struct ranking ranking_lru, ranking_lfu, ranking_lrm, ranking_random, ranking_ttl,
    ranking_heat;

/* In Redis's order, and ended by an entry with no name. */
extern const struct policy policies[];

/* In any letter case. Null if there is none. */
const struct policy *policy_find(struct bytes name);
