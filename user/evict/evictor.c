#include "evict/evictor.h"

#include <math.h>

#include "base/clock.h"
#include "server/keys.h"

#define POOL_CAPACITY 24576
/* Below this many keys the pool simply holds them all. */
#define FEW_KEYS 8192
/* No victim is picked from fewer names than this. */
#define FEWEST_JUDGED 256
#define EVICTING_MS   5000

void evictor_init(struct evictor *evictor, struct scene *scene)
{
    *evictor = (struct evictor){
        .scene = scene,
        .pool.capacity = POOL_CAPACITY,
        .sifter.scene = scene,
        .reaper.scene = scene,
    };
    evictor_reset(evictor);
}

static void forget_candidates(struct evictor *evictor)
{
    pool_clear(&evictor->pool);
    sifter_clear(&evictor->sifter);
    sampler_restart(&evictor->sampler);
    evictor->search =
        (struct search){.relax = 1,
                        .allowance = 1.1 * (double)evictor->scene->info->keys + FEW_KEYS,
                        .pass_began_keys = evictor->reaper.keys};
    evictor->generation = scene_generation(evictor->scene);
}

void evictor_reset(struct evictor *evictor)
{
    forget_candidates(evictor);
    reaper_reset(&evictor->reaper);
    evictor->settings_version = evictor->scene->settings_version;
}

static bool is_current(const struct evictor *evictor)
{
    return evictor->generation == scene_generation(evictor->scene);
}

/* How many keys the policy and the rules allow to go, roughly. */
static double population(const struct evictor *evictor)
{
    const struct scene *scene = evictor->scene;
    bool all = scene->settings->policy->scope == SCOPE_ALL;

    return (double)(all ? scene->info->keys : scene->info->expires) *
           (1 - evictor->search.spared_share);
}

bool evictor_exhausted(const struct evictor *evictor)
{
    const struct scene *scene = evictor->scene;

    if (!(scene->settings->policy->scope == SCOPE_ALL ? scene->info->keys : scene->info->expires))
        return true;
    return is_current(evictor) && evictor->search.exhausted && !pool_count(&evictor->pool);
}

const struct rule *evictor_exhausted_by(const struct evictor *evictor)
{
    return is_current(evictor) && evictor->search.exhausted ? evictor->search.usual_rule : NULL;
}

static void consider(struct evictor *evictor, int db, struct bytes name, uint64_t hash,
                     const struct slot *slot, bool scanned)
{
    struct search *search = &evictor->search;
    struct verdict verdict = rules_judge(evictor->scene->settings->rules, db, name);
    bool spared = verdict.protect || hashset_has(&evictor->reaper.pretended, hash);

    if (scanned)
        search->spared_share += (spared - search->spared_share) / 1024;
    if (verdict.protect) { /* a majority vote */
        if (!search->usual_rule_lead)
            search->usual_rule = verdict.protect;
        search->usual_rule_lead += verdict.protect == search->usual_rule ? 1 : -1;
    }
    if (!spared && sifter_add(&evictor->sifter, &evictor->pool, search->admit, db, name, hash, slot,
                              verdict.cost))
        search->credit++;
}

static void visit(void *context, int db, struct bytes name, uint64_t hash, struct slot *slot)
{
    struct evictor *evictor = context;

    if (!is_current(evictor))
        return;
    /* A probe may have missed an EXPIRE, so "no TTL" is not believed when nothing else is left. */
    if (slot && slot->persistent && evictor->search.exhausted)
        slot->persistent = 0;
    evictor->sifter.context.model = *evictor->scene->model;
    consider(evictor, db, name, hash, slot, true);
}

/* One large new value may be worth less than a thousand keys that would go before SCAN met it. */
static bool weighs_new_keys(const struct evictor *evictor)
{
    return evictor->scene->settings->policy->ranking->needs_size && !evictor->flooded &&
           clock_ms() - evictor->reaper.sent_ms < EVICTING_MS;
}

bool evictor_wants_offers(const struct evictor *evictor)
{
    return evictor->search.sparse || weighs_new_keys(evictor);
}

void evictor_offer(struct evictor *evictor, const struct touch_event *event)
{
    if (!evictor_wants_offers(evictor) || event->kind != TOUCH_MODIFY || event->name_cut ||
        !is_current(evictor))
        return;
    sifter_begin(&evictor->sifter);
    consider(evictor, event->db, event->name, event->hash,
             heat_find(evictor->scene->heat, event->hash), false);
}

static bool keep_current(void *context, struct candidate *candidate)
{
    struct evictor *evictor = context;

    return candidate_rescore(candidate, evictor->scene, &evictor->sifter.context) &&
           candidate->score <= evictor->search.admit;
}

static double usual_share(double effort)
{
    return CLAMP(5 / (effort * effort), 0.5 / effort, 0.4);
}

/*
 * Sets the gate for a round that has `wanted` keys still to delete. Only the `excess` of a deep
 * cut widens it: that takes a whole pass anyway, while a wide gate for part of one takes keys out
 * of turn.
 */
static void set_gate(struct evictor *evictor, double wanted, double excess, uint64_t now_ms)
{
    const struct scene *scene = evictor->scene;
    struct search *search = &evictor->search;
    double keys = population(evictor);
    double usual = usual_share(evictor->effort);

    if (search->relax > 1 && now_ms - search->relaxed_ms > 2000) {
        search->relax /= 2;
        search->relaxed_ms = now_ms;
    }
    search->sparse = keys < (double)scene->info->keys / 4;
    search->gate_share = MAX(excess / MAX(keys, 1) + 0.01, usual) * search->relax;
    if (search->sparse || keys < FEW_KEYS || scene->settings->policy->ranking == &ranking_ttl) {
        search->gate = search->admit = INFINITY;
        return;
    }
    if (now_ms - search->measured_ms >= (wanted == 0                             ? 1000
                                         : isinf(cutoff_at(&evictor->cutoff, 0)) ? 5
                                                                                 : 100) ||
        (double)(evictor->reaper.keys - search->measured_keys) > MAX(1024, keys / 64)) {
        cutoff_measure(&evictor->cutoff, &evictor->sifter);
        search->measured_ms = now_ms;
        search->measured_keys = evictor->reaper.keys;
    }
    /* Where the pool has room, it also takes the keys that will be due before SCAN returns. */
    double ahead = MIN(3 * search->gate_share, POOL_CAPACITY * 0.7 / keys);

    search->gate = cutoff_at(&evictor->cutoff, search->gate_share);
    search->admit = cutoff_at(&evictor->cutoff, MAX(search->gate_share, ahead));
}

/* How many names to scan so that the next round, of `batch` keys, finds its victims. */
static double names_to_scan(const struct evictor *evictor, double batch, uint64_t now_ms)
{
    const struct search *search = &evictor->search;
    double all = (double)evictor->scene->info->keys;
    double keys = population(evictor);

    if (search->exhausted && now_ms < search->exhausted_until_ms)
        return 0;
    if (search->sparse) {
        if ((double)pool_count(&evictor->pool) > 0.9 * keys && pool_count(&evictor->pool))
            return 0;
        if (pool_count(&evictor->pool) < POOL_CAPACITY / 2)
            return all + 1;
    }
    if (isinf(search->gate)) {
        double reserve = evictor->effort * 2 * batch + MIN(keys, FEW_KEYS / 4.0);

        if (!pool_count(&evictor->pool))
            return all + 1;
        return (reserve - search->credit) * MIN(16, all / MAX(keys, 1));
    }
    /* In bulk the gate alone decides, and a short queue keeps the victims' slots in the cache. */
    double reserve = MAX(2 * batch, search->bulk ? 0 : MIN(keys * search->gate_share / 2, 4096));
    size_t ready = heap_count_up_to(&evictor->pool.heap, search->gate, (size_t)reserve + 1);

    /* At the pace that the gate is made for, the pool gets every key that is due, in order. */
    return MAX((reserve - (double)ready) / search->gate_share, search->bulk ? 0 : search->owed);
}

/* Without a gate, a victim must be the best of enough names; in a hurry, any candidate will do. */
static size_t victims_allowed(const struct evictor *evictor, const struct plan *plan)
{
    const struct search *search = &evictor->search;
    /* Keys that need no question reach the pool first, and they are no fair sample. */
    double judged = search->credit - (double)evictor->sifter.count;
    bool holds_all = (double)pool_count(&evictor->pool) > 0.9 * population(evictor);

    if (!isinf(search->gate) || holds_all || (search->sparse && plan->hurry))
        return plan->most_keys;
    if (judged < MIN(FEWEST_JUDGED, population(evictor)) ||
        (evictor->sifter.count && !search->answered))
        return 0;
    return (size_t)MIN(judged / evictor->effort, (double)plan->most_keys);
}

bool evictor_queue(struct evictor *evictor, struct conn *conn, const struct plan *plan)
{
    struct scene *scene = evictor->scene;
    struct search *search = &evictor->search;
    const struct ranking *ranking = scene->settings->policy->ranking;
    double samples = MAX(scene->settings->samples, ranking->min_samples);
    uint64_t now_ms = clock_ms();

    if (evictor->settings_version != scene->settings_version)
        evictor_reset(evictor);
    else if (!is_current(evictor))
        forget_candidates(evictor);
    if (!plan->prepare || (evictor_exhausted(evictor) && !search->exhausted))
        return false;

    if (plan->wide)
        keys_widen(conn, &evictor->widened_ms);
    if (!is_current(evictor))
        return false;

    double wanted = ceil((double)plan->deficit / reaper_mean_bytes(&evictor->reaper));
    double excess = (double)plan->excess / reaper_mean_bytes(&evictor->reaper);
    /* Once begun, a cut keeps its wide gate to the end, so that one pass finishes it. */
    search->bulk = excess > (search->bulk ? 0 : population(evictor) / 5);
    double batch = MIN(wanted, (double)plan->most_keys);

    evictor->effort = plan->hurry ? MIN(samples, CLAMP(1.5 * samples - 5, 2, 10)) : samples;
    set_gate(evictor, wanted, search->bulk ? excess : 0, now_ms);
    sifter_begin(&evictor->sifter);
    if (wanted > 0 && now_ms - search->rescored_ms >= (ranking->learns ? 100 : 1000)) {
        pool_filter(&evictor->pool, keep_current, evictor);
        search->rescored_ms = now_ms;
    }
    /* Every other round may go to measuring what was just written, before victims are chosen. */
    evictor->flooded = plan->hurry;
    if (wanted > 0 && weighs_new_keys(evictor))
        probe_drain(*scene->probe);
    evictor->weighing =
        wanted > 0 && weighs_new_keys(evictor) && evictor->sifter.count && !evictor->weighing;
    evictor->reaping = wanted > 0 && pool_count(&evictor->pool) && !evictor->weighing;
    if (evictor->reaping) {
        struct order order = {
            .bytes = plan->deficit,
            .most_keys = victims_allowed(evictor, plan),
            .ceiling = search->gate,
            .careful = !plan->hurry && !reaper_sizes_are_even(&evictor->reaper),
        };

        reaper_choose(&evictor->reaper, conn, &evictor->pool, &order);
    }
    evictor->starved = !evictor->weighing && (double)evictor->reaper.count < batch / 2;

    double names = MIN(names_to_scan(evictor, batch, now_ms), (double)plan->most_names);

    /* A SCAN costs the server a round trip however short it is, so small needs wait. */
    evictor->scanning = evictor->starved ? names > 0 : names >= 128 && search->allowance > 0;
    if (wanted == 0)
        search->fruitless_since_ms = search->fruitless_passes = 0;
    else if (!search->fruitless_since_ms)
        search->fruitless_since_ms = now_ms;
    evictor->visited_before = evictor->sampler.visited;
    evictor->passes_before = evictor->sampler.passes;
    evictor->keys_before = evictor->reaper.keys;
    if (!evictor->scanning && !evictor->reaping && !evictor->sifter.count)
        return false;
    if (evictor->scanning && !evictor->sampler.walks)
        search->pass_began_ms = now_ms;
    /* SCAN goes first: its reply then travels while the deletes are still being read. */
    if (evictor->scanning)
        sampler_queue(&evictor->sampler, conn, scene->info, (size_t)MAX(names, 64));
    /* With much to do, we and the server work at the same time, and clients get in between. */
    if (evictor->scanning && wanted > 2 * batch)
        conn_flush(conn);
    sifter_queue(&evictor->sifter, conn);
    if (evictor->reaping)
        reaper_queue(&evictor->reaper, conn, &evictor->pool);
    return true;
}

static void end_pass(struct evictor *evictor, uint64_t now_ms)
{
    struct search *search = &evictor->search;
    bool barren = !pool_count(&evictor->pool) && !evictor->sifter.count &&
                  evictor->reaper.keys == search->pass_began_keys;

    /* Under a cut-off, an empty pool only means that no key passed it. */
    search->exhausted = barren && isinf(search->admit);
    /* Candidates that the server will not delete, as when its cluster is down, are none. */
    if (search->fruitless_since_ms && ++search->fruitless_passes > 2 &&
        now_ms - search->fruitless_since_ms > 1000) {
        pool_clear(&evictor->pool);
        sifter_clear(&evictor->sifter);
        search->exhausted = true;
    }
    search->exhausted_until_ms = now_ms + MAX(250, 50 * (now_ms - search->pass_began_ms));
    search->pass_began_keys = evictor->reaper.keys;
    /* With one draw for ever, the survivors of a random policy would be the same keys for ever. */
    evictor->scene->salt++;
    if (evictor->scene->settings->policy->ranking == &ranking_random)
        search->measured_ms = search->rescored_ms = 0;
}

void evictor_read(struct evictor *evictor, struct conn *conn)
{
    struct search *search = &evictor->search;

    if (evictor->scanning)
        sampler_read(&evictor->sampler, conn, evictor->scene->heat, visit, evictor);
    search->answered |= evictor->sifter.asked > 0;
    sifter_read(&evictor->sifter, conn);
    if (evictor->reaping)
        reaper_read(&evictor->reaper, conn);

    uint64_t now_ms = clock_ms();
    double scanned = (double)(evictor->sampler.visited - evictor->visited_before);
    double taken = (double)(evictor->reaper.keys - evictor->keys_before);

    if (taken > 0) {
        search->exhausted = false;
        search->fruitless_since_ms = search->fruitless_passes = 0;
    }
    search->allowance =
        CLAMP(search->allowance - scanned + taken * evictor->effort * (search->sparse ? 16 : 4), 0,
              1.1 * (double)evictor->scene->info->keys + FEW_KEYS);
    /* Names that have left the pool rival nobody, or it would be drained to its hottest keys. */
    search->credit = CLAMP(search->credit - taken * evictor->effort, 0,
                           MAX(FEWEST_JUDGED, (double)pool_count(&evictor->pool)) +
                               (double)evictor->sifter.count);
    search->owed =
        CLAMP(search->owed + taken * 0.5 / usual_share(evictor->scene->settings->samples) - scanned,
              0, POOL_CAPACITY);
    search->debt = MAX(0, search->debt + scanned - 4 * evictor->effort * taken);
    if (!evictor->starved)
        search->debt /= 2;
    if (search->debt > MIN((double)evictor->scene->info->keys, 4096 * evictor->effort)) {
        search->relax = MIN(2 * search->relax, 256);
        search->relaxed_ms = now_ms;
        search->debt = 0;
    }
    if (evictor->sampler.passes != evictor->passes_before)
        end_pass(evictor, now_ms);
}
