#include "evict/cutoff.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

#define MAX_DRAWS   32768
#define MIN_SAMPLES 256
#define AT_ONCE     32

void cutoff_measure(struct cutoff *cutoff, const struct scene *scene)
{
    const struct policy *policy = scene->settings->policy;
    struct policy_context context = scene_policy_context(scene);
    uint64_t seed = clock_us();

    cutoff->count = 0;
    for (size_t draw = 0; draw < MAX_DRAWS && cutoff->count < CUTOFF_SAMPLES; draw += AT_ONCE) {
        struct slot slots[AT_ONCE]; /* copied together, so that the cache misses overlap */

        for (size_t i = 0; i < AT_ONCE; i++)
            slots[i] = *heat_sample(scene->heat, hash_mix(seed, draw + i));
        for (size_t i = 0; i < AT_ONCE && cutoff->count < CUTOFF_SAMPLES; i++) {
            struct policy_key key = {.slot = slots[i], .cost = 1};

            if (key.slot.state != SLOT_LIVE || key.slot.accessed == STAMP_NONE ||
                (policy->scope == SCOPE_VOLATILE && key.slot.persistent) ||
                (policy->ranking->needs_size && !key.slot.size))
                continue;
            cutoff->scores[cutoff->count++] = policy->ranking->score(&context, &key);
        }
    }
    qsort(cutoff->scores, cutoff->count, sizeof(double), compare_doubles);
}

double cutoff_at(const struct cutoff *cutoff, double share)
{
    if (cutoff->count < MIN_SAMPLES || share >= 1)
        return INFINITY;
    return cutoff->scores[(size_t)(share * (double)cutoff->count)];
}
