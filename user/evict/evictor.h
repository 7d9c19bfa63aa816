/*
 * Deletes the keys that the policy values least, a round trip at a time. Each round deletes from
 * the search's pool and scans for the next.
 */
#pragma once

#include "evict/search.h"

struct evictor {
    struct scene *scene;
    struct search search;
    struct reaper reaper;
    uint64_t settings_version, widened_ms;
    bool reaping, weighing, flooded; /* in the round under way */
};

void evictor_init(struct evictor *evictor, struct scene *scene);
/* Forgets all candidates and frees the evictor's memory. It can be used again. */
void evictor_reset(struct evictor *evictor);

/* Queues one round. Returns false if there was nothing to do; else evictor_read() follows. */
bool evictor_queue(struct evictor *evictor, struct conn *conn, const struct plan *plan);
void evictor_read(struct evictor *evictor, struct conn *conn);

/* Offers a key that was just written; of use only while it wants them. */
bool evictor_wants_offers(const struct evictor *evictor);
void evictor_offer(struct evictor *evictor, const struct touch_event *event);
/* Once the search is exhausted, the protect rule that holds most keys; null if none is to blame. */
const struct rule *evictor_exhausted_by(const struct evictor *evictor);
