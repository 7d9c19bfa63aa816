/* A set of keys with their names, found by hash and numbered without gaps. It starts as zeros. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"

/* A key as callers name it. Keys with the same hash are the same key. */
struct key_id {
    uint64_t hash;
    int db;
    struct bytes name;
};

struct member {
    uint64_t hash;
    float bytes, chance; /* for the set's owner, like `mark`; all start at 0 */
    int db;
    uint32_t len;
    uint32_t number; /* its place in `members` */
    uint32_t mark;
    char name[];
};

/* With the hash here, neither a search nor a look at a key's heat has to fetch a member. */
struct keyset_entry {
    uint64_t hash;
    struct member *member;
};

struct keyset {
    struct keyset_entry *members;
    size_t count;
    size_t memory; /* roughly what the members cost, in bytes */
    struct keyset_entry *index;
    size_t index_size;
};

static inline struct member *keyset_at(const struct keyset *set, size_t number)
{
    return set->members[number].member;
}

static inline struct key_id member_id(const struct member *member)
{
    return (struct key_id){member->hash, member->db, {member->name, member->len}};
}

struct member *keyset_find(const struct keyset *set, uint64_t hash);
void keyset_prefetch(const struct keyset *set, uint64_t hash);
/* The key's member, which is made if need be and stays where it is until it is removed. */
struct member *keyset_add(struct keyset *set, struct key_id key);
/* Takes a member of a set that is about to disown it. It is freed if its key is here already. */
void keyset_adopt(struct keyset *set, struct member *member);
/* Empties a set whose members have all been adopted, and keeps its room for as many again. */
void keyset_disown(struct keyset *set);
/* The last member takes the number of the one removed. */
void keyset_remove(struct keyset *set, uint64_t hash);
/* Frees everything; the set can be used again. */
void keyset_clear(struct keyset *set);
