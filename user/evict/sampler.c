#include "evict/sampler.h"

#include <stdlib.h>

#include "base/clock.h"
#include "server/keys.h"

#define MIN_SCAN 16
/* Names are hashed this far ahead of their use, so that their buckets are in the cache by then. */
#define LOOK_AHEAD 16

struct walk {
    int db;
    bool asked, finished;
    uint64_t cursor;
    double weight, due; /* keys at the start of the pass; names that it is owed */
};

static void begin_pass(struct sampler *sampler, const struct server_info *info)
{
    sampler->walk_count = info->db_count;
    sampler->walks = must(calloc(info->db_count + 1, sizeof(struct walk)));
    for (size_t i = 0; i < info->db_count; i++)
        sampler->walks[i] =
            (struct walk){.db = info->dbs[i].db, .weight = (double)info->dbs[i].keys + 1};
}

void sampler_queue(struct sampler *sampler, struct conn *conn, const struct server_info *info,
                   size_t count)
{
    double total = 0;

    if (!sampler->walks)
        begin_pass(sampler, info);
    for (size_t i = 0; i < sampler->walk_count; i++)
        total += sampler->walks[i].finished ? 0 : sampler->walks[i].weight;
    for (struct walk *walk = sampler->walks; walk < sampler->walks + sampler->walk_count; walk++) {
        if (walk->finished)
            continue;
        walk->due += (double)count * walk->weight / total;
        walk->asked = walk->due >= MIN(MIN_SCAN, walk->weight / 2);
        if (walk->asked) {
            keys_queue_scan(conn, walk->db, walk->cursor, MAX(MIN_SCAN, (size_t)walk->due), NULL);
            walk->due = 0;
        }
    }
}

static void visit_names(const redisReply *names, int db, struct heat *heat, sampler_visit *visit,
                        void *context)
{
    uint64_t hashes[LOOK_AHEAD];
    uint64_t now_ms = clock_ms();

    for (size_t from = 0; from < names->elements; from += LOOK_AHEAD) {
        size_t count = MIN(LOOK_AHEAD, names->elements - from);

        for (size_t i = 0; i < count; i++) {
            hashes[i] = heat_hash(heat, db, reply_bytes(names->element[from + i]));
            heat_prefetch(heat, hashes[i]);
        }
        for (size_t i = 0; i < count; i++) {
            struct bytes name = reply_bytes(names->element[from + i]);

            visit(context, db, name, hashes[i], heat_confirm(heat, hashes[i], name, now_ms));
        }
    }
}

void sampler_read(struct sampler *sampler, struct conn *conn, struct heat *heat,
                  sampler_visit *visit, void *context)
{
    bool all_finished = true;

    for (struct walk *walk = sampler->walks; walk < sampler->walks + sampler->walk_count; walk++) {
        const redisReply *names = walk->asked ? keys_read_scan(conn, &walk->cursor) : NULL;

        if (names) {
            visit_names(names, walk->db, heat, visit, context);
            sampler->visited += names->elements;
            for (size_t i = 0; i < MIN(names->elements, 16); i++)
                sampler->name_bytes += ((double)names->element[i]->len - sampler->name_bytes) / 16;
            walk->finished = walk->cursor == 0;
        }
        walk->asked = false;
        all_finished &= walk->finished;
    }
    if (all_finished) {
        sampler->passes++;
        sampler_restart(sampler);
    }
}

void sampler_restart(struct sampler *sampler)
{
    free(sampler->walks);
    sampler->walks = NULL;
    sampler->walk_count = 0;
}
