/*
 * Walks the whole keyspace with SCAN, again and again. The databases advance together, each in
 * proportion to its size, so that any stretch of the walk is a fair sample of all keys.
 */
#pragma once

#include "heat/heat.h"
#include "server/info.h"

/* Starts as zeros. */
struct sampler {
    uint64_t passes;   /* completed walks over every database */
    double name_bytes; /* the recent mean */
    uint64_t visited;  /* names, in all */
    struct walk *walks;
    size_t walk_count;
};

/* `slot` is the key's, now marked live; null if the table has no room for it. Must not wait. */
typedef void sampler_visit(void *context, int db, struct bytes name, uint64_t hash,
                           struct slot *slot);

/* Asks for about `count` names. Each call is followed by one sampler_read(). */
void sampler_queue(struct sampler *sampler, struct conn *conn, const struct server_info *info,
                   size_t count);
void sampler_read(struct sampler *sampler, struct conn *conn, struct heat *heat,
                  sampler_visit *visit, void *context);
/* Abandons the pass under way, and frees the sampler's memory. */
void sampler_restart(struct sampler *sampler);
