/*
 * Candidates are drawn from a tenant's roster, scored by the policy in force, and deleted by the
 * same reaper as for maxmemory. On a flooded server every round trip waits for all the writers,
 * so a round sends its deletes, its measurements and its questions for the next round as one.
 */
#include "quota/enforcer.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "quota/draw.h"
#include "quota/stocktake.h"
#include "server/keys.h"

#define SCAN_KEYS 1024
/* A scan that takes longer has waited for other clients. */
#define SCAN_MOST_US 2000
#define MAX_DRAWS    4096
/* Up to this many victims are measured and deleted one by one. More writes make a flood. */
#define CAREFUL_KEYS 256
#define STARVED_FILL 1.02
/* With this share of its quota to lose in one round, a flooding tenant gets fewer samples. */
#define BEHIND_SHARE    0.03
#define HURRIED_SAMPLES 2
/* Rests, as multiples of the work before them. */
#define RECOUNT_REST 1
#define SEARCH_REST  9
/* Checks that only keep the reported figures true rest a millisecond for so many keys. */
#define CHECK_KEYS_PER_MS 10
/* Scanning for a tenant with this share of the keys keeps up with evicting from it. */
#define DENSE_SHARE   0.125
#define ROLE_LASTS_MS 50
#define MOST_DOUBLING 9

struct round {
    struct enforcer *enforcer;
    struct conn *conn;
    size_t scan;        /* names that dense tenants need */
    bool starved;       /* some tenant is well over its quota, so scans should not dawdle */
    bool evicting;      /* some tenant has an order */
    bool needs_answers; /* some tenant's victims must wait for the sifter's questions */
    uint64_t wait_us;
};

static void come_back(struct round *round, uint64_t wait_us)
{
    round->wait_us = MIN(round->wait_us, wait_us);
}

void enforcer_follow_settings(struct enforcer *enforcer)
{
    struct books *books = enforcer->books;
    const struct daemon *daemon = books->daemon;
    uint64_t generation = scene_generation(&daemon->scene);

    if (books->rules != daemon->settings.rules || enforcer->dry_run != daemon->settings.dry_run) {
        books_adopt(books);
        enforcer->dry_run = daemon->settings.dry_run;
        daemon_retap(books->daemon);
    }
    for (size_t i = 0; generation != enforcer->generation && i < books->count; i++) {
        pool_clear(&books->all[i].pool);
        books->all[i].fruitless = 0;
        books->all[i].retry_ms = 0;
        if (books->all[i].tenant.roster_culled) {
            books->all[i].tenant.roster_whole = books->all[i].tenant.roster_culled = false;
            books->all[i].tenant.roster_spilt = true;
        }
    }
    enforcer->generation = generation;
}

/* After a wait: whether the round may go on. */
static bool in_step(const struct round *round)
{
    const struct books *books = round->enforcer->books;
    const struct daemon *daemon = books->daemon;

    return !daemon->stopping && !conn_failure(round->conn) && daemon->probe &&
           books->rules == daemon->settings.rules &&
           round->enforcer->generation == scene_generation(&daemon->scene);
}

const char *enforcer_obstacle(const struct book *book)
{
    return book->reaper.unable ? book->reaper.unable : scene_forbids(book->reaper.scene);
}

static double share_of_server(const struct enforcer *enforcer, const struct tenant *tenant)
{
    return fmin(tenant->ledger.keys / ((double)enforcer->books->daemon->info.keys + 1), 1);
}

/*
 * Whether the roster still stands for all of the tenant's keys. Taking more from one that does not
 * would empty it of hot and cold keys alike, so then only what is newly written is made up for.
 */
static bool roster_is_fair(const struct enforcer *enforcer, const struct tenant *tenant)
{
    double share = share_of_server(enforcer, tenant);

    if (!tenant->counted)
        return !tenant->roster_spilt;
    return tenant->roster_whole || share >= DENSE_SHARE ||
           enforcer->scan_debt * share <= (double)tenant->roster.count;
}

/* A roster that lacks names is renewed from a scan: at once if its keys are dense, else in time. */
static void renew_roster(struct round *round, const struct tenant *tenant, size_t victims,
                         size_t draws)
{
    struct enforcer *enforcer = round->enforcer;
    double keys = (double)enforcer->books->daemon->info.keys;
    double share = share_of_server(enforcer, tenant);

    if (tenant->roster_whole || !tenant->counted)
        return;
    if (share < DENSE_SHARE)
        enforcer->scan_debt =
            fmin(enforcer->scan_debt + HURRIED_SAMPLES * (double)victims / share, keys);
    else
        round->scan =
            MAX(round->scan, (size_t)CLAMP((double)draws / share, SCAN_KEYS / 4.0, 2 * MAX_DRAWS));
}

static void prepare_order(struct round *round, struct book *book, double bytes)
{
    const struct settings *settings = &round->enforcer->books->daemon->settings;
    bool flooding = book->written > CAREFUL_KEYS;
    bool behind = flooding && bytes > BEHIND_SHARE * (double)book->tenant.rule->quota_bytes;
    size_t samples = settings_samples(settings);
    size_t effort = behind ? MIN(samples, HURRIED_SAMPLES) : samples;
    size_t most = MAX(roster_is_fair(round->enforcer, &book->tenant) ? MAX_DRAWS / effort : 0,
                      2 * book->written);
    double mean = ledger_mean(&book->tenant.ledger);
    size_t keys = (size_t)fmin(ceil(bytes / mean), (double)most);
    size_t draws = MAX(keys * effort, 64U << MIN(book->fruitless, 6));

    round->starved |= tenant_fill(&book->tenant) > STARVED_FILL;
    if (!keys)
        return;
    round->evicting = true;
    round->needs_answers |= !flooding;
    book->order = (struct order){
        .bytes = (uint64_t)ceil(bytes),
        .most_keys = keys,
        .ceiling = INFINITY,
        .careful = keys <= CAREFUL_KEYS && !flooding,
        .quota = book->tenant.rule,
    };
    book->reaper.mean_bytes = mean;
    book->pool.capacity = MAX(book->pool.capacity, MAX(3 * keys, 64));
    book->fruitless++;
    renew_roster(round, &book->tenant, keys, behind ? 0 : draws);
    draw_candidates(round->enforcer->books, book, &round->enforcer->sifter, draws, flooding);
}

static void announce(struct book *book)
{
    const struct rule *rule = book->tenant.rule;
    const char *why = enforcer_obstacle(book);

    log_line("%s has passed its %s; %s%s", rule->label, text_size(rule->quota_bytes).text,
             why                                     ? "none of its keys can be evicted, since "
             : book->reaper.scene->settings->dry_run ? "choosing its victims in a dry run"
                                                     : "evicting its keys",
             why ? why : "");
    book->announced = true;
}

static void release(struct book *book)
{
    pool_clear(&book->pool);
    book->pool.capacity = 0;
    book->fruitless = 0;
    if (!book->reaper.pretended.count)
        reaper_reset(&book->reaper);
}

static double excess_of(struct book *book, uint64_t now_ms)
{
    double each = book->written ? fmax(book->grown, 0) / (double)book->written : 0;
    /* What waits to be measured, and twice as much to come if it has been coming for a round. */
    size_t keys = book->unmeasured + 2 * MIN(book->unmeasured, book->written);

    return tenant_excess(&book->tenant, each * (double)keys, now_ms);
}

static void judge(struct round *round, struct book *book)
{
    struct tenant *tenant = &book->tenant;
    uint64_t now_ms = clock_ms();
    bool was_held = tenant_is_held(tenant);
    double excess = excess_of(book, now_ms);

    if (tenant_needs_check(tenant, book->grown > 0, now_ms) &&
        (!book->announced || !enforcer_obstacle(book))) {
        stocktake_check(round->enforcer->books, book);
        come_back(round, 1000);
    }
    if (excess <= 0)
        book->relieved_ms = now_ms;
    if (was_held && !tenant_is_held(tenant))
        release(book);
    if (tenant->over && !tenant_is_held(tenant))
        come_back(round, 0);
    if (tenant_is_held(tenant) && !book->announced)
        announce(book);
    if (excess <= 0 || enforcer_obstacle(book))
        return;
    if (now_ms >= book->retry_ms || book->written)
        prepare_order(round, book, excess);
    else
        come_back(round, 1000 * (book->retry_ms - now_ms));
}

static void read_role(struct round *round)
{
    struct server_info role = {.replica = true};

    round->enforcer->primary_ms = info_read(round->conn, &role) && !role.replica ? clock_ms() : 0;
}

static void choose_victims(struct round *round)
{
    struct enforcer *enforcer = round->enforcer;
    struct books *books = enforcer->books;

    if (round->needs_answers) {
        sifter_queue(&enforcer->sifter, round->conn);
        sifter_read(&enforcer->sifter, round->conn);
    }
    for (struct book *book = books->all; book < books->all + books->count; book++) {
        if (book->order.most_keys && in_step(round))
            reaper_choose(&book->reaper, round->conn, &book->pool, &book->order);
    }
    if (clock_ms() - enforcer->primary_ms > ROLE_LASTS_MS) {
        info_queue(round->conn, "replication");
        read_role(round);
    }
}

static void queue_deletes(struct round *round)
{
    struct books *books = round->enforcer->books;

    for (struct book *book = books->all; book < books->all + books->count; book++) {
        if (!book->reaper.count) {
            book->order.bytes = 0;
            continue;
        }
        /* Others may have made room since the order was worked out. */
        uint64_t excess = (uint64_t)ceil(excess_of(book, clock_ms()));

        book->reaper.order.bytes = round->enforcer->primary_ms ? MIN(book->order.bytes, excess) : 0;
        reaper_queue(&book->reaper, round->conn, &book->pool);
    }
    info_queue(round->conn, "replication");
}

static void read_deletes(struct round *round)
{
    struct books *books = round->enforcer->books;

    for (struct book *book = books->all; book < books->all + books->count; book++) {
        uint64_t taken = book->reaper.keys;

        if (book->order.bytes)
            reaper_read(&book->reaper, round->conn);
        if (book->reaper.keys != taken) {
            book->fruitless = 0;
            book->relieved_ms = clock_ms();
        }
    }
    read_role(round);
}

static void finish_orders(struct round *round)
{
    struct books *books = round->enforcer->books;

    for (struct book *book = books->all; book < books->all + books->count; book++) {
        uint64_t rest_ms = book->fruitless ? 1U << MIN(book->fruitless, MOST_DOUBLING) : 0;

        if (book->order.bytes)
            reaper_finish(&book->reaper, round->conn);
        if (book->order.most_keys) {
            book->retry_ms = clock_ms() + rest_ms;
            come_back(round, 1000 * rest_ms);
        }
        book->order = (struct order){0};
    }
}

/* Keeps the reported figures true for tenants whose keys expire unseen. */
static void check_at_leisure(struct enforcer *enforcer)
{
    struct books *books = enforcer->books;

    if (books->recounting || clock_ms() < enforcer->next_check_ms)
        return;
    for (size_t i = 0; i < books->count && !books->check.book; i++) {
        struct book *book = &books->all[enforcer->check_cursor++ % books->count];

        if (!book->tenant.ledger.sample.count) {
            book->tenant.unseen = 0;
        } else if (book->tenant.unseen) {
            stocktake_check(books, book);
            enforcer->next_check_ms = clock_ms() + books->check.left.count / CHECK_KEYS_PER_MS;
        }
    }
}

static void exchange(struct round *round)
{
    struct enforcer *enforcer = round->enforcer;
    struct books *books = enforcer->books;
    uint64_t began_us = clock_us();
    bool paced =
        (books->recounting || enforcer->scan_debt > 0) && began_us >= enforcer->next_scan_us;
    uint64_t rest = books->recounting || round->starved ? RECOUNT_REST : SEARCH_REST;

    if (round->evicting) {
        queue_deletes(round);
        conn_flush(round->conn); /* the server deletes while the questions are chosen */
    }
    sifter_queue(&enforcer->sifter, round->conn);
    stocktake_queue(books, round->conn, MAX(round->scan, paced ? SCAN_KEYS : 0));
    if (round->evicting)
        read_deletes(round);
    sifter_read(&enforcer->sifter, round->conn);
    stocktake_read(books, round->conn);
    if (paced) {
        uint64_t waited_us = clock_us() - began_us;
        uint64_t work_us = MIN(waited_us, SCAN_MOST_US);

        books->recount_us += books->recounting ? work_us : 0;
        enforcer->scan_debt = fmax(enforcer->scan_debt - SCAN_KEYS, 0);
        enforcer->next_scan_us = clock_us() + work_us * rest;
    }
}

uint64_t enforcer_round(struct enforcer *enforcer, struct conn *conn)
{
    struct books *books = enforcer->books;
    struct round round = {.enforcer = enforcer, .conn = conn, .wait_us = ENFORCER_IDLE_US};

    probe_drain(books->daemon->probe);
    books_review(books);
    stocktake_recount_if_due(books);
    if (books->changed.count > CAREFUL_KEYS && (books->check.book || enforcer->evicted_lately))
        keys_widen(conn, &enforcer->widened_ms);
    for (size_t i = 0; i < books->count && in_step(&round); i++)
        judge(&round, &books->all[i]);
    check_at_leisure(enforcer);
    if (round.evicting)
        choose_victims(&round);
    exchange(&round);
    finish_orders(&round);
    enforcer->evicted_lately = round.evicting;

    /* What was just measured is judged at once if it matters. */
    for (size_t i = 0; i < books->count; i++)
        if (books->all[i].grown > 0 && tenant_fill(&books->all[i].tenant) > 1)
            come_back(&round, 0);
    if (books->check.book || books->concluding || !in_step(&round))
        come_back(&round, 0);
    if (books->recounting || enforcer->scan_debt > 0)
        come_back(&round, clock_us_until(enforcer->next_scan_us));
    return round.wait_us;
}
