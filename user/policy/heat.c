/* Fewest expected hits for each byte and unit of time, at the operator's price for a miss. */
#include "policy/model.h"
#include "policy/policy.h"

/*
 * A key that expires will miss then anyway, and evicting it only brings that miss forward. So it
 * is worth the share of its life that is left, and next to nothing in its last second.
 */
static double life_left(const struct policy_key *key, uint64_t now_ms)
{
    if (!key->expires_at_ms)
        return 1;
    __u32 born = key->slot.modified ? key->slot.modified : key->slot.accessed;
    double left = key->expires_at_ms > now_ms ? (double)(key->expires_at_ms - now_ms) : 0;
    double lived = born ? (double)stamp_age(born, now_ms) : 0;

    return left / (left + lived + 1000);
}

static double score(const struct policy_context *context, const struct policy_key *key)
{
    const struct slot *slot = &key->slot;
    double bytes = slot->size ? (double)size_decode(slot->size) : model_usual_size(context->model);
    double rate = model_hit_rate(context->model, slot, context->now_ms);

    return key->cost * rate * life_left(key, context->now_ms) / bytes;
}

const struct ranking ranking_heat = {
    .score = score, .needs_size = true, .needs_ttl = true, .learns = true, .min_samples = 32};
