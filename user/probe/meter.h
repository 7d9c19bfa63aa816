/* What the probe in use has lately cost the server, and what the other would have. */
#pragma once

#include "probe/choice.h"

/* Starts as zeros, but for `store`, and with meter_restart(). */
struct meter {
    struct heat_store *store;
    bool busy;              /* the function probe is dear on this traffic */
    bool deleting;          /* and nearly all of it is deletes */
    double server_cost;     /* in cores */
    uint64_t profitable_ms; /* when the batch probe last paid, or did no harm */

    /* At the start of the span that is being measured. */
    uint64_t at_ms;
    struct board_counts function;
    struct batch_counts batch;
};

struct board_counts meter_counts(const struct meter *meter);
struct board_counts meter_counts_since(const struct meter *meter, struct board_counts from);

/* `batch` is null unless that probe is attached. */
void meter_restart(struct meter *meter, const struct batch *batch);
/* Ends the span if it is long enough, or if a bulk delete cannot wait for that. */
void meter_read(struct meter *meter, const struct batch *batch);
bool meter_shows_bulk_delete(const struct meter *meter);
