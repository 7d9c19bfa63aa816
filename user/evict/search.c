#include "evict/search.h"

#include <math.h>

#include "base/clock.h"

#define POOL_CAPACITY 24576
/* Below this many keys the pool simply holds them all. */
#define FEW_KEYS 8192
/* No victim is picked from fewer names than this. */
#define FEWEST_JUDGED 256

static double whole_pass(const struct scene *scene)
{
    return 1.1 * (double)scene->info->keys + FEW_KEYS;
}

void search_reset(struct search *search)
{
    pool_clear(&search->pool);
    sifter_clear(&search->sifter);
    sampler_restart(&search->sampler);
    *search = (struct search){
        .scene = search->scene,
        .reaper = search->reaper,
        .pool.capacity = POOL_CAPACITY,
        .sampler = search->sampler,
        .sifter.scene = search->scene,
        .generation = scene_generation(search->scene),
        .allowance = whole_pass(search->scene),
        .pass_began_taken = search->reaper->keys,
    };
}

bool search_is_current(const struct search *search)
{
    return search->generation == scene_generation(search->scene);
}

static uint64_t keys_in_scope(const struct scene *scene)
{
    return scene->settings->policy->scope == SCOPE_ALL ? scene->info->keys : scene->info->expires;
}

/* How many keys the policy and the rules allow to go, roughly. */
static double population(const struct search *search)
{
    return (double)keys_in_scope(search->scene) * (1 - search->spared_share);
}

static bool pool_holds_all(const struct search *search)
{
    return (double)pool_count(&search->pool) > 0.9 * population(search);
}

bool search_is_exhausted(const struct search *search)
{
    return !keys_in_scope(search->scene) ||
           (search_is_current(search) && search->exhausted && !pool_count(&search->pool));
}

static void consider(struct search *search, int db, struct bytes name, uint64_t hash,
                     const struct slot *slot, bool scanned)
{
    const struct rules *rules = search->scene->settings->rules;
    /* Quotas have no say in who goes for maxmemory. */
    struct verdict verdict = rules_have(rules, RULE_PROTECT) || rules_have(rules, RULE_COST)
                                 ? rules_judge(rules, db, name)
                                 : (struct verdict){.cost = 1};
    bool spared = verdict.protect || hashset_has(&search->reaper->pretended, hash);

    if (scanned)
        search->spared_share += (spared - search->spared_share) / 1024;
    if (verdict.protect) { /* a majority vote */
        if (!search->usual_rule_lead)
            search->usual_rule = verdict.protect;
        search->usual_rule_lead += verdict.protect == search->usual_rule ? 1 : -1;
    }
    if (!spared && sifter_add(&search->sifter, &search->pool, search->gate.admit, db, name, hash,
                              slot, verdict.cost))
        search->judged++;
}

static void visit(void *context, int db, struct bytes name, uint64_t hash, struct slot *slot)
{
    struct search *search = context;

    if (!search_is_current(search))
        return;
    /* A probe may have missed an EXPIRE, so "no TTL" is not believed when nothing else is left. */
    if (slot && slot->persistent && search->exhausted)
        slot->persistent = 0;
    search->sifter.context.model = *search->scene->model;
    consider(search, db, name, hash, slot, true);
}

void search_offer(struct search *search, const struct touch_event *event)
{
    if (event->kind != TOUCH_MODIFY || event->name_cut || !search_is_current(search))
        return;
    sifter_begin(&search->sifter);
    consider(search, event->db, event->name, event->hash,
             heat_find(search->scene->heat, event->hash), false);
}

static bool keep_current(void *context, struct candidate *candidate)
{
    struct search *search = context;

    return candidate_rescore(candidate, search->scene, &search->sifter.context) &&
           candidate->score <= search->gate.admit;
}

void search_aim(struct search *search, const struct plan *plan, double wanted)
{
    const struct scene *scene = search->scene;
    const struct ranking *ranking = scene->settings->policy->ranking;
    double samples = settings_samples(scene->settings);
    double excess = (double)plan->excess / reaper_mean_bytes(search->reaper);
    double keys = population(search);
    uint64_t now_ms = clock_ms();

    /* Once begun, a cut keeps its wide gate to the end, so that one pass finishes it. */
    search->deep_cut = excess > (search->deep_cut ? 0 : keys / 5);
    search->sparse = keys < (double)scene->info->keys / 4;
    search->effort = plan->hurry ? MIN(samples, CLAMP(1.5 * samples - 5, 2, 10)) : samples;

    struct gate_need need = {
        .keys = keys,
        .pooled = POOL_CAPACITY * 0.7,
        .effort = search->effort,
        .cut = search->deep_cut ? excess : 0,
        .evicting = wanted > 0,
        .scoreless = search->sparse || keys < FEW_KEYS || ranking == &ranking_ttl,
        .taken = search->reaper->keys,
    };

    gate_set(&search->gate, &search->sifter, &need, now_ms);
    sifter_begin(&search->sifter);
    if (wanted > 0 && now_ms - search->rescored_ms >= (ranking->learns ? 100 : 1000)) {
        pool_filter(&search->pool, keep_current, search);
        search->rescored_ms = now_ms;
    }
    if (wanted == 0)
        search->fruitless_since_ms = search->fruitless_passes = 0;
    else if (!search->fruitless_since_ms)
        search->fruitless_since_ms = now_ms;
}

/* Without a gate, a victim must be the best of enough names; in a hurry, any candidate will do. */
size_t search_victims_allowed(const struct search *search, const struct plan *plan)
{
    /* Keys that need no question reach the pool first, and they are no fair sample. */
    double judged = search->judged - (double)search->sifter.count;

    if (!isinf(search->gate.ceiling) || pool_holds_all(search) || (search->sparse && plan->hurry))
        return plan->most_keys;
    if (judged < MIN(FEWEST_JUDGED, population(search)) ||
        (search->sifter.count && !search->answered))
        return 0;
    return (size_t)MIN(judged / search->effort, (double)plan->most_keys);
}

/* How many names to scan so that the next round, of `batch` keys, finds its victims. */
static double names_to_scan(const struct search *search, double batch)
{
    const struct gate *gate = &search->gate;
    size_t pooled = pool_count(&search->pool);
    double all = (double)search->scene->info->keys;
    double keys = population(search);

    if ((search->exhausted && clock_ms() < search->exhausted_until_ms) ||
        (search->sparse && pool_holds_all(search)))
        return 0;
    if (search->sparse ? pooled < POOL_CAPACITY / 2 : isinf(gate->ceiling) && !pooled)
        return all + 1;
    if (isinf(gate->ceiling)) {
        double reserve = search->effort * 2 * batch + MIN(keys, FEW_KEYS / 4.0);

        return (reserve - search->judged) * MIN(16, all / MAX(keys, 1));
    }
    /* In a deep cut the gate alone decides, and a short queue keeps the slots in the cache. */
    double reserve = MAX(2 * batch, search->deep_cut ? 0 : MIN(keys * gate->share / 2, 4096));
    size_t ready = heap_count_up_to(&search->pool.heap, gate->ceiling, (size_t)reserve + 1);

    return MAX((reserve - (double)ready) / gate->share, search->deep_cut ? 0 : search->due);
}

bool search_queue(struct search *search, struct conn *conn, const struct plan *plan, double wanted,
                  bool starved)
{
    double batch = MIN(wanted, (double)plan->most_keys);
    double names = MIN(names_to_scan(search, batch), (double)plan->most_names);

    /* A SCAN costs the server a round trip however short it is, so small needs wait. */
    search->scanning = starved ? names > 0 : names >= 128 && search->allowance > 0;
    search->starved = starved;
    search->visited_before = search->sampler.visited;
    search->passes_before = search->sampler.passes;
    search->taken_before = search->reaper->keys;
    if (search->scanning) {
        if (!search->sampler.walks)
            search->pass_began_ms = clock_ms();
        sampler_queue(&search->sampler, conn, search->scene->info, (size_t)MAX(names, 64));
        /* With much to do, we and the server work at the same time, and clients get in between. */
        if (wanted > 2 * batch)
            conn_flush(conn);
    }
    sifter_queue(&search->sifter, conn);
    return search->scanning || search->sifter.asked;
}

void search_read(struct search *search, struct conn *conn)
{
    if (search->scanning)
        sampler_read(&search->sampler, conn, search->scene->heat, visit, search);
    search->answered |= search->sifter.asked > 0;
    sifter_read(&search->sifter, conn);
}

static void end_pass(struct search *search, uint64_t now_ms)
{
    bool barren = !pool_count(&search->pool) && !search->sifter.count &&
                  search->reaper->keys == search->pass_began_taken;

    /* Under a cut-off, an empty pool only means that no key passed it. */
    search->exhausted = barren && isinf(search->gate.admit);
    /* Candidates that the server will not delete, as when its cluster is down, are none. */
    if (search->fruitless_since_ms && ++search->fruitless_passes > 2 &&
        now_ms - search->fruitless_since_ms > 1000) {
        pool_clear(&search->pool);
        sifter_clear(&search->sifter);
        search->exhausted = true;
    }
    search->exhausted_until_ms = now_ms + MAX(250, 50 * (now_ms - search->pass_began_ms));
    search->pass_began_taken = search->reaper->keys;
    /* With one draw for ever, the survivors of a random policy would be the same keys for ever. */
    search->scene->salt++;
    if (search->scene->settings->policy->ranking == &ranking_random) {
        gate_expire(&search->gate);
        search->rescored_ms = 0;
    }
}

void search_learn(struct search *search)
{
    const struct scene *scene = search->scene;
    uint64_t now_ms = clock_ms();
    double scanned = (double)(search->sampler.visited - search->visited_before);
    double taken = (double)(search->reaper->keys - search->taken_before);
    double samples = taken * search->effort;

    if (taken > 0) {
        search->exhausted = false;
        search->fruitless_since_ms = search->fruitless_passes = 0;
    }
    search->due =
        CLAMP(search->due - scanned + taken * 0.5 / gate_usual_share(scene->settings->samples), 0,
              POOL_CAPACITY);
    search->allowance = CLAMP(search->allowance - scanned + samples * (search->sparse ? 16 : 4), 0,
                              whole_pass(scene));
    /* Names that have left the pool rival nobody, or it would be drained to its hottest keys. */
    search->judged =
        CLAMP(search->judged - samples, 0,
              MAX(FEWEST_JUDGED, (double)pool_count(&search->pool)) + (double)search->sifter.count);
    gate_learn(&search->gate, scanned, taken, search->effort, search->starved,
               (double)scene->info->keys, now_ms);
    if (search->sampler.passes != search->passes_before)
        end_pass(search, now_ms);
}
