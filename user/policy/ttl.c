/* The key that would expire first. */
#include "policy/policy.h"

static double score(const struct policy_context *context, const struct policy_key *key)
{
    (void)context;
    return (double)key->expires_at_ms;
}

const struct ranking ranking_ttl = {.score = score, .needs_ttl = true};
