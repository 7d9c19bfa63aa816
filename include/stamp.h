/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A moment in 24 bits: two bits of scale and the low 22 bits of the time in that scale's unit.
 *
 *   scale 1: 1 ms, wraps in 70 minutes     scale 3: 4,096 ms, wraps in 198 days
 *   scale 2: 64 ms, wraps in 74 hours      the value 0: never, or not known
 *
 * Recent moments keep the millisecond that eviction under fast churn needs. The daemon's ageing
 * sweep moves a stamp to the next scale long before it could wrap.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define SHARED_FN static inline __attribute__((always_inline, unused))

#define STAMP_NONE 0U
#define STAMP_BITS 22
#define STAMP_MASK ((1U << STAMP_BITS) - 1)
/* A stamp may be this many units ahead of a reader who took the time before it was written. */
#define STAMP_AHEAD (1U << 16)
/* Ages stop growing here: 149 days. */
#define STAMP_MAX_AGE_MS (3ULL << 32)
/* Every stamp must pass through stamp_aged() at least this often: 35 minutes. */
#define STAMP_SWEEP_MS (1ULL << (STAMP_BITS - 1))

SHARED_FN __u32 stamp_now(__u64 now_ms)
{
    return 1U << STAMP_BITS | (now_ms & STAMP_MASK);
}

/* The time that a stamp other than STAMP_NONE stands for. */
SHARED_FN __u64 stamp_time(__u32 stamp, __u64 now_ms)
{
    __u32 shift = 6 * ((stamp >> STAMP_BITS) - 1);
    __u64 horizon = (now_ms >> shift) + STAMP_AHEAD;

    return (horizon - ((horizon - stamp) & STAMP_MASK)) << shift;
}

SHARED_FN __u64 stamp_age(__u32 stamp, __u64 now_ms)
{
    __s64 age = (__s64)(now_ms - stamp_time(stamp, now_ms));

    return age > 0 ? age : 0;
}

/* The stamp for the moment `age_ms` ago, in the finest scale that leaves room to age. */
SHARED_FN __u32 stamp_ago(__u64 age_ms, __u64 now_ms)
{
    __u32 scale = age_ms < 1ULL << 20 ? 1 : age_ms < 1ULL << 26 ? 2 : 3;
    __u64 then = now_ms - (age_ms < STAMP_MAX_AGE_MS ? age_ms : STAMP_MAX_AGE_MS);

    return scale << STAMP_BITS | ((then >> (6 * (scale - 1))) & STAMP_MASK);
}

SHARED_FN __u32 stamp_aged(__u32 stamp, __u64 now_ms)
{
    __u64 age = stamp == STAMP_NONE ? 0 : stamp_age(stamp, now_ms);

    return age < 1ULL << 20 ? stamp : stamp_ago(age, now_ms);
}
