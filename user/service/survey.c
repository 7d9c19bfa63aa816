#include "service/survey.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/turn.h"
#include "server/keys.h"
#include "traffic/leaders.h"
#include "traffic/prefix.h"
#include "traffic/traffic.h"

#define BATCH_KEYS   200 /* other clients wait for at most this many questions */
#define CALL_MS      500 /* for one survey_advance(), however slow the server is */
#define REST_FACTOR  10  /* a pass is followed by a rest this many times its work */
#define FORGET_MS    60000
#define MAX_PREFIXES 1024
#define SIZE_STEP    1.125 /* how far off a size in the heat table may be */

struct stretch {
    int db;
    uint64_t cursor, keys, met;
    bool done;
};

struct pass {
    struct stretch *dbs;
    size_t db_count;
    struct rows prefixes; /* with the bytes of the keys met */
    uint64_t work_ms, ended_ms;
};

struct survey {
    struct pass running, finished;
    struct leaders biggest;
    uint64_t used_ms, upheavals;
    bool busy; /* a client's thread is walking, and may be waiting for the server */
    bool restart;
};

static void *open_survey(struct daemon *daemon)
{
    struct survey *survey = must(calloc(1, sizeof(*survey)));

    (void)daemon;
    survey->biggest.limit = ROWS_MAX;
    return survey;
}

static void clear_pass(struct pass *pass)
{
    free(pass->dbs);
    rows_free(&pass->prefixes);
    *pass = (struct pass){0};
}

static void close_survey(void *state)
{
    struct survey *survey = state;

    clear_pass(&survey->running);
    clear_pass(&survey->finished);
    leaders_clear(&survey->biggest);
    free(survey);
}

static const struct service survey_service = {.open = open_survey, .close = close_survey};
SERVICE(survey_service);

static int compare_databases(const void *a, const void *b)
{
    return ((const struct row *)a)->db - ((const struct row *)b)->db;
}

static bool can_ask(const struct row *row)
{
    return !row->cut && row->values[BY_SIZE] == ROW_NOT_SIZED;
}

void survey_measure(struct conn *conn, struct rows *rows)
{
    if (rows->count)
        qsort(rows->at, rows->count, sizeof(*rows->at), compare_databases);
    for (size_t first = 0; first < rows->count; first += BATCH_KEYS) {
        struct row *end = &rows->at[MIN(first + BATCH_KEYS, rows->count)];

        for (struct row *row = &rows->at[first]; row < end; row++)
            if (can_ask(row))
                keys_queue_size(conn, row->db, row_name(row));
        for (struct row *row = &rows->at[first]; row < end; row++) {
            if (can_ask(row)) {
                int64_t size = keys_read_size(conn);

                row->values[BY_SIZE] = MAX(size, 0);
            }
        }
    }
}

/* Sorted by hash, so that a prefix is found by bisection. */
static void add_to_prefix(struct rows *prefixes, int db, struct bytes prefix, double bytes)
{
    uint64_t hash = traffic_prefix_hash(db, prefix);
    struct row *row = rows_find(prefixes, hash);
    struct bytes other = bytes_of(TRAFFIC_OTHER);

    if (row) {
        row->values[BY_SIZE] += bytes;
    } else if (prefixes->count >= MAX_PREFIXES && !bytes_equal(prefix, other)) {
        add_to_prefix(prefixes, db, other, bytes);
    } else {
        rows_add(prefixes, hash, db, prefix, false)->values[BY_SIZE] = bytes;
        for (row = &prefixes->at[prefixes->count - 1]; row > prefixes->at && row[-1].hash > hash;
             row--) {
            struct row later = row[-1];

            row[-1] = row[0];
            row[0] = later;
        }
    }
}

static void note_key(struct survey *survey, uint64_t hash, int db, struct bytes name, double bytes)
{
    char room[PREFIX_MAX];

    add_to_prefix(&survey->running.prefixes, db, prefix_fold(name, room), bytes);
    leaders_offer(&survey->biggest, hash, db, name, bytes);
}

/* Notes the keys whose size the table has, and queues a question and keeps the name of the rest. */
static size_t ask_sizes(struct survey *survey, struct heat *heat, struct conn *conn, int db,
                        const redisReply *names, sds *asked)
{
    size_t count = 0;

    for (size_t i = 0; i < names->elements; i++) {
        struct bytes name = reply_bytes(names->element[i]);
        uint64_t hash = heat_hash(heat, db, name);
        const struct slot *slot = heat_find(heat, hash);
        double known = slot && slot->sized ? (double)size_decode(slot->size) : 0;

        if (known > 0 && known * SIZE_STEP <= survey->biggest.floor) {
            note_key(survey, hash, db, name, known);
        } else {
            asked[count++] = must(sdsnewlen(name.data, name.len));
            keys_queue_size(conn, db, name);
        }
    }
    return count;
}

static size_t walk_batch(struct survey *survey, struct heat *heat, struct conn *conn,
                         struct stretch *stretch)
{
    keys_queue_scan(conn, stretch->db, stretch->cursor, BATCH_KEYS, NULL);

    uint64_t cursor;
    const redisReply *names = keys_read_scan(conn, &cursor);

    if (!names)
        return 0;

    size_t met = names->elements;
    sds *asked = must(calloc(met + 1, sizeof(sds)));
    size_t count = ask_sizes(survey, heat, conn, stretch->db, names, asked);

    for (size_t i = 0; i < count; i++) {
        struct bytes name = bytes_of_sds(asked[i]);
        int64_t size = keys_read_size(conn);

        if (size != KEY_MISSING)
            note_key(survey, heat_hash(heat, stretch->db, name), stretch->db, name, (double)size);
        sdsfree(asked[i]);
    }
    free(asked);
    stretch->met += met;
    stretch->cursor = cursor;
    stretch->done = cursor == 0;
    return met;
}

/* The database that is least far along; null once all are done. */
static struct stretch *next_stretch(const struct pass *pass)
{
    struct stretch *best = NULL;

    for (struct stretch *at = pass->dbs; at < pass->dbs + pass->db_count; at++)
        if (!at->done && (!best || (double)at->met * best->keys < (double)best->met * at->keys))
            best = at;
    return best;
}

static void begin_pass(struct pass *pass, const struct server_info *info)
{
    pass->dbs = must(calloc(info->db_count + 1, sizeof(*pass->dbs)));
    pass->db_count = info->db_count;
    for (size_t i = 0; i < info->db_count; i++)
        pass->dbs[i] = (struct stretch){.db = info->dbs[i].db, .keys = info->dbs[i].keys};
}

static void forget_if_stale(struct survey *survey, const struct daemon *daemon, size_t keys)
{
    uint64_t upheavals = heat_board(daemon->heat)->upheavals;

    /* A keyspace that one call can cover is always walked afresh. */
    if (survey->restart || survey->upheavals != upheavals ||
        clock_ms() - survey->used_ms > FORGET_MS ||
        (daemon->info.keys <= keys && !survey->running.dbs)) {
        clear_pass(&survey->running);
        clear_pass(&survey->finished);
    }
    survey->restart = false;
    survey->upheavals = upheavals;
    survey->used_ms = clock_ms();
}

void survey_advance(struct daemon *daemon, struct conn *conn, size_t keys)
{
    struct survey *survey = daemon_service(daemon, &survey_service);
    struct pass *pass = &survey->running;
    uint64_t start_ms = clock_ms();

    /* Two at once would only double the load on the server. */
    while (survey->busy && !daemon->stopping)
        turn_poll(NULL, 0, 2000);
    if (daemon->stopping)
        return;
    forget_if_stale(survey, daemon, keys);
    if (clock_ms() < survey->finished.ended_ms + REST_FACTOR * survey->finished.work_ms)
        return;
    if (!pass->dbs)
        begin_pass(pass, &daemon->info);

    survey->busy = true;
    for (size_t met = 0; next_stretch(pass) && met <= keys && !conn_failure(conn);) {
        met += walk_batch(survey, daemon->heat, conn, next_stretch(pass));
        if (clock_ms() - start_ms > CALL_MS)
            break;
    }
    survey->busy = false;
    pass->work_ms += clock_ms() - start_ms;
    if (!next_stretch(pass)) {
        pass->ended_ms = clock_ms();
        clear_pass(&survey->finished);
        survey->finished = *pass;
        *pass = (struct pass){0};
    }
}

void survey_restart(struct daemon *daemon)
{
    ((struct survey *)daemon_service(daemon, &survey_service))->restart = true;
}

static const struct pass *best_pass(const struct daemon *daemon)
{
    const struct survey *survey = daemon_service(daemon, &survey_service);

    return survey->finished.dbs ? &survey->finished : &survey->running;
}

/* A walk that is not done has not covered everything, even if keys have come since it began. */
static double keys_in(const struct stretch *stretch)
{
    return (double)(stretch->done ? stretch->met : MAX(stretch->keys, stretch->met + 1));
}

double survey_coverage(const struct daemon *daemon)
{
    const struct pass *pass = best_pass(daemon);
    double met = 0;
    double keys = 0;

    for (size_t i = 0; i < pass->db_count; i++) {
        met += (double)pass->dbs[i].met;
        keys += keys_in(&pass->dbs[i]);
    }
    return keys > 0 ? met / keys : pass->dbs != NULL;
}

void survey_list_biggest(const struct daemon *daemon, struct rows *rows)
{
    const struct survey *survey = daemon_service(daemon, &survey_service);
    size_t first = rows->count;

    leaders_list(&survey->biggest, rows);
    /* A name too long to keep cannot be asked about again, so it keeps the size that it had. */
    for (size_t i = first; i < rows->count; i++)
        if (rows->at[i].cut)
            rows->at[i].values[BY_SIZE] = survey->biggest.rows.at[i - first].values[BY_SIZE];
}

void survey_keep_biggest(struct daemon *daemon, const struct rows *rows)
{
    leaders_replace(&((struct survey *)daemon_service(daemon, &survey_service))->biggest, rows);
}

static double scale_of(const struct pass *pass, int db)
{
    for (size_t i = 0; i < pass->db_count; i++)
        if (pass->dbs[i].db == db && pass->dbs[i].met)
            return keys_in(&pass->dbs[i]) / (double)pass->dbs[i].met;
    return 1;
}

void survey_list_prefixes(const struct daemon *daemon, struct rows *rows)
{
    const struct pass *pass = best_pass(daemon);

    for (size_t i = 0; i < pass->prefixes.count; i++) {
        const struct row *row = &pass->prefixes.at[i];
        struct bytes prefix = row_name(row);
        int db = bytes_equal(prefix, bytes_of(TRAFFIC_OTHER)) ? ROW_ANY_DB : row->db;

        rows_add(rows, traffic_prefix_hash(db, prefix), db, prefix, false)->values[BY_SIZE] =
            row->values[BY_SIZE] * scale_of(pass, row->db);
    }
}
