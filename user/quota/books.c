#include "quota/books.h"

#include <stdlib.h>

#include "base/clock.h"
#include "server/keys.h"

/* Sampled keys over all tenants, for figures that are only reported. */
#define SAMPLE_KEYS   32768
#define MIN_SAMPLE    64
#define MAX_SAMPLE    16384
#define ROSTER_BYTES  (8U << 20)
#define MIN_ROSTER    (16U << 10)
#define CHANGED_BYTES (4U << 20)
#define CHECK_BYTES   (400U << 10) /* in a round: about 4,000 ordinary names */
#define LOOK_AHEAD    8
/* Names that a full roster drops at most: in a round, and for each that it takes. */
#define TRIM_KEYS 1024
#define TRIM_EACH 4
/* With more changes than this waiting, measuring them all would leave no time to evict. */
#define FLOOD_KEYS 512
/* A deletion count that outweighs any ledger. */
#define ANY_NUMBER (1ULL << 32)

/* The chance of a key that is asked about is the one that it had to be asked, or one of these. */
#define AS_A_CHECK 0
#define OVERTAKEN  (-1) /* deleted meanwhile; if it was written again, it is asked about again */

uint64_t books_random(struct books *books)
{
    return hash_mix(++books->random, 0x5851f42d4c957f2dULL);
}

struct book *books_find(const struct books *books, int db, struct bytes name)
{
    const struct rule *rule = books->count ? rules_owner(books->rules, db, name) : NULL;

    return rule ? books->by_rule[rule->index] : NULL;
}

static void want(struct books *books, enum recount urgency)
{
    books->wanted = MAX(books->wanted, urgency);
}

static void add_unseen(struct books *books, uint64_t deletions)
{
    for (size_t i = 0; deletions && i < books->count; i++)
        books->all[i].tenant.unseen += deletions;
}

static void lose_names(struct books *books)
{
    want(books, RECOUNT_NOW);
    for (size_t i = 0; i < books->count; i++)
        books->all[i].tenant.roster_whole = false;
}

static void abandon_check(struct books *books)
{
    keyset_clear(&books->check.left);
    books->check.book = NULL;
}

void books_distrust(struct books *books)
{
    add_unseen(books, ANY_NUMBER);
    lose_names(books);
    sampler_restart(&books->scan);
    books->recounting = books->concluding = false;
    abandon_check(books);
}

/* Drops the keys that another rule now has, and those of a database flushed or swapped. */
static void drop_strays(struct books *books, struct book *book, const struct keyset *set)
{
    for (size_t i = set->count; i-- > 0;) {
        struct key_id key = member_id(set->members[i]);

        if (books_find(books, key.db, key.name) != book ||
            heat_hash(books->daemon->heat, key.db, key.name) != key.hash)
            tenant_forget(&book->tenant, key.hash);
    }
}

static void start_over(struct books *books)
{
    for (struct book *book = books->all; book < books->all + books->count; book++) {
        drop_strays(books, book, &book->tenant.ledger.sample);
        drop_strays(books, book, &book->tenant.roster);
    }
    books->upheavals = heat_board(books->daemon->heat)->upheavals;
    books_distrust(books);
}

/* Moves what is known of the rule's keys out of `old`. */
static struct tenant inherit(const struct rule *rule, const struct books *old)
{
    const struct rule *earlier = old->rules ? rules_counterpart(old->rules, rule) : NULL;
    struct book *book = earlier ? old->by_rule[earlier->index] : NULL;
    struct tenant tenant = {0};

    if (book) {
        tenant = book->tenant;
        book->tenant = (struct tenant){0};
    }
    tenant.rule = rule;
    tenant.over = 0;
    tenant.pretended = 0;
    return tenant;
}

static void free_tenants(struct books *books)
{
    for (size_t i = 0; i < books->count; i++) {
        tenant_clear(&books->all[i].tenant);
        pool_clear(&books->all[i].pool);
        reaper_reset(&books->all[i].reaper);
    }
    free(books->all);
    free(books->by_rule);
    rules_free(books->rules);
}

void books_adopt(struct books *books)
{
    struct books old = *books;
    struct rules *rules = rules_share(books->daemon->settings.rules);
    bool same_keys = old.rules && rules_alike(old.rules, rules);

    books->rules = rules;
    books->count = 0;
    books->all = must(calloc(rules_count(rules) + 1, sizeof(*books->all)));
    books->by_rule = must(calloc(rules_count(rules) + 1, sizeof(struct book *)));
    for (size_t i = 0; i < rules_count(rules); i++) {
        if (!rules_at(rules, i)->quota_bytes)
            continue;
        books->by_rule[i] = &books->all[books->count];
        books->by_rule[i]->tenant = inherit(rules_at(rules, i), &old);
        same_keys = same_keys && old.by_rule[i];
        books->count++;
    }
    for (size_t i = 0; i < books->count; i++) {
        struct tenant *tenant = &books->all[i].tenant;

        books->all[i].reaper.scene = &books->daemon->scene;
        tenant->ledger.room = CLAMP(SAMPLE_KEYS / books->count, MIN_SAMPLE, MAX_SAMPLE);
        tenant->ledger.quota_bytes = tenant->rule->quota_bytes;
    }
    free_tenants(&old);
    abandon_check(books);
    if (same_keys && books->count == old.count)
        return;
    for (size_t i = 0; i < books->count; i++)
        books->all[i].tenant.counted = false;
    keyset_clear(&books->changed);
    start_over(books);
}

void books_free(struct books *books)
{
    free_tenants(books);
    keyset_clear(&books->changed);
    keyset_clear(&books->check.left);
    sampler_restart(&books->scan);
}

static void forget(struct books *books, struct book *book, uint64_t hash)
{
    keyset_prefetch(&book->tenant.roster, hash);
    keyset_prefetch(&book->tenant.ledger.sample, hash);

    struct member *asked = keyset_find(&books->asked, hash);

    tenant_forget(&book->tenant, hash);
    if (asked)
        asked->chance = OVERTAKEN;
}

bool books_touched(struct books *books, const struct touch_event *event)
{
    struct book *book = books_find(books, event->db, event->name);
    size_t waiting = books->changed.count;

    if (event->name_cut || (book && books->changed.memory > CHANGED_BYTES)) {
        add_unseen(books, 1);
        want(books, book ? RECOUNT_NOW : RECOUNT_SOON);
    }
    if (!book)
        return false;
    if (event->kind == TOUCH_DELETE) {
        forget(books, book, event->hash);
        keyset_remove(&books->changed, event->hash);
        return false;
    }
    if (event->name_cut || books->changed.memory > CHANGED_BYTES)
        return true;
    keyset_add(&books->changed, (struct key_id){event->hash, event->db, event->name});
    book->unmeasured += books->changed.count - waiting;

    double growth = (double)book->unmeasured * ledger_mean(&book->tenant.ledger);
    double fill = tenant_fill(&book->tenant);

    return waiting >= FLOOD_KEYS / 2 ||
           (fill <= 1 && fill + growth / (double)book->tenant.rule->quota_bytes > 1);
}

void books_evicted(struct books *books, const struct eviction *eviction)
{
    struct book *book = books_find(books, eviction->db, eviction->name);

    books->named_evictions += !eviction->dry_run;
    if (book && !eviction->dry_run) {
        forget(books, book, eviction->hash);
    } else if (book && eviction->quota) {
        book->tenant.pretended += (double)eviction->bytes;
        book->tenant.roster_culled = true;
        keyset_remove(&book->tenant.roster, eviction->hash);
    }
}

void books_query(struct books *books, struct key_id key)
{
    keyset_add(&books->changed, key)->chance = 1;
}

/* How far a counter has moved. One that was reset may have moved any distance before that. */
static uint64_t advance(uint64_t *last, uint64_t now)
{
    uint64_t distance = now >= *last ? now - *last : ANY_NUMBER;

    *last = now;
    return distance;
}

/* Tenants that may soon need victims share the rosters' memory, and the others half as much. */
static void share_rosters(struct books *books)
{
    size_t near = 0;
    size_t others = 0;

    for (size_t i = 0; i < books->count; i++) {
        near += tenant_fill(&books->all[i].tenant) > 0.5;
        others += tenant_fill(&books->all[i].tenant) <= 0.5 && books->all[i].tenant.roster.count;
    }
    for (size_t i = 0; i < books->count; i++) {
        struct tenant *tenant = &books->all[i].tenant;
        size_t sharers = tenant_fill(tenant) > 0.5 ? near : 2 * MAX(others, 1);

        tenant->roster_room = MAX(ROSTER_BYTES / sharers, MIN_ROSTER);
        tenant_trim_roster(tenant, TRIM_KEYS, books_random(books));
        if (ledger_is_worn(&tenant->ledger) && !books->recounting)
            want(books, RECOUNT_SOON);
    }
}

void books_review(struct books *books)
{
    const struct daemon *daemon = books->daemon;
    const struct board *board = heat_board(daemon->heat);
    struct probe_status probe = probe_status(daemon->probe);
    uint64_t dropped = advance(&books->dropped, board->dropped + board->dropped_names);
    uint64_t unnamed =
        advance(&books->unnamed, daemon->info.expired_keys + daemon->info.evicted_keys +
                                     daemon->scene.evicted_keys - books->named_evictions);

    if (books->upheavals != board->upheavals)
        start_over(books);
    if (advance(&books->watching_since_ms, daemon->scene.watching_since_ms))
        books_distrust(books);
    if (dropped || probe.doubt) {
        add_unseen(books, probe.doubt ? ANY_NUMBER : dropped);
        lose_names(books);
    }
    /* Only the function probe sees what the server and its scripts delete. */
    add_unseen(books, probe.batch ? unnamed : 0);
    for (size_t i = 0; i < books->count; i++)
        books->all[i].tenant.blind = probe.batch;
    share_rosters(books);
}

void books_begin_check(struct books *books, struct book *book)
{
    const struct keyset *sample = &book->tenant.ledger.sample;

    if (books->check.book)
        return;
    for (size_t i = 0; i < sample->count; i++)
        keyset_add(&books->check.left, member_id(sample->members[i]));
    books->check.book = book;
    books->check.began_ms = clock_ms();
    books->check.unseen = book->tenant.unseen;
}

static void end_check(struct books *books)
{
    struct tenant *tenant = &books->check.book->tenant;

    ledger_resum(&tenant->ledger);
    tenant->unseen -= books->check.unseen;
    tenant->checked_ms = books->check.began_ms;
    abandon_check(books);
}

/* Enrols the keys that changed, and asks about all of them, or in a flood about a sample. */
static void choose_questions(struct books *books)
{
    struct keyset *left = &books->check.left;
    struct keyset *changed = &books->changed;
    size_t written = 0;

    for (struct book *book = books->all; book < books->all + books->count; book++) {
        book->written = book->unmeasured;
        book->unmeasured = 0;
        book->grown = 0;
        written += book->written;
    }

    double share = written > FLOOD_KEYS ? FLOOD_KEYS / 2.0 / (double)written : 1;

    for (size_t i = 0; i < changed->count; i++) {
        struct key_id key = member_id(changed->members[i]);
        struct book *book = books_find(books, key.db, key.name);
        float chance = changed->members[i]->chance;

        if (i + LOOK_AHEAD < changed->count) /* in a flood, most likely the same tenant's */
            keyset_prefetch(&book->tenant.roster, changed->members[i + LOOK_AHEAD]->hash);
        chance = chance > 0 ? chance : ledger_draw(&book->tenant.ledger, key.hash, share);
        if (chance > 0)
            keyset_add(&books->asked, key)->chance = chance;
        else
            want(books, RECOUNT_SOON); /* it may be a giant */
        keyset_adopt(&book->tenant.roster, changed->members[i]);
        tenant_trim_roster(&book->tenant, TRIM_EACH, books_random(books));
    }
    keyset_disown(changed);
    if (!written)
        keyset_clear(changed);
    for (size_t full = books->asked.memory + CHECK_BYTES;
         left->count && books->asked.memory < full;) {
        struct key_id key = member_id(left->members[left->count - 1]);

        if (keyset_find(&books->check.book->tenant.ledger.sample, key.hash))
            keyset_add(&books->asked, key);
        keyset_remove(left, key.hash);
    }
}

void books_queue(struct books *books, struct conn *conn, size_t scan)
{
    choose_questions(books);
    books->asked_ms = clock_ms();
    for (size_t i = 0; i < books->asked.count; i++)
        keys_queue_size(conn, books->asked.members[i]->db, member_id(books->asked.members[i]).name);
    books->scanning = scan && !books->concluding;
    for (size_t i = 0; books->scanning && !books->scan.walks && i < books->count; i++)
        books->all[i].tenant.roster_spilt = false;
    if (books->scanning)
        sampler_queue(&books->scan, conn, &books->daemon->info, scan);
}

static void take_size(struct books *books, const struct member *asked, int64_t size)
{
    struct key_id key = member_id(asked);
    struct book *book = books_find(books, key.db, key.name);
    struct ledger *ledger = &book->tenant.ledger;
    struct heat *heat = books->daemon->heat;
    double before = ledger->bytes;

    if (size == KEY_MISSING || heat_hash(heat, key.db, key.name) != key.hash) {
        tenant_forget(&book->tenant, key.hash);
        return;
    }
    if (asked->chance == AS_A_CHECK)
        ledger_correct(ledger, key.hash, size);
    else
        ledger_note(ledger, key, size, asked->chance);
    book->grown += ledger->bytes - before;

    struct slot *slot = heat_confirm(heat, key.hash, key.name, books->asked_ms);

    if (slot)
        heat_set_size(slot, size, books->asked_ms);
}

static void visit(void *context, int db, struct bytes name, uint64_t hash, struct slot *slot)
{
    struct books *books = context;
    struct book *book = books_find(books, db, name);

    (void)slot;
    if (book && books->recounting) {
        books_query(books, (struct key_id){hash, db, name});
    } else if (book) {
        keyset_add(&book->tenant.roster, (struct key_id){hash, db, name});
        tenant_trim_roster(&book->tenant, TRIM_EACH, books_random(books));
    }
}

static void end_pass(struct books *books)
{
    for (size_t i = 0; i < books->count; i++) {
        struct tenant *tenant = &books->all[i].tenant;

        tenant->counted |= books->recounting;
        tenant->roster_whole = !tenant->roster_spilt && books->wanted != RECOUNT_NOW;
    }
    if (books->recounting)
        books->recounted_us = clock_us();
    books->recounting = books->concluding = false;
}

void books_read(struct books *books, struct conn *conn)
{
    uint64_t passes = books->scan.passes;

    for (size_t i = 0; i < books->asked.count; i++) {
        int64_t size = keys_read_size(conn);

        if (!conn_failure(conn) && books->asked.members[i]->chance != OVERTAKEN)
            take_size(books, books->asked.members[i], size);
    }
    keyset_clear(&books->asked);
    if (books->scanning)
        sampler_read(&books->scan, conn, books->daemon->heat, visit, books);
    if (conn_failure(conn))
        return;
    if (books->check.book && !books->check.left.count)
        end_check(books);
    if (books->scan.passes != passes && books->recounting)
        books->concluding = true;
    else if (books->scan.passes != passes || books->concluding)
        end_pass(books);
}

void books_recount_if_due(struct books *books)
{
    /* Rests, as a multiple of the last recount's work and at least, in microseconds. */
    static const struct {
        uint64_t factor, least;
    } rests[] = {
        [RECOUNT_SOME_TIME] = {500, 600000000},
        [RECOUNT_SOON] = {50, 1000000},
        [RECOUNT_NOW] = {0, 0},
    };
    uint64_t rest_us =
        MAX(rests[books->wanted].factor * books->recount_us, rests[books->wanted].least);

    if (!books->recounting && clock_us() - books->recounted_us >= rest_us &&
        !probe_status(books->daemon->probe).doubt) {
        sampler_restart(&books->scan);
        books->recounting = true;
        books->wanted = RECOUNT_SOME_TIME;
        books->recount_us = 0;
        daemon_refresh(books->daemon); /* for the list of databases */
    }
}
