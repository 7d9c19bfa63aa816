/*
 * A wrong figure must not cost a tenant that is within its quota a key. So deleting starts only
 * when the quota is passed by more than three standard errors plus all that unseen deletions could
 * have freed, twice in a row (a key that shrank may be measured later than one that grew), and
 * with a sample that the server has confirmed since. From then on the tenant is known to press on
 * its quota, and the estimate itself is held just under it.
 */
#include "quota/tenant.h"

#include <math.h>

#include "base/util.h"
#include "hash.h"

#define PROOFS         2
#define CHECK_LASTS_MS 20000
#define DOUBT_LASTS_MS 1000
/* Once keys have kept shrinking unseen for long, a check is good for a moment, or none would be. */
#define SHAKING_LONG_MS 1000
#define SHAKING_GAP_MS  300
#define SHAKEN_LASTS_MS 100
/* Shares of the quota. */
#define CHECKED_ABOVE  0.75
#define RELEASED_BELOW 0.90
#define AIM            0.99
#define MOST_HEADROOM  0.07
#define MOST_SPREAD    0.05
#define TOLERATED      0.03

void tenant_clear(struct tenant *tenant)
{
    ledger_clear(&tenant->ledger);
    keyset_clear(&tenant->roster);
}

void tenant_trim_roster(struct tenant *tenant, size_t most, uint64_t random)
{
    struct keyset *roster = &tenant->roster;

    for (; most && roster->count > 1 && roster->memory > tenant->roster_room; most--) {
        keyset_remove(roster, roster->members[hash_mix(random, most) % roster->count].hash);
        tenant->roster_whole = false;
        tenant->roster_spilt = true;
    }
}

void tenant_forget(struct tenant *tenant, uint64_t hash)
{
    ledger_forget(&tenant->ledger, hash);
    keyset_remove(&tenant->roster, hash);
}

void tenant_shake(struct tenant *tenant, uint64_t now_ms)
{
    if (now_ms > tenant->shaken_ms + SHAKING_GAP_MS)
        tenant->shaking_since_ms = now_ms;
    tenant->shaken_ms = now_ms;
    tenant->unseen++;
}

double tenant_fill(const struct tenant *tenant)
{
    return (tenant->ledger.bytes - tenant->pretended) / (double)tenant->rule->quota_bytes;
}

bool tenant_is_held(const struct tenant *tenant)
{
    return tenant->over >= PROOFS;
}

static uint64_t check_age(const struct tenant *tenant, uint64_t now_ms)
{
    return tenant->checked_ms ? now_ms - tenant->checked_ms : UINT64_MAX;
}

static bool is_confirmed(const struct tenant *tenant, uint64_t now_ms)
{
    if (!tenant_is_held(tenant) && tenant->checked_ms <= tenant->passed_ms)
        return false;
    if (tenant->shaken_ms >= tenant->checked_ms &&
        (tenant->shaken_ms < tenant->shaking_since_ms + SHAKING_LONG_MS ||
         now_ms > tenant->ended_ms + SHAKEN_LASTS_MS))
        return false;
    return check_age(tenant, now_ms) <= CHECK_LASTS_MS;
}

/* What unseen deletions may have freed, as a share of the quota. */
static double doubt(const struct tenant *tenant)
{
    return (double)tenant->unseen * tenant->ledger.heaviest / (double)tenant->rule->quota_bytes;
}

bool tenant_needs_check(const struct tenant *tenant, bool growing, uint64_t now_ms)
{
    double fill = tenant_fill(tenant);

    /* Ahead of need, so that a flood does not have to wait for it. */
    if (growing && fill > CHECKED_ABOVE && check_age(tenant, now_ms) > CHECK_LASTS_MS / 2)
        return true;
    if (fill <= 1 || !is_confirmed(tenant, now_ms))
        return fill > 1;
    /* While keys keep going unseen, checking at every turn would be all that the server does. */
    return tenant->unseen && fill - doubt(tenant) <= 1 + TOLERATED &&
           (fill > 1 + TOLERATED || check_age(tenant, now_ms) > DOUBT_LASTS_MS);
}

double tenant_excess(struct tenant *tenant, double inflow, uint64_t now_ms)
{
    double quota = (double)tenant->rule->quota_bytes;
    double spread = 3 * ledger_error(&tenant->ledger) / quota;

    /* Keys that a dry run took may have been deleted since. */
    tenant->pretended =
        fmin(tenant->pretended, fmax(tenant->ledger.bytes - RELEASED_BELOW * quota, 0));

    double fill = tenant_fill(tenant);

    tenant->passed_ms = fill <= 1 ? 0 : tenant->passed_ms ? tenant->passed_ms : now_ms;
    if (fill < RELEASED_BELOW)
        tenant->over = 0;
    fill -= doubt(tenant);
    if (!tenant_is_held(tenant))
        tenant->over = fill - spread > 1 && is_confirmed(tenant, now_ms) ? tenant->over + 1 : 0;
    if (!tenant_is_held(tenant) || !is_confirmed(tenant, now_ms))
        return 0;

    double headroom = fmin(inflow / quota, MOST_HEADROOM - fmin(spread, MOST_SPREAD) / 3);

    fill -= fmax(spread - MOST_SPREAD, 0);
    return fill + headroom > 1 ? (fill + headroom - AIM) * quota : 0;
}
