/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* All that keyheat remembers of one key. */
#pragma once

#include "morris.h"

/* Whether the key exists, as far as is known. A full bucket gives up the lowest state first. */
enum slot_state {
    SLOT_EMPTY,
    SLOT_GHOST,    /* deleted, or only ever missed */
    SLOT_UNPROVEN, /* read before the census could say whether it exists */
    SLOT_LIVE,
};

#define SLOT_TAG_BITS   30
#define SLOT_READS_MAX  255
#define SLOT_WRITES_MAX 127

/*
 * The probe and the daemon write slots without a lock. A lost update costs one key a little heat,
 * and heat only ranks: nothing that decides whether a key may be deleted is kept here.
 */
struct slot {
    __u32 state : 2;
    __u32 tag : SLOT_TAG_BITS;

    __u32 accessed : 24; /* stamp */
    __u32 freq : 8;      /* LFU counter as of `accessed` */

    __u32 modified : 24; /* stamp */
    __u32 size : 8;      /* see size_encode(); 0 is unknown. A ghost keeps its last size. */

    __u32 reads : 8; /* tallies */
    __u32 writes : 7;
    __u32 seen : 1;       /* a probe saw an access; otherwise the times are the server's word */
    __u32 reuse : 13;     /* belongs to reuse.h */
    __u32 sized : 1;      /* `size` was measured after the last modification */
    __u32 persistent : 1; /* found without a TTL after the last modification */
    __u32 census : 1;     /* parity of the last census that met the key */
};

_Static_assert(sizeof(struct slot) == 16, "four slots fill a cache line");

enum touch {
    TOUCH_READ,   /* looked up to be read; it may have been a miss */
    TOUCH_WRITE,  /* looked up to be written; it may stay as it is */
    TOUCH_MODIFY, /* created or changed; follows the look-up */
    TOUCH_DELETE, /* deleted, expired or evicted */
};

/* The LFU counter now. */
SHARED_FN __u32 slot_freq(const struct slot *slot, const struct lfu_params *lfu, __u64 now_ms)
{
    if (slot->accessed == STAMP_NONE)
        return slot->freq;
    return lfu_decay(slot->freq, lfu->decay_minutes, stamp_age(slot->accessed, now_ms), now_ms);
}

/* Sizes are floats with three bits of mantissa, in units of 4 bytes. */
SHARED_FN __u64 size_decode(__u32 size)
{
    return tally_value(size) * 4;
}

/* `dither`, uniform over 16 bits and fixed for a key, makes sums over many keys unbiased. */
SHARED_FN __u32 size_encode(__u64 bytes, __u16 dither)
{
    __u32 exponent = 0;

    while (exponent < 30 && bytes >> (exponent + 2) >= 16)
        exponent++;
    __u64 size = exponent * 8ULL + (((bytes << 16 >> (exponent + 2)) + dither) >> 16);
    return size < 1 ? 1 : size > 255 ? 255 : size;
}
