#include "quota/keyset.h"

#include <stdlib.h>

#include "base/probing.h"
#include "base/util.h"

#define MIN_INDEX_SIZE 16
/* The allocator's header, and a member's share of the two arrays. */
#define MEMBER_OVERHEAD (sizeof(struct member) + 72)

static struct keyset_entry *locate(const struct keyset *set, uint64_t hash)
{
    return &set->index[probing_place(set->index, sizeof(*set->index), set->index_size - 1, hash)];
}

static struct keyset_entry cell_of(struct keyset_entry entry)
{
    return (struct keyset_entry){probing_mark(entry.hash), entry.member};
}

static void resize(struct keyset *set, size_t index_size)
{
    free(set->index);
    set->index = must(calloc(index_size, sizeof(*set->index)));
    set->index_size = index_size;
    set->members = must(reallocarray(set->members, index_size / 2, sizeof(*set->members)));
    for (size_t i = 0; i < set->count; i++)
        *locate(set, set->members[i].hash) = cell_of(set->members[i]);
}

struct member *keyset_find(const struct keyset *set, uint64_t hash)
{
    return set->count ? locate(set, hash)->member : NULL;
}

void keyset_prefetch(const struct keyset *set, uint64_t hash)
{
    if (set->count)
        __builtin_prefetch(&set->index[hash & (set->index_size - 1)]);
}

static struct keyset_entry *make_room(struct keyset *set, uint64_t hash)
{
    if (2 * set->count >= set->index_size)
        resize(set, MAX(2 * set->index_size, MIN_INDEX_SIZE));
    return locate(set, hash);
}

static void insert(struct keyset *set, struct keyset_entry *cell, struct member *member)
{
    member->number = set->count++;
    set->members[member->number] = (struct keyset_entry){member->hash, member};
    *cell = cell_of(set->members[member->number]);
    set->memory += MEMBER_OVERHEAD + member->len;
}

struct member *keyset_add(struct keyset *set, struct key_id key)
{
    struct keyset_entry *cell = make_room(set, key.hash);

    if (!cell->member) {
        struct member *member = must(malloc(sizeof(*member) + key.name.len));

        *member = (struct member){.hash = key.hash, .db = key.db, .len = key.name.len};
        memcpy(member->name, key.name.data, key.name.len);
        insert(set, cell, member);
    }
    return cell->member;
}

void keyset_adopt(struct keyset *set, struct member *member)
{
    struct keyset_entry *cell = make_room(set, member->hash);

    if (cell->member)
        free(member);
    else
        insert(set, cell, member);
}

void keyset_remove(struct keyset *set, uint64_t hash)
{
    struct keyset_entry *cell = set->count ? locate(set, hash) : NULL;

    if (!cell || !cell->member)
        return;

    struct member *member = cell->member;
    struct keyset_entry last = set->members[--set->count];

    last.member->number = member->number;
    set->members[member->number] = last;
    probing_vacate(set->index, sizeof(*cell), set->index_size - 1, (size_t)(cell - set->index));
    set->memory -= MEMBER_OVERHEAD + member->len;
    free(member);
    if (set->index_size > MIN_INDEX_SIZE && 16 * set->count < set->index_size)
        resize(set, set->index_size / 2);
}

void keyset_disown(struct keyset *set)
{
    set->count = set->memory = 0;
    if (set->index_size)
        memset(set->index, 0, set->index_size * sizeof(*set->index));
}

void keyset_clear(struct keyset *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(keyset_at(set, i));
    free(set->members);
    free(set->index);
    *set = (struct keyset){0};
}
