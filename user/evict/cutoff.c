#include "evict/cutoff.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

#define MAX_DRAWS   32768
#define MIN_SAMPLES 256
#define MIN_LEARNED 128
#define AT_ONCE     32

/* Draws slots, and returns how many stand for keys that the table cannot score. */
static size_t draw_scores(struct cutoff *cutoff, const struct scene *scene)
{
    const struct policy *policy = scene->settings->policy;
    struct policy_context context = scene_policy_context(scene);
    /* Before the census, most keys may have no slot at all. */
    double keys_per_slot = heat_board(scene->heat)->census_done
                               ? 0
                               : (double)scene->info->keys / (double)heat_slots(scene->heat);
    uint64_t seed = clock_us();
    size_t met = 0;
    size_t unknown = 0;
    size_t absent = 0;

    for (size_t draw = 0;
         draw < MAX_DRAWS && cutoff->count + unknown + absent + AT_ONCE <= CUTOFF_SAMPLES;) {
        struct slot slots[AT_ONCE]; /* copied together, so that the cache misses overlap */

        for (size_t i = 0; i < AT_ONCE; i++)
            slots[i] = *heat_sample(scene->heat, hash_mix(seed, draw++));
        for (size_t i = 0; i < AT_ONCE; i++) {
            struct policy_key key = {.slot = slots[i], .cost = 1};

            met += key.slot.state >= SLOT_UNPROVEN;
            if (key.slot.state < SLOT_UNPROVEN || scene_spares(scene, &key.slot))
                continue;
            if (sifter_can_score(policy->ranking, &key.slot))
                cutoff->scores[cutoff->count++] = policy->ranking->score(&context, &key);
            else
                unknown++;
        }
        absent = LESS((size_t)(keys_per_slot * (double)draw), met);
    }
    return MIN(unknown + absent, CUTOFF_SAMPLES - cutoff->count);
}

void cutoff_measure(struct cutoff *cutoff, const struct sifter *sifter)
{
    size_t learned = MIN(sifter->learned_count, COUNT_OF(sifter->learned));

    cutoff->count = 0;
    size_t unknown = draw_scores(cutoff, sifter->scene);

    /* Leaving the unknown keys out would make a cut-off from the hottest keys alone. */
    if (learned < MIN_LEARNED && unknown > cutoff->count / 16)
        cutoff->count = 0;
    for (size_t i = 0; learned >= MIN_LEARNED && i < unknown; i++)
        cutoff->scores[cutoff->count++] = sifter->learned[i % learned];
    qsort(cutoff->scores, cutoff->count, sizeof(double), compare_doubles);
}

double cutoff_at(const struct cutoff *cutoff, double share)
{
    if (cutoff->count < MIN_SAMPLES || share >= 1)
        return INFINITY;
    return cutoff->scores[(size_t)(share * (double)cutoff->count)];
}
