/* The operator's rules, compiled: which keys are protected, whose quota they count to, their cost.
 */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/error.h"

/* The five settings as the operator wrote them. Null is the same as empty. */
struct rule_text {
    char *protect, *protect_db, *quota, *quota_db, *cost;
};

enum rule_kind {
    RULE_PROTECT,
    RULE_QUOTA,
    RULE_COST,
};

struct rule {
    enum rule_kind kind;
    const char *label; /* for people, escaped: `protect session:*`, `quota-db 1` */
    uint64_t quota_bytes;
};

struct verdict {
    const struct rule *protect; /* null: the key may be evicted */
    const struct rule *quota;   /* null: charged to no quota */
    double cost;                /* 1 unless a rule says otherwise */
};

struct rules;

struct rules *rules_compile(const struct rule_text *text, struct error *error);
void rules_free(struct rules *rules);

size_t rules_count(const struct rules *rules);
const struct rule *rules_at(const struct rules *rules, size_t index);
bool rules_have(const struct rules *rules, enum rule_kind kind);
struct verdict rules_judge(const struct rules *rules, int db, struct bytes name);
