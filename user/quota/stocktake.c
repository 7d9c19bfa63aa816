#include "quota/stocktake.h"

#include "base/clock.h"
#include "server/keys.h"

#define CHECK_BYTES (500U << 10) /* in a round: about 4,000 ordinary names */
#define LOOK_AHEAD  8
/* Names that a full roster drops at most for each that it takes. */
#define TRIM_EACH 4

void stocktake_check(struct books *books, struct book *book)
{
    const struct keyset *sample = &book->tenant.ledger.sample;

    if (books->check.book)
        return;
    for (size_t i = 0; i < sample->count; i++)
        keyset_add(&books->check.left, member_id(keyset_at(sample, i)));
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
    tenant->ended_ms = clock_ms();
    books_end_check(books);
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
        struct key_id key = member_id(keyset_at(changed, i));
        struct book *book = &books->all[keyset_at(changed, i)->mark];
        float chance = keyset_at(changed, i)->chance;

        if (i + LOOK_AHEAD < changed->count) { /* in a flood, most likely the same tenant's */
            keyset_prefetch(&book->tenant.roster, changed->members[i + LOOK_AHEAD].hash);
            keyset_prefetch(&book->tenant.ledger.sample, changed->members[i + LOOK_AHEAD].hash);
        }
        chance = chance > 0 ? chance : ledger_draw(&book->tenant.ledger, key.hash, share);
        if (chance > 0)
            keyset_add(&books->asked, key)->chance = chance;
        else
            books_want(books, RECOUNT_SOON); /* it may be a giant */
        keyset_adopt(&book->tenant.roster, keyset_at(changed, i));
        tenant_trim_roster(&book->tenant, TRIM_EACH, books_random(books));
    }
    keyset_disown(changed);
    if (!written)
        keyset_clear(changed);
    for (size_t full = books->asked.memory + CHECK_BYTES;
         left->count && books->asked.memory < full;) {
        struct key_id key = member_id(keyset_at(left, left->count - 1));

        if (keyset_find(&books->check.book->tenant.ledger.sample, key.hash))
            keyset_add(&books->asked, key);
        keyset_remove(left, key.hash);
    }
}

void stocktake_queue(struct books *books, struct conn *conn, size_t scan)
{
    choose_questions(books);
    books->asked_ms = clock_ms();
    for (size_t i = 0; i < books->asked.count; i++)
        keys_queue_size(conn, keyset_at(&books->asked, i)->db,
                        member_id(keyset_at(&books->asked, i)).name);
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
        books_query(books, book, (struct key_id){hash, db, name});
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

void stocktake_read(struct books *books, struct conn *conn)
{
    uint64_t passes = books->scan.passes;

    for (size_t i = 0; i < books->asked.count; i++) {
        int64_t size = keys_read_size(conn);

        if (!conn_failure(conn) && keyset_at(&books->asked, i)->chance != OVERTAKEN)
            take_size(books, keyset_at(&books->asked, i), size);
    }
    keyset_clear(&books->asked);
    if (conn_take_redirect(conn))
        books_want(books, RECOUNT_SOON); /* the key's slot may be on its way here */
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

void stocktake_recount_if_due(struct books *books)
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
