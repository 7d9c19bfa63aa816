/* Least recently modified. Keys last modified before the attach go first, longest idle first. */
#include "policy/policy.h"

static double score(const struct policy_context *context, const struct policy_key *key)
{
    if (key->slot.modified == STAMP_NONE)
        return ranking_lru.score(context, key) - 0x1p42;
    return (double)stamp_time(key->slot.modified, context->now_ms);
}

const struct ranking ranking_lrm = {.score = score, .needs_modifications = true};
