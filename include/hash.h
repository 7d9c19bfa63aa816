/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The seeded hash of a key's database and name. */
#pragma once

#include "stamp.h"

/*
 * A BPF program must be bounded, so a name longer than HASH_SPAN is hashed by its length, its
 * start and its last HASH_CHUNK bytes. Names that agree in all three share their heat.
 */
#define HASH_CHUNK 256
#define HASH_SPAN  4096

SHARED_FN __u64 hash_mix(__u64 state, __u64 word)
{
    state = (state ^ word) * 0x9e3779b97f4a7c15ULL;
    state = (state ^ (state >> 32)) * 0xd6e8feb86659fd93ULL;
    return state ^ (state >> 29);
}

SHARED_FN __u64 hash_begin(__u64 seed, __u32 db_label, __u32 length)
{
    return hash_mix(seed, (__u64)db_label << 32 | length);
}

/* Where the chunk that would start at `offset` really starts. */
SHARED_FN __u32 hash_chunk_start(__u32 offset, __u32 length)
{
    return offset == HASH_SPAN - HASH_CHUNK && length > HASH_SPAN ? length - HASH_CHUNK : offset;
}

/* Names are taken in 8-byte words, the last one padded with zeros. */
SHARED_FN __u64 hash_key(__u64 seed, __u32 db_label, const char *name, __u32 length)
{
    __u64 state = hash_begin(seed, db_label, length);

    for (__u32 offset = 0; offset < length && offset < HASH_SPAN; offset += 8) {
        __u32 within = offset % HASH_CHUNK;
        __u32 at = hash_chunk_start(offset - within, length) + within;
        __u64 word = 0;

        if (length - at >= 8)
            __builtin_memcpy(&word, name + at, 8);
        else
            for (__u32 i = 0; at + i < length; i++)
                word |= (__u64)(__u8)name[at + i] << (8 * i);
        state = hash_mix(state, word);
    }
    return state;
}
