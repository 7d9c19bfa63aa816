#include "evict/reaper.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "evict/sifter.h"
#include "server/keys.h"

#define KEYS_PER_COMMAND 64
/* In a batch that is not careful, one victim in this many is measured, to keep the mean true. */
#define MEASURE_ONE_IN 16
/* Sizes count as even after this many victims with no large one, until eviction pauses. */
#define EVEN_RUN       512
#define EVEN_MEMORY_MS 250
#define MAX_PRETENDED  (1U << 22)
#define LOOK_AHEAD     8

/* Replies with each key's TTL. With no shebang, every server runs it when out of memory. */
static const char delete_if_volatile[] =
    OWN_SCRIPT_MARK "local r={} for i,k in ipairs(KEYS) do r[i]=redis.call('PTTL',k) "
                    "if r[i]>=0 then redis.call('UNLINK',k) end end return r";

struct victim {
    struct candidate *candidate; /* null: dropped from the batch */
    uint64_t hash, bytes;
    bool measured, measuring, evicted;
    size_t group; /* in the first victim of a command: how many it names */
};

double reaper_mean_bytes(const struct reaper *reaper)
{
    const struct server_info *info = reaper->scene->info;

    if (reaper->mean_bytes > 0)
        return reaper->mean_bytes;
    return MAX(32, (double)LESS(info_used(info), info->startup_memory) / (double)(info->keys + 1));
}

static void note_size(struct reaper *reaper, struct victim *victim, int64_t bytes)
{
    double mean = reaper_mean_bytes(reaper);

    victim->bytes = bytes;
    victim->measured = true;
    reaper->even_run = (double)bytes > 4 * mean ? 0 : reaper->even_run + 1;
    /* One giant says little about the next victims. */
    reaper->mean_bytes = mean + (MIN((double)bytes, 16 * mean) - mean) / 32;
}

bool reaper_sizes_are_even(const struct reaper *reaper)
{
    return reaper->even_run >= EVEN_RUN && clock_ms() - reaper->sent_ms < EVEN_MEMORY_MS;
}

static void drop(struct victim *victim)
{
    free(victim->candidate);
    victim->candidate = NULL;
}

/* In a large batch, a victim and its slot have left the processor's caches between the steps. */
static void prefetch_ahead(const struct reaper *reaper, const struct victim *victim)
{
    if (victim - reaper->victims + LOOK_AHEAD >= (ptrdiff_t)reaper->count)
        return;
    heat_prefetch(reaper->scene->heat, victim[LOOK_AHEAD].hash);
    __builtin_prefetch(victim[LOOK_AHEAD].candidate);
}

static void put_back(struct victim *victim, struct pool *pool)
{
    pool_add(pool, victim->candidate);
    victim->candidate = NULL;
}

static void take_lowest(struct reaper *reaper, struct pool *pool)
{
    struct policy_context context = scene_policy_context(reaper->scene);
    const struct order *order = &reaper->order;
    uint64_t mean = (uint64_t)reaper_mean_bytes(reaper);

    for (uint64_t bytes = 0; bytes < order->bytes && reaper->count < order->most_keys &&
                             pool_count(pool) && pool_lowest(pool) <= order->ceiling;) {
        struct candidate *candidate = pool_take(pool);
        double pooled = candidate->score;

        if (pool_count(pool))
            heat_prefetch(reaper->scene->heat, pool_peek(pool)->hash);

        if (!candidate_rescore(candidate, reaper->scene, &context) ||
            hashset_has(&reaper->pretended, candidate->hash)) {
            free(candidate);
        } else if (candidate->score > pooled &&
                   candidate->score > MIN(pool_lowest(pool), order->ceiling)) {
            pool_add(pool, candidate);
        } else {
            struct victim *victim = &reaper->victims[reaper->count++];

            *victim =
                (struct victim){.candidate = candidate, .hash = candidate->hash, .bytes = mean};
            if (candidate->key.slot.sized)
                note_size(reaper, victim, (int64_t)size_decode(candidate->key.slot.size));
            bytes += victim->bytes;
        }
    }
}

static void measure_all(struct reaper *reaper, struct conn *conn)
{
    struct victim *end = reaper->victims + reaper->count;

    reaper->sent_ms = clock_ms();
    for (struct victim *victim = reaper->victims; victim < end; victim++)
        if (!victim->measured)
            keys_queue_size(conn, victim->candidate->db, candidate_name(victim->candidate));
    for (struct victim *victim = reaper->victims; victim < end; victim++) {
        int64_t bytes = victim->measured ? 0 : keys_read_size(conn);

        if (bytes > 0)
            note_size(reaper, victim, bytes);
        else if (bytes < 0)
            drop(victim);
    }
}

void reaper_choose(struct reaper *reaper, struct conn *conn, struct pool *pool,
                   const struct order *order)
{
    reaper->order = *order;
    reaper->count = 0;
    if (clock_ms() - reaper->sent_ms >= EVEN_MEMORY_MS)
        reaper->even_run = 0;
    reaper->generation = scene_generation(reaper->scene);
    if (scene_forbids(reaper->scene))
        return;
    RESERVE(reaper->victims, reaper->room, order->most_keys);
    probe_drain(*reaper->scene->probe);
    take_lowest(reaper, pool);
    if (order->careful || reaper->scene->settings->eviction_log || reaper->scene->settings->dry_run)
        measure_all(reaper, conn);
}

static int by_database(const void *a, const void *b)
{
    return ((const struct victim *)a)->candidate->db - ((const struct victim *)b)->candidate->db;
}

/* The last look at each victim. Leaves only those that may go, in order of database. */
static void confirm(struct reaper *reaper, struct pool *pool)
{
    const struct scene *scene = reaper->scene;
    struct policy_context context = scene_policy_context(scene);
    bool allowed = !scene_forbids(scene) && reaper->generation == scene_generation(scene);
    uint64_t bytes = 0;
    size_t kept = 0;

    if (allowed && reaper->count)
        probe_drain(*scene->probe);
    for (struct victim *victim = reaper->victims; victim < reaper->victims + reaper->count;
         victim++) {
        struct candidate *candidate = victim->candidate;

        prefetch_ahead(reaper, victim);
        if (!candidate)
            continue;
        struct slot before = candidate->key.slot;
        struct verdict verdict =
            rules_judge(scene->settings->rules, candidate->db, candidate_name(candidate));

        if (!allowed || verdict.protect ||
            (reaper->order.quota && verdict.quota != reaper->order.quota) ||
            candidate->hash != heat_hash(scene->heat, candidate->db, candidate_name(candidate)) ||
            !candidate_rescore(candidate, scene, &context)) {
            drop(victim);
        } else if (bytes >= reaper->order.bytes ||
                   before.modified != candidate->key.slot.modified ||
                   (before.accessed != candidate->key.slot.accessed &&
                    candidate->score > MIN(pool_lowest(pool), reaper->order.ceiling))) {
            put_back(victim, pool);
        } else {
            bytes += victim->bytes;
            reaper->victims[kept++] = *victim;
        }
    }
    reaper->count = kept;
    if (kept && scene->info->db_count > 1)
        qsort(reaper->victims, kept, sizeof(struct victim), by_database);
}

/* UNLINK of several keys does not say which of them were there, and a cluster refuses it. */
static size_t keys_per_command(const struct reaper *reaper)
{
    const struct scene *scene = reaper->scene;
    bool each_matters = scene->settings->eviction_log || scene->announce_keyspace ||
                        scene->announce_keyevent || (reaper->order.quota && reaper->order.careful);

    if (scene->info->cluster || reaper->method == BY_EXPIRY)
        return 1;
    return reaper->method == BY_UNLINK && each_matters ? 1 : KEYS_PER_COMMAND;
}

static void queue_group(struct reaper *reaper, struct conn *conn, struct victim *group)
{
    struct bytes argv[KEYS_PER_COMMAND + 3];
    char count[24];
    size_t argc = 0;

    conn_select(conn, group->candidate->db);
    for (struct victim *victim = group; victim < group + group->group; victim++) {
        victim->measuring = !victim->measured && victim->candidate->hash % MEASURE_ONE_IN == 0;
        if (victim->measuring)
            keys_queue_size(conn, victim->candidate->db, candidate_name(victim->candidate));
    }
    if (reaper->method == BY_SCRIPT) {
        snprintf(count, sizeof(count), "%zu", group->group);
        conn_expect_lookups(conn, group->group);
        argv[argc++] = bytes_of("EVAL");
        argv[argc++] = bytes_of(delete_if_volatile);
        argv[argc++] = bytes_of(count);
    } else {
        argv[argc++] = bytes_of(reaper->method == BY_EXPIRY ? "PEXPIREAT" : "UNLINK");
    }
    for (size_t i = 0; i < group->group; i++) {
        argv[argc++] = candidate_name(group[i].candidate);
        hashset_add(&reaper->scene->doomed, group[i].candidate->hash);
    }
    if (reaper->method == BY_EXPIRY) {
        argv[argc++] = bytes_of("1");
        argv[argc++] = bytes_of("XX");
    }
    conn_queue(conn, argc, argv);
}

void reaper_queue(struct reaper *reaper, struct conn *conn, struct pool *pool)
{
    struct scene *scene = reaper->scene;

    confirm(reaper, pool);
    reaper->sent_ms = clock_ms();
    reaper->parity = scene->parity;
    scene->deleting[reaper->parity]++;
    reaper->method = scene->settings->dry_run                           ? BY_PRETENDING
                     : scene->settings->policy->scope != SCOPE_VOLATILE ? BY_UNLINK
                     : reaper->no_scripts                               ? BY_EXPIRY
                                                                        : BY_SCRIPT;
    size_t most = keys_per_command(reaper);
    struct victim *end = reaper->victims + reaper->count;

    for (struct victim *group = reaper->victims; group < end; group += group->group) {
        group->group = 1;
        while (group->group < most && group + group->group < end &&
               group[group->group].candidate->db == group->candidate->db)
            group->group++;
        if (reaper->method != BY_PRETENDING)
            queue_group(reaper, conn, group);
    }
}

static void count_taken(struct reaper *reaper, const struct victim *victim)
{
    reaper->keys++;
    reaper->bytes += victim->bytes;
    if (reaper->method == BY_PRETENDING) {
        reaper->scene->dry_run_keys++;
        if (reaper->pretended.count >= MAX_PRETENDED)
            hashset_clear(&reaper->pretended);
        hashset_add(&reaper->pretended, victim->candidate->hash);
    } else {
        reaper->scene->evicted_keys++;
        reaper->scene->evicted_bytes += victim->bytes;
    }
}

static void report(struct reaper *reaper, struct victim *victim)
{
    struct scene *scene = reaper->scene;
    const struct candidate *candidate = victim->candidate;
    struct eviction eviction = {
        .db = candidate->db,
        .name = candidate_name(candidate),
        .hash = candidate->hash,
        .now_ms = reaper->sent_ms,
        .bytes = victim->bytes,
        .bytes_estimated = !victim->measured,
        .slot = candidate->key.slot,
        .score = candidate->score,
        .policy = scene->settings->policy,
        .owner = rules_owner(scene->settings->rules, candidate->db, candidate_name(candidate)),
        .dry_run = reaper->method == BY_PRETENDING,
    };

    /* The order's rule is gone if the settings changed while the server worked. */
    if (reaper->order.quota && eviction.owner && eviction.owner->kind == RULE_QUOTA)
        eviction.quota = eviction.owner;
    count_taken(reaper, victim);
    victim->evicted = !eviction.dry_run;
    scene->on_eviction(scene->context, &eviction);
}

static void handle_refusal(struct reaper *reaper, struct conn *conn, const redisReply *reply)
{
    /* Redis 6.2 calls every error inside a script ERR, also those that pass. */
    bool passing = strstr(reply->str, "MISCONF") || strstr(reply->str, "NOREPLICAS") ||
                   strstr(reply->str, "OOM ");
    bool forbidden = !passing && (reply_is_error(reply, "NOPERM") || reply_is_error(reply, "ERR"));

    if (reply_is_redirect(reply) || strstr(reply->str, "non local key"))
        return;
    if (strstr(reply->str, "READONLY")) {
        reaper->scene->info->replica = true;
    } else if (forbidden && reaper->method == BY_SCRIPT) {
        if (!reaper->no_scripts)
            log_line("the server refused a script (%.80s); deleting with PEXPIREAT XX instead",
                     reply->str);
        reaper->no_scripts = true;
    } else if (forbidden && reaper->method == BY_EXPIRY) {
        reaper->unable = "volatile-* needs EVAL or PEXPIREAT XX, and the server refuses both";
    } else {
        conn_fail(conn, "the server refused a delete: %s", reply->str);
    }
}

static void read_script(struct reaper *reaper, struct conn *conn, struct victim *group,
                        const redisReply *reply)
{
    for (size_t i = 0; i < group->group && i < reply->elements; i++) {
        long long ttl = reply->element[i]->integer;

        prefetch_ahead(reaper, &group[i]);
        keys_count_lookup(conn, ttl != KEY_MISSING);
        if (ttl != KEY_NO_TTL)
            heat_mark_gone(reaper->scene->heat, group[i].candidate->hash, reaper->sent_ms);
        if (ttl >= 0)
            report(reaper, &group[i]);
    }
}

static void read_group(struct reaper *reaper, struct conn *conn, struct victim *group)
{
    for (struct victim *victim = group; victim < group + group->group; victim++) {
        int64_t bytes = victim->measuring ? keys_read_size(conn) : 0;

        if (bytes > 0)
            note_size(reaper, victim, bytes);
    }
    const redisReply *reply = conn_reply(conn);

    if (!reply)
        return;
    if (reply->type == REDIS_REPLY_ERROR) {
        handle_refusal(reaper, conn, reply);
    } else if (reply->type == REDIS_REPLY_ARRAY) {
        read_script(reaper, conn, group, reply);
    } else {
        for (size_t i = 0; i < group->group; i++) {
            prefetch_ahead(reaper, &group[i]);
            if (reply->integer || reaper->method == BY_UNLINK)
                heat_mark_gone(reaper->scene->heat, group[i].candidate->hash, reaper->sent_ms);
            /* If some were gone already, there is no telling which: count, but name none. */
            if ((size_t)reply->integer == group->group)
                report(reaper, &group[i]);
            else if (i < (size_t)reply->integer)
                count_taken(reaper, &group[i]);
        }
    }
}

/* Publishes what the server would have, had it evicted these keys itself. */
static void announce(struct reaper *reaper, struct conn *conn)
{
    size_t sent = 0;

    for (size_t i = 0; i < reaper->count; i++) {
        const struct candidate *key = reaper->victims[i].candidate;

        if (reaper->victims[i].evicted && reaper->scene->announce_keyspace) {
            conn_queuef(conn, "PUBLISH __keyspace@%d__:%b evicted", key->db, key->name,
                        (size_t)key->len);
            sent++;
        }
        if (reaper->victims[i].evicted && reaper->scene->announce_keyevent) {
            conn_queuef(conn, "PUBLISH __keyevent@%d__:evicted %b", key->db, key->name,
                        (size_t)key->len);
            sent++;
        }
    }
    while (sent--)
        conn_reply(conn);
}

void reaper_read(struct reaper *reaper, struct conn *conn)
{
    struct victim *end = reaper->victims + reaper->count;

    for (struct victim *group = reaper->victims; group < end; group += group->group) {
        if (reaper->method != BY_PRETENDING)
            read_group(reaper, conn, group);
        for (size_t i = 0; reaper->method == BY_PRETENDING && i < group->group; i++)
            report(reaper, &group[i]);
    }
    reaper->scene->deleting[reaper->parity]--;
}

void reaper_finish(struct reaper *reaper, struct conn *conn)
{
    struct scene *scene = reaper->scene;

    announce(reaper, conn);
    if (reaper->count && *scene->probe)
        probe_drain(*scene->probe); /* while these deletes are still known as ours */
    for (struct victim *victim = reaper->victims; reaper->count; reaper->count--, victim++) {
        hashset_remove(&scene->doomed, victim->hash);
        drop(victim);
    }
}

void reaper_reset(struct reaper *reaper)
{
    hashset_clear(&reaper->pretended);
    free(reaper->victims);
    *reaper = (struct reaper){.scene = reaper->scene, .keys = reaper->keys, .bytes = reaper->bytes};
}
