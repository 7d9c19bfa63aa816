/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Exact counts for the few keys that the daemon suspects of being hot. The random sample finds
 * such keys quickly, but would need minutes to tell the hundredth hottest from its neighbours.
 */
#pragma once

#include "table.h"

#define WATCH_BUCKETS 256
#define WATCH_WAYS    4

enum watch_count {
    WATCH_READS,
    WATCH_WRITES,
    WATCH_MISSES, /* reads of a key that the table takes to be missing */
    WATCH_COUNTS,
};

/* One cache line. The daemon writes the marks; the counts only grow, and wrap. */
struct watch_bucket {
    __u32 marks[WATCH_WAYS];
    __u32 counts[WATCH_WAYS][WATCH_COUNTS];
};

struct watch {
    struct watch_bucket buckets[WATCH_BUCKETS];
};

/* Never 0, which marks a free way. */
SHARED_FN __u32 watch_mark(__u32 tag)
{
    return tag | 1U << SLOT_TAG_BITS;
}

/* `tag` is table_tag() of the key's hash, and `slot` its slot, if it has one. */
SHARED_FN void watch_touch(struct watch *watch, __u32 tag, const struct slot *slot, enum touch kind)
{
    struct watch_bucket *bucket = &watch->buckets[tag % WATCH_BUCKETS];

    for (int way = 0; way < WATCH_WAYS; way++) {
        if (bucket->marks[way] != watch_mark(tag))
            continue;
        if (kind == TOUCH_MODIFY) {
            bucket->counts[way][WATCH_WRITES]++;
        } else if (kind == TOUCH_READ) {
            bucket->counts[way][WATCH_READS]++;
            bucket->counts[way][WATCH_MISSES] += !slot || slot->state == SLOT_GHOST;
        }
        return;
    }
}
