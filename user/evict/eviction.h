/* One eviction, as it is reported. */
#pragma once

#include "policy/policy.h"
#include "rules/rules.h"

struct eviction {
    int db;
    struct bytes name; /* lasts for the call only */
    uint64_t hash;
    uint64_t now_ms;
    uint64_t bytes;
    bool bytes_estimated; /* a mean of other keys, since this one was not measured */
    struct slot slot;     /* its heat when it was chosen */
    double score;
    const struct policy *policy;
    const struct rule *owner; /* the rule in force that has the key, if any */
    const struct rule *quota; /* the quota that it was taken for; null: for maxmemory */
    bool dry_run;             /* chosen, but not deleted */
};
