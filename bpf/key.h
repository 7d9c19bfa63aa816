/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Reads a key from the server's memory and hashes it. Only bytes that belong to the key, or share
 * a page with it, are read: anything further may not be mapped.
 */
#pragma once

#include "state.h"

#define SMALLEST_PAGE 4096

/* The key in hand. The server runs commands on one thread at a time, so there is only one. */
struct {
    __u64 address;
    __u64 hash;
    __u32 length;
    __u32 db;
    __u64 db_address;
    __u64 words[HASH_CHUNK / 8 + 1];
    __u64 start[REUSE_NAME_BYTES / 8];
} key SEC(".data.key");

SHARED_FN bool find_name(__u64 object)
{
    enum {
        HAS_EXPIRE = 1,
        HAS_INLINE_VALUE = 4,
        INLINE_AT = 11
    };
    __u64 words[2];

    if (read_user(words, sizeof(words), object))
        return false;
    __u8 traits = words[0] >> 32;
    if (layout.name_rule == NAME_MAY_BE_INLINE && traits & HAS_INLINE_VALUE)
        key.address = object + INLINE_AT + (traits & HAS_EXPIRE ? 8 : 0);
    else
        key.address = words[1];
    return true;
}

/* An sds string's last header byte gives its type, and the type says where its length is. */
SHARED_FN bool find_length(void)
{
    __u8 header[9] = {};

    if ((key.address - 1) % SMALLEST_PAGE >= sizeof(header) - 1) {
        if (read_user(header, sizeof(header), key.address - sizeof(header)))
            return false;
    } else {
        /* Bytes on the page before can be read if they are part of the header. */
        for (__u32 back = 1; back <= sizeof(header); back++)
            read_user(&header[sizeof(header) - back], 1, key.address - back);
    }
    switch (header[8] & 7) {
    case 0:
        key.length = header[8] >> 3;
        return true;
    case 1:
        key.length = header[6];
        return true;
    case 2:
        key.length = header[4] | header[5] << 8;
        return true;
    case 3:
        key.length = header[0] | header[1] << 8 | header[2] << 16 | (__u32)header[3] << 24;
        return true;
    default:
        return false;
    }
}

CHECKED_ONCE int locate_key(__u64 object)
{
    return find_name(object) && find_length();
}

CHECKED_ONCE int hash_chunk(__u32 offset)
{
    __u32 start = hash_chunk_start(offset, key.length);
    __u64 size = key.length - start;
    __u64 hash = key.hash;

    if (size > HASH_CHUNK)
        size = HASH_CHUNK;
    barrier_var(size); /* keeps the bound on the register that is used */
    if (size > HASH_CHUNK)
        return false;
    key.words[size / 8] = 0;
    if (read_user(key.words, size, key.address + start))
        return false;
    for (__u64 word = 0; word < HASH_CHUNK / 8 && word * 8 < size; word++)
        hash = hash_mix(hash, key.words[word]);
    key.hash = hash;
    return true;
}

/* As hash_key(). Also fills `key.start`. */
CHECKED_ONCE int hash_name(__u64 seed, __u32 db_label)
{
    key.hash = hash_begin(seed, db_label, key.length);
    __builtin_memset(key.words, 0, REUSE_NAME_BYTES);
    if (!hash_chunk(0))
        return false;
    __builtin_memcpy(key.start, key.words, REUSE_NAME_BYTES);
    for (__u32 offset = HASH_CHUNK; offset < HASH_SPAN && offset < key.length; offset += HASH_CHUNK)
        if (!hash_chunk(offset))
            return false;
    return true;
}

SHARED_FN bool find_db(__u64 db_address)
{
    if (db_address == key.db_address)
        return true;
    key.db = 0;
    if (layout.databases > 1 && read_user(&key.db, 4, db_address + layout.db_id_offset)) {
        key.db_address = 0;
        return false;
    }
    key.db_address = db_address;
    return true;
}

/* Fills `key` from the two arguments that the server's key functions start with. */
SHARED_FN bool read_key(__u64 db_address, __u64 object)
{
    if (find_db(db_address) && locate_key(object) &&
        hash_name(board_seed(&board), board_label(&board, key.db)))
        return true;
    board.dropped++;
    return false;
}
