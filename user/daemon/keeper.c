/*
 * Keeps the table the right size, its stamps unwrapped, and its idea of which keys exist true.
 *
 * The last takes a census: a paced SCAN that marks every key's slot, after which the unmarked are
 * ghosts. It runs after each attach, and again only when the table has drifted from the server.
 */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/turn.h"
#include "daemon/core.h"
#include "server/keys.h"

#define PAGES_AT_ONCE   128
#define AGEING_EVERY_MS 600000
#define SHRINK_AFTER_MS 3000
#define CENSUS_BATCH    256
/* A census rests this many times as long as it works: the first, and later ones. */
#define FIRST_REST 3
#define LATER_REST 30

struct keeper {
    struct daemon *daemon;
    uint64_t aged_ms, roomy_since_ms, retry_ms;
    uint64_t sized_ms, keys_before;
    uint64_t drift_checked_ms, modifications, upheavals, dropped;
    __u32 epoch;

    struct conn *conn; /* open during a census */
    struct sampler sampler;
    struct pool unasked; /* keys whose LFU counter the server still has to give */
};

size_t keeper_slots_for(uint64_t keys)
{
    return HEAT_SPARE_SLOTS + (size_t)((double)keys * HEAT_SLOTS_PER_KEY);
}

static void sweep(struct daemon *daemon,
                  void (*tend)(struct slot *, const struct board *, uint64_t))
{
    for (size_t page = 0; page < heat_slots(daemon->heat) / PAGE_SLOTS; page++) {
        struct slot *slots = heat_page(daemon->heat, page)->slots;
        uint64_t now_ms = clock_ms();

        for (struct slot *slot = slots; slot < slots + PAGE_SLOTS; slot++)
            if (slot->state != SLOT_EMPTY)
                tend(slot, heat_board(daemon->heat), now_ms);
        if (page % PAGES_AT_ONCE == 0)
            turn_pass();
    }
}

static void age(struct slot *slot, const struct board *board, uint64_t now_ms)
{
    struct slot old = *slot;

    (void)board;
    if (stamp_aged(old.accessed, now_ms) != old.accessed)
        slot->accessed = stamp_aged(old.accessed, now_ms);
    if (stamp_aged(old.modified, now_ms) != old.modified)
        slot->modified = stamp_aged(old.modified, now_ms);
}

static void bury_unmet(struct slot *slot, const struct board *board, uint64_t now_ms)
{
    (void)now_ms;
    if (slot->state == SLOT_UNPROVEN || (slot->state == SLOT_LIVE && slot->census != board->census))
        slot->state = SLOT_GHOST;
}

static void fit_table(struct keeper *keeper, uint64_t now_ms)
{
    struct daemon *daemon = keeper->daemon;
    uint64_t keys = daemon->info.keys;
    size_t slots = heat_slots(daemon->heat);
    struct error error;

    if (now_ms - keeper->sized_ms < 90)
        return;
    /* A keyspace that is filling fast gets room for the next second, within reason. */
    uint64_t coming = MIN(LESS(keys, keeper->keys_before) * 1000 / (now_ms - keeper->sized_ms),
                          keys + HEAT_SPARE_SLOTS);
    bool crowded = slots < HEAT_SPARE_SLOTS / 2 + (keys + coming / 3) * 17 / 10;

    keeper->keys_before = keys;
    keeper->sized_ms = now_ms;
    /* Shrinking can wait until a lowered limit has been reached. */
    if (slots <= keeper_slots_for(keys) + HEAT_SPARE_SLOTS / 4 + keys / 20 || !daemon->probe ||
        daemon->core->governor.plan.deficit > daemon->settings.maxmemory / 16)
        keeper->roomy_since_ms = now_ms;
    if ((!crowded && now_ms - keeper->roomy_since_ms < SHRINK_AFTER_MS) ||
        now_ms < keeper->retry_ms)
        return;
    if (heat_resize(daemon->heat, keeper_slots_for(keys + coming), &error) < 0) {
        log_line("%s; some keys will go untracked", error.text);
        keeper->retry_ms = now_ms + 60000;
    }
    while (heat_migrate(daemon->heat, PAGES_AT_ONCE, clock_ms()))
        turn_pass();
    keeper->roomy_since_ms = clock_ms();
}

static bool census_is_due(struct keeper *keeper, uint64_t now_ms)
{
    struct daemon *daemon = keeper->daemon;
    const struct board *board = heat_board(daemon->heat);
    uint64_t keys = daemon->info.keys;

    if (!daemon->probe || daemon->info.loading || now_ms < keeper->drift_checked_ms + 1000)
        return false;
    if (!board->census_done || board->dropped - keeper->dropped > keys / 200)
        return true;
    if (board->modifications + board->upheavals + keys == keeper->modifications)
        return false;
    keeper->modifications = board->modifications + board->upheavals + keys;
    keeper->drift_checked_ms = now_ms;

    size_t live = heat_live(daemon->heat);
    return live > keys + keys / 8 + 1024 || live + keys / 16 + 1024 < keys;
}

static void end_census(struct keeper *keeper)
{
    conn_close(keeper->conn);
    keeper->conn = NULL;
    sampler_restart(&keeper->sampler);
    pool_clear(&keeper->unasked);
}

static void visit(void *context, int db, struct bytes name, uint64_t hash, struct slot *slot)
{
    struct keeper *keeper = context;

    /* Idle times can be asked for when they are needed; a counter must be had before it is hit. */
    if (slot && !heat_board(keeper->daemon->heat)->census_done &&
        info_keeps_lfu(&keeper->daemon->info))
        pool_add(&keeper->unasked, candidate_new(db, name, hash));
}

static void adopt_counters(struct keeper *keeper)
{
    struct daemon *daemon = keeper->daemon;

    while (pool_count(&keeper->unasked)) {
        struct candidate *keys[CENSUS_BATCH];
        size_t count = 0;

        for (; count < CENSUS_BATCH && (keys[count] = pool_take(&keeper->unasked)); count++)
            keys_queue_history(keeper->conn, keys[count]->db, candidate_name(keys[count]), true);
        for (size_t i = 0; i < count; i++) {
            int64_t freq = keys_read_history(keeper->conn);
            struct slot *slot = heat_find(daemon->heat, keys[i]->hash);

            if (slot && freq >= 0)
                slot_adopt_history(slot, &daemon->scene, true, freq, clock_ms());
            free(keys[i]);
        }
    }
}

/* Returns how long to rest. */
static long take_census(struct keeper *keeper, uint64_t now_ms)
{
    struct daemon *daemon = keeper->daemon;
    struct board *board = heat_board(daemon->heat);
    uint64_t passes = keeper->sampler.passes;
    struct error error;

    if (!keeper->conn) {
        if (!census_is_due(keeper, now_ms))
            return 100000;
        keeper->upheavals = board->upheavals;
        keeper->dropped = board->dropped;
        board->census ^= 1;
        keeper->conn = conn_open(&daemon->server, &error);
        if (!keeper->conn)
            return 1000000;
        daemon_refresh(daemon); /* for the list of databases */
    }
    uint64_t began_us = clock_us();

    sampler_queue(&keeper->sampler, keeper->conn, &daemon->info, CENSUS_BATCH);
    sampler_read(&keeper->sampler, keeper->conn, daemon->heat, visit, keeper);
    adopt_counters(keeper);
    if (conn_failure(keeper->conn) || keeper->upheavals != board->upheavals) {
        end_census(keeper);
        return 100000;
    }
    if (keeper->sampler.passes != passes) {
        end_census(keeper);
        sweep(daemon, bury_unmet);
        board->census_done = keeper->upheavals == board->upheavals;
    }
    /* On a busy server most of the time is spent waiting for others, which is rest enough. */
    return (long)MIN(clock_us() - began_us, 300) * (board->census_done ? LATER_REST : FIRST_REST);
}

void keeper_run(void *context)
{
    struct daemon *daemon = context;
    struct board *board = heat_board(daemon->heat);
    struct keeper keeper = {
        .daemon = daemon,
        .aged_ms = clock_ms(),
        .roomy_since_ms = clock_ms(),
        .keys_before = daemon->info.keys,
        .epoch = board->epoch,
        .unasked.capacity = SIZE_MAX,
    };

    while (!daemon->stopping) {
        uint64_t now_ms = clock_ms();

        /* After FLUSHALL, a reload or a full sync, keys may exist that no probe has seen. */
        if (keeper.epoch != board->epoch) {
            keeper.epoch = board->epoch;
            board->census_done = 0;
        }
        fit_table(&keeper, now_ms);
        if (now_ms - keeper.aged_ms > AGEING_EVERY_MS) {
            sweep(daemon, age);
            keeper.aged_ms = now_ms;
        }
        sleeper_wait(&daemon->core->keeper, -1, take_census(&keeper, now_ms));
    }
    end_census(&keeper);
}
