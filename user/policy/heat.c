/* Fewest expected hits for each byte and unit of time. */
#include "policy/policy.h"

static double score(const struct policy_context *context, const struct policy_key *key)
{
    const struct slot *slot = &key->slot;
    __u64 age = slot->accessed ? stamp_age(slot->accessed, context->now_ms) : STAMP_MAX_AGE_MS;

    return key->cost / ((double)age + 1) / (double)(size_decode(slot->size) + 64);
}

const struct ranking ranking_heat = {
    .score = score, .needs_size = true, .needs_ttl = true, .learns = true, .min_samples = 32};
