/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Counters that fit a byte: Redis's LFU counter, and the tallies of reads and writes. */
#pragma once

#include "stamp.h"

#define LFU_INITIAL 5
#define LFU_MAX     255

struct lfu_params {
    __u32 log_factor;
    __u32 decay_minutes; /* 0: never */
};

/* One access. `random` is uniform over 32 bits. */
SHARED_FN __u32 lfu_grow(__u32 counter, __u32 log_factor, __u32 random)
{
    __u64 odds = (__u64)(counter > LFU_INITIAL ? counter - LFU_INITIAL : 0) * log_factor + 1;

    if (counter >= LFU_MAX || odds >> 32)
        return counter;
    return counter + ((odds * random) >> 32 == 0);
}

/* Like Redis, this counts the minute marks passed, so a key in constant use decays too. */
SHARED_FN __u32 lfu_decay(__u32 counter, __u32 decay_minutes, __u64 idle_ms, __u64 now_ms)
{
    __u64 into_minute = now_ms % 60000;

    if (!decay_minutes || idle_ms <= into_minute)
        return counter;
    __u64 periods = (idle_ms - into_minute + 59999) / 60000 / decay_minutes;
    return periods < counter ? counter - periods : 0;
}

/* A tally is a float with three bits of mantissa: exact to 16, then unbiased within about 22%. */
SHARED_FN __u32 tally_grow(__u32 tally, __u32 max, __u32 random)
{
    __u32 exponent = tally < 16 ? 0 : (tally >> 3) - 1;

    return tally + (tally < max && (random & ((1U << exponent) - 1)) == 0);
}

SHARED_FN __u64 tally_value(__u32 tally)
{
    return tally < 16 ? tally : (__u64)(8 + (tally & 7)) << ((tally >> 3) - 1);
}
