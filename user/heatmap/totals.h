/* What a set of keys adds up to, and the bands of heat that its bytes are sorted into. */
#pragma once

#include <jansson.h>

#include "heatmap/heat_row.h"

#define BANDS    8
#define MEASURES 3 /* reads, writes, idle time */

/* What makes a key worth a look. */
enum trait {
    TRAIT_UNREAD,     /* no read since attaching */
    TRAIT_WRITE_ONLY, /* and yet written */
    TRAIT_ONE_MISS,   /* missed, filled, and not asked for again */
    TRAIT_BIG_COLD,
    TRAIT_COUNT,
};

#define BIG_KEY_BYTES (32 * 1024)

struct amount {
    uint64_t keys, bytes;
};

struct totals {
    struct amount all;
    uint64_t reads, writes, with_ttl;
    struct amount traits[TRAIT_COUNT];
    uint64_t band_bytes[MEASURES][BANDS + 1]; /* the last is for keys whose heat is unknown */
};

/* A bit for each trait. A key is cold once it has been idle for `cold_ms`. */
unsigned traits_of(const struct heat_row *row, uint64_t cold_ms);

void totals_add_row(struct totals *totals, const struct heat_row *row, unsigned traits);
void totals_add(struct totals *totals, const struct totals *more);
json_t *totals_json(const struct totals *totals);

/* For each measure: its name, column, and each band's lower edge, label and colour. */
json_t *measures_json(void);
/* From cold to hot, as #rrggbb. */
const char *band_color(int band);
