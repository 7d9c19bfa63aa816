/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What passes between the BPF programs and the code that drives them, beside the board. */
#pragma once

#include "slot.h"

/* The flags of the server's lookupKey(). */
#define LOOKUP_NOTOUCH 1
#define LOOKUP_NOSTATS 4
#define LOOKUP_WRITE   8

/* Where a build keeps the name of a key object. */
enum name_rule {
    NAME_BY_POINTER,   /* the object's second word points at it */
    NAME_MAY_BE_INLINE /* Valkey 9.1: a short one takes the place of that pointer */
};

#define DB_WORDS 48

struct layout {
    __u32 name_rule;
    __u32 db_id_offset; /* in the server's database struct; unused with one database */
    __u32 databases;
};

/* A canary's name starts with `marker` in the low seven bytes and its number in the eighth. */
#define CANARIES    16
#define MARKER_MASK (~0ULL >> 8)

struct sighting {
    __u64 hash; /* of the name, with seed and database 0 */
    __u32 count;
    __u32 flags;
    __u32 db_words[DB_WORDS];
};

struct witness {
    __u64 marker; /* not 0: the look-up probe only watches for canaries */
    __u32 tgid;   /* the server's pid as the kernel sees it */
    __u32 pad;
    struct sighting sightings[CANARIES];
};

/*
 * The rings wake nobody, because a wake-up costs the server more than the probe does. The daemon
 * drains them on a timer, and a separate bell rings when that would be too late.
 */
struct bell {
    __u32 asleep;  /* the daemon's timer is long: ring at the first record that cannot wait */
    __u32 rung;    /* since the daemon last woke */
    __u64 rung_at; /* the last `wake_at` that was announced */
};

#define NAMES_RING_BYTES (1U << 20)
#define NAME_BYTES_MAX   4096

/* A tapped touch. The name, or its first NAME_BYTES_MAX bytes, follows. */
struct name_record {
    __u64 hash;
    __u64 now_ms;
    struct slot before;
    __u32 kind;
    __u32 db;
    __u32 weight;
    __u32 length;
};
