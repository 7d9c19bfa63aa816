/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the heat policy notes at each touch: a key's class, and how soon each class comes back. */
#pragma once

#include "slot.h"

#define REUSE_NAME_BYTES 32

struct reuse_counts {
    __u32 requests;
};

/* The `reuse` bits of a new slot. `start` holds the name's first bytes, padded with zeros. */
SHARED_FN __u32 reuse_first(const __u64 start[REUSE_NAME_BYTES / 8])
{
    (void)start;
    return 0;
}

/* Sees each touch before the rest of the slot changes. `counts` is null unless learning. */
SHARED_FN void reuse_touch(struct slot *slot, struct reuse_counts *counts, enum touch kind,
                           __u64 now_ms, __u32 random)
{
    (void)slot, (void)now_ms, (void)random;
    if (counts && kind == TOUCH_READ)
        counts->requests++;
}
