/*
 * Holds each tenant to its quota. A round measures the keys that changed, and takes from every
 * tenant that is surely over: candidates are drawn from its roster, scored by the policy in force
 * and deleted by the same reaper as for maxmemory.
 */
#include "service/quota.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "evict/reaper.h"
#include "evict/sifter.h"
#include "service/books.h"
#include "service/worker.h"

/* Changes that are not urgent wait this long, so that a hot key is measured once for many. */
#define GATHER_US 20000
#define IDLE_US   250000
#define SCAN_KEYS 1024
#define MAX_DRAWS 16384
#define MAX_BATCH 4096
/* Up to this many victims are measured and deleted one by one. */
#define CAREFUL_KEYS 256
/* Rests, as multiples of the work before them. */
#define RECOUNT_REST 2
#define SEARCH_REST  9
#define CHECK_REST   100
/* Scanning for a tenant with this share of the keys keeps up with evicting from it. */
#define DENSE_SHARE   0.125
#define STUCK_MS      1000
#define MOST_DOUBLING 9

struct quotas {
    struct worker worker;
    struct books books;
    struct sifter sifter;
    struct reaper reaper;
    uint64_t generation;
    bool dry_run;
    bool urgent, gathering;
    uint64_t round_us, next_round_us, next_scan_us, next_check_us;
    double scan_debt; /* keys to scan for sparse tenants whose rosters lack names */
    size_t check_cursor;
};

static const struct service quota_service;

static long time_left(uint64_t due, uint64_t now)
{
    return (long)LESS(due, now);
}

static void follow_settings(struct quotas *quotas)
{
    struct books *books = &quotas->books;
    const struct daemon *daemon = books->daemon;
    uint64_t generation = scene_generation(&daemon->scene);

    if (books->rules != daemon->settings.rules || quotas->dry_run != daemon->settings.dry_run) {
        books_adopt(books);
        reaper_reset(&quotas->reaper);
        sifter_clear(&quotas->sifter);
        quotas->dry_run = daemon->settings.dry_run;
        daemon_retap(books->daemon);
    }
    for (size_t i = 0; generation != quotas->generation && i < books->count; i++) {
        pool_clear(&books->all[i].pool);
        books->all[i].fruitless = 0;
        books->all[i].retry_ms = 0;
        /* The last policy may have had names struck off that it spared. */
        books->all[i].tenant.roster_whole = false;
        books->all[i].tenant.roster_spilt = true;
    }
    quotas->generation = generation;
}

/* After a wait: whether this round may go on. */
static bool in_step(const struct quotas *quotas, const struct conn *conn)
{
    const struct daemon *daemon = quotas->books.daemon;

    return !daemon->stopping && !conn_failure(conn) && daemon->probe &&
           quotas->books.rules == daemon->settings.rules &&
           quotas->generation == scene_generation(&daemon->scene);
}

static const char *obstacle(const struct quotas *quotas)
{
    return quotas->reaper.unable ? quotas->reaper.unable : scene_forbids(quotas->reaper.scene);
}

/* Returns whether the name was struck off the roster, or may be soon. */
static bool offer(struct quotas *quotas, struct book *book, struct key_id key)
{
    const struct daemon *daemon = quotas->books.daemon;
    const struct slot *slot = heat_find(daemon->heat, key.hash);
    bool spared = slot && slot->persistent && daemon->settings.policy->scope == SCOPE_VOLATILE;

    /* A key that is given a TTL is written, and so comes back. */
    if (spared || hashset_has(&quotas->reaper.pretended, key.hash)) {
        keyset_remove(&book->tenant.roster, key.hash);
        return true;
    }
    /* More names than keys: some have gone unseen. */
    if (!slot || slot->state == SLOT_GHOST ||
        (double)book->tenant.roster.count > 1.1 * book->tenant.ledger.keys + 16)
        books_query(&quotas->books, key);
    if (slot && slot->state == SLOT_GHOST)
        return true;

    const struct rules *rules = quotas->books.rules;
    double cost = rules_have(rules, RULE_COST) ? rules_judge(rules, key.db, key.name).cost : 1;

    sifter_add(&quotas->sifter, &book->pool, INFINITY, key.db, key.name, key.hash, slot, cost);
    return false;
}

/* Scores names from the roster into the pool. Returns whether any turned out not to belong. */
static bool draw_candidates(struct quotas *quotas, struct book *book, struct conn *conn,
                            size_t draws)
{
    const struct keyset *roster = &book->tenant.roster;
    bool all = draws >= roster->count;
    bool cleaned = false;

    sifter_begin(&quotas->sifter);
    for (size_t left = MIN(draws, roster->count); left-- > 0;) {
        size_t pick = all ? left : books_random(&quotas->books) % roster->count;

        cleaned |= offer(quotas, book, member_id(roster->members[pick]));
    }
    sifter_queue(&quotas->sifter, conn);
    sifter_read(&quotas->sifter, conn);
    return cleaned;
}

/* A roster that lacks names is renewed from a scan, as fast as victims are drawn from it. */
static void renew_roster(struct quotas *quotas, struct book *book, struct conn *conn, size_t draws)
{
    double keys = (double)quotas->books.daemon->info.keys + 1;
    double share = fmin(book->tenant.ledger.keys / keys, 1);
    double owed = fmin((double)draws / share, keys);

    if (book->tenant.roster_whole || !book->tenant.counted)
        return;
    if (share < DENSE_SHARE) {
        quotas->scan_debt = fmin(quotas->scan_debt + owed, keys);
        return;
    }
    for (size_t left = (size_t)fmin(owed, 2 * MAX_DRAWS); left && in_step(quotas, conn);
         left = LESS(left, SCAN_KEYS))
        books_scan(&quotas->books, conn, MIN(left, SCAN_KEYS));
}

static void evict_from(struct quotas *quotas, struct book *book, struct conn *conn, double bytes)
{
    const struct settings *settings = &quotas->books.daemon->settings;
    size_t samples = MAX(settings->samples, settings->policy->ranking->min_samples);
    double mean = ledger_mean(&book->tenant.ledger);
    size_t keys = (size_t)fmin(ceil(bytes / mean), MIN(MAX_BATCH, MAX_DRAWS / samples));
    size_t draws = MAX(keys * samples, 64U << MIN(book->fruitless, 6));
    bool progress;

    renew_roster(quotas, book, conn, draws);
    book->pool.capacity = MAX(book->pool.capacity, MAX(4 * keys, 64));
    progress = draw_candidates(quotas, book, conn, draws);
    if (!in_step(quotas, conn))
        return;

    /* While the server was asked, others may have made room. */
    struct order order = {
        .bytes = (uint64_t)fmin(
            bytes, tenant_excess(&book->tenant, (double)book->written * mean, clock_ms())),
        .most_keys = keys,
        .ceiling = INFINITY,
        .careful = keys <= CAREFUL_KEYS,
        .quota = book->tenant.rule,
    };

    quotas->reaper.mean_bytes = mean;
    if (reaper_run(&quotas->reaper, conn, &book->pool, &order)) {
        book->relieved_ms = clock_ms();
        progress = true;
    }
    book->fruitless = progress ? 0 : book->fruitless + 1;
    book->retry_ms = progress ? 0 : clock_ms() + (1U << MIN(book->fruitless, MOST_DOUBLING));
}

static void announce(struct quotas *quotas, struct book *book)
{
    const struct tenant *tenant = &book->tenant;
    const char *why = obstacle(quotas);

    log_line("%s has passed its %s; %s%s", tenant->rule->label,
             text_size(tenant->rule->quota_bytes).text,
             why               ? "none of its keys can be evicted, since "
             : quotas->dry_run ? "choosing its victims in a dry run"
                               : "evicting its keys",
             why ? why : "");
    book->announced = true;
}

/* Returns the microseconds after which the tenant needs another look. */
static long enforce(struct quotas *quotas, struct book *book, struct conn *conn)
{
    struct tenant *tenant = &book->tenant;

    if (tenant_fill(tenant) <= 1 && !tenant->over)
        return IDLE_US;
    if ((!obstacle(quotas) || !book->announced) && tenant_needs_check(tenant, clock_ms()))
        books_check(&quotas->books, book, conn);

    double inflow = (double)book->written * ledger_mean(&tenant->ledger);
    double excess = tenant_excess(tenant, inflow, clock_ms());

    if (excess <= 0)
        book->relieved_ms = clock_ms();
    if (!tenant_is_held(tenant)) {
        pool_clear(&book->pool);
        book->pool.capacity = 0;
        return tenant->over ? 0 : IDLE_US;
    }
    if (!book->announced)
        announce(quotas, book);
    if (excess <= 0 || obstacle(quotas) || !in_step(quotas, conn))
        return IDLE_US;
    if (clock_ms() >= book->retry_ms || book->written)
        evict_from(quotas, book, conn, excess);
    return 1000 * time_left(book->retry_ms, clock_ms());
}

/* Returns the microseconds until there is more to scan. */
static long scan_a_little(struct quotas *quotas, struct conn *conn)
{
    bool recounting = books_recounting(&quotas->books);
    uint64_t began_us = clock_us();

    if (!recounting && quotas->scan_debt <= 0)
        return IDLE_US;
    if (began_us >= quotas->next_scan_us) {
        books_scan(&quotas->books, conn, SCAN_KEYS);
        quotas->scan_debt = fmax(quotas->scan_debt - SCAN_KEYS, 0);

        uint64_t rest_us = (clock_us() - began_us) * (recounting ? RECOUNT_REST : SEARCH_REST);

        quotas->next_scan_us = clock_us() + MIN(rest_us, IDLE_US);
    }
    return time_left(quotas->next_scan_us, clock_us());
}

/* Keeps the reported figures true for tenants whose keys expire unseen. */
static void check_a_little(struct quotas *quotas, struct conn *conn)
{
    struct books *books = &quotas->books;
    uint64_t began_us = clock_us();

    for (size_t i = 0; i < books->count && began_us >= quotas->next_check_us; i++) {
        struct book *book = &books->all[quotas->check_cursor++ % books->count];

        if (book->tenant.unseen && !books->recounting) {
            books_check(books, book, conn);
            if (book->tenant.ledger.sample.count)
                quotas->next_check_us = clock_us() + (clock_us() - began_us) * CHECK_REST;
        }
    }
}

/* Returns the microseconds until the next round. */
static long run_round(struct quotas *quotas, struct conn *conn)
{
    struct books *books = &quotas->books;

    quotas->urgent = false;
    probe_drain(books->daemon->probe);
    books_review(books);
    books_measure(books, conn);
    if (!in_step(quotas, conn))
        return 0;

    long wait_us = scan_a_little(quotas, conn);

    for (size_t i = 0; i < books->count; i++) {
        if (!in_step(quotas, conn))
            return 0;

        long again_us = enforce(quotas, &books->all[i], conn);

        wait_us = MIN(wait_us, again_us);
    }
    check_a_little(quotas, conn);
    return wait_us;
}

static long step(void *context)
{
    struct quotas *quotas = context;

    follow_settings(quotas);
    if (!quotas->books.count) {
        worker_hang_up(&quotas->worker);
        return WORKER_IDLE;
    }

    struct conn *conn = worker_conn(&quotas->worker);
    uint64_t began_us = clock_us();

    if (!conn)
        return IDLE_US;
    if (quotas->urgent || began_us >= quotas->next_round_us ||
        (quotas->books.changed.count && began_us >= quotas->round_us + GATHER_US)) {
        long wait_us = run_round(quotas, conn);

        quotas->round_us = began_us;
        quotas->next_round_us = clock_us() + wait_us;
    }
    quotas->gathering = quotas->books.changed.count > 0;

    uint64_t due_us = quotas->gathering ? MIN(quotas->next_round_us, quotas->round_us + GATHER_US)
                                        : quotas->next_round_us;

    return time_left(due_us, clock_us());
}

static void interrupted(void *context)
{
    books_distrust(&((struct quotas *)context)->books);
}

static void hurry(struct quotas *quotas)
{
    quotas->urgent = true;
    worker_wake(&quotas->worker);
}

static void *open_quotas(struct daemon *daemon)
{
    struct quotas *quotas = must(calloc(1, sizeof(*quotas)));

    quotas->worker = (struct worker){.daemon = daemon,
                                     .name = "quotas",
                                     .context = quotas,
                                     .step = step,
                                     .interrupted = interrupted};
    quotas->books.daemon = daemon;
    quotas->sifter.scene = &daemon->scene;
    quotas->reaper.scene = &daemon->scene;
    return quotas;
}

static void close_quotas(void *state)
{
    struct quotas *quotas = state;

    worker_stop(&quotas->worker);
    books_free(&quotas->books);
    sifter_clear(&quotas->sifter);
    reaper_reset(&quotas->reaper);
    free(quotas);
}

static int configure(void *state, const struct settings *next, struct error *error)
{
    struct quotas *quotas = state;

    return rules_have(next->rules, RULE_QUOTA) ? worker_start(&quotas->worker, error) : 0;
}

static void tick(void *state, uint64_t now_ms)
{
    struct quotas *quotas = state;
    const struct daemon *daemon = quotas->books.daemon;

    (void)now_ms;
    if (quotas->generation != scene_generation(&daemon->scene) ||
        quotas->books.rules != daemon->settings.rules)
        hurry(quotas);
}

static void widen_tap(void *state, struct tap *tap)
{
    tap->changes |= ((struct quotas *)state)->books.count > 0;
}

static void touched(void *state, const struct touch_event *event)
{
    struct quotas *quotas = state;

    if (event->kind < TOUCH_MODIFY || !quotas->books.count)
        return;
    if (books_touched(&quotas->books, event))
        hurry(quotas);
    else if (quotas->books.changed.count && !quotas->gathering)
        worker_wake(&quotas->worker);
}

static void evicted(void *state, const struct eviction *eviction)
{
    books_evicted(&((struct quotas *)state)->books, eviction);
}

static const struct book *book_of(const struct quotas *quotas, const struct rule *rule)
{
    const struct books *books = &quotas->books;

    return books->rules == books->daemon->settings.rules ? books->by_rule[rule->index] : NULL;
}

const struct tenant *quota_tenant(const struct daemon *daemon, const struct rule *rule)
{
    const struct book *book = book_of(daemon_service(daemon, &quota_service), rule);

    return book ? &book->tenant : NULL;
}

sds quota_append_note(sds out, const struct daemon *daemon, const struct rule *rule)
{
    const struct quotas *quotas = daemon_service(daemon, &quota_service);
    const struct book *book = book_of(quotas, rule);
    const struct ledger *ledger = book ? &book->tenant.ledger : NULL;

    if (!book || !tenant_is_held(&book->tenant) || ledger->bytes <= (double)rule->quota_bytes)
        return out;

    double excess = ledger->bytes - (double)rule->quota_bytes;

    if (obstacle(quotas))
        return sdscatprintf(out, "over its quota, but %s", obstacle(quotas));
    if (clock_ms() - book->relieved_ms > STUCK_MS)
        return sdscatprintf(out, "over its quota, but has no key that %s may evict",
                            daemon->settings.policy->name);
    if (quotas->dry_run)
        return sdscatprintf(out, "dry run: would lose %s in about %.0f keys",
                            text_size((uint64_t)excess).text, ceil(excess / ledger_mean(ledger)));
    return out;
}

static const struct service quota_service = {
    .open = open_quotas,
    .close = close_quotas,
    .configure = configure,
    .tick = tick,
    .widen_tap = widen_tap,
    .touched = touched,
    .evicted = evicted,
};
SERVICE(quota_service);
