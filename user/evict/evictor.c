#include "evict/evictor.h"

#include <math.h>

#include "base/clock.h"
#include "server/keys.h"

#define EVICTING_MS 5000

void evictor_init(struct evictor *evictor, struct scene *scene)
{
    *evictor = (struct evictor){
        .scene = scene,
        .search = {.scene = scene, .reaper = &evictor->reaper},
        .reaper.scene = scene,
    };
    evictor_reset(evictor);
}

void evictor_reset(struct evictor *evictor)
{
    search_reset(&evictor->search);
    reaper_reset(&evictor->reaper);
    evictor->settings_version = evictor->scene->settings_version;
}

const struct rule *evictor_exhausted_by(const struct evictor *evictor)
{
    const struct search *search = &evictor->search;

    return search_is_current(search) && search->exhausted ? search->usual_rule : NULL;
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
    if (evictor_wants_offers(evictor))
        search_offer(&evictor->search, event);
}

static void choose_victims(struct evictor *evictor, struct conn *conn, const struct plan *plan)
{
    struct search *search = &evictor->search;
    bool weighs = plan->deficit && weighs_new_keys(evictor);

    /* Every other round may go to measuring what was just written, before victims are chosen. */
    if (weighs)
        probe_drain(*evictor->scene->probe);
    evictor->weighing = weighs && search->sifter.count && !evictor->weighing;
    evictor->reaping = plan->deficit && pool_count(&search->pool) && !evictor->weighing;
    if (!evictor->reaping)
        return;

    struct order order = {
        .bytes = plan->deficit,
        .most_keys = search_victims_allowed(search, plan),
        .ceiling = search->gate.ceiling,
        .careful = !plan->hurry && !reaper_sizes_are_even(&evictor->reaper),
    };

    reaper_choose(&evictor->reaper, conn, &search->pool, &order);
}

bool evictor_queue(struct evictor *evictor, struct conn *conn, const struct plan *plan)
{
    struct search *search = &evictor->search;

    if (evictor->settings_version != evictor->scene->settings_version)
        evictor_reset(evictor);
    else if (!search_is_current(search))
        search_reset(search);
    if (!plan->prepare || (search_is_exhausted(search) && !search->exhausted))
        return false;
    if (plan->wide)
        keys_widen(conn, &evictor->widened_ms);
    if (!search_is_current(search)) /* that may have waited */
        return false;

    double wanted = ceil((double)plan->deficit / reaper_mean_bytes(&evictor->reaper));

    evictor->flooded = plan->hurry;
    search_aim(search, plan, wanted);
    choose_victims(evictor, conn, plan);

    bool starved = !evictor->weighing &&
                   (double)evictor->reaper.count < MIN(wanted, (double)plan->most_keys) / 2;
    /* SCAN goes first: its reply then travels while the deletes are still being read. */
    bool searching = search_queue(search, conn, plan, wanted, starved);

    if (evictor->reaping)
        reaper_queue(&evictor->reaper, conn, &search->pool);
    return searching || evictor->reaping;
}

void evictor_read(struct evictor *evictor, struct conn *conn)
{
    search_read(&evictor->search, conn);
    if (evictor->reaping)
        reaper_read(&evictor->reaper, conn);
    search_learn(&evictor->search);
}
