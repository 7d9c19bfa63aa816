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

/* Bytes are taken in 8-byte words, the last one padded with zeros. */
SHARED_FN __u64 hash_bytes(__u64 state, const char *bytes, __u32 length)
{
    __u64 word = 0;
    __u32 at = 0;

    for (; at + 8 <= length; at += 8) {
        __builtin_memcpy(&word, bytes + at, 8);
        state = hash_mix(state, word);
    }
    if (at == length)
        return state;
    if (at) {
        __builtin_memcpy(&word, bytes + length - 8, 8);
        return hash_mix(state, word >> 8 * (at + 8 - length));
    }
    for (; at < length; at++)
        word |= (__u64)(__u8)bytes[at] << 8 * at;
    return hash_mix(state, word);
}

SHARED_FN __u64 hash_key(__u64 seed, __u32 db_label, const char *name, __u32 length)
{
    __u64 state = hash_begin(seed, db_label, length);

    if (length <= HASH_SPAN)
        return hash_bytes(state, name, length);
    asm("" : "+r"(name)); /* or GCC warns of this path for names that it can see are short */
    state = hash_bytes(state, name, HASH_SPAN - HASH_CHUNK);
    return hash_bytes(state, name + length - HASH_CHUNK, HASH_CHUNK);
}
