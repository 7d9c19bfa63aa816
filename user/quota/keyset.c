#include "quota/keyset.h"

#include <stdlib.h>

#include "base/util.h"

#define MIN_INDEX_SIZE 16
/* The allocator's header, and a member's share of the two arrays. */
#define MEMBER_OVERHEAD (sizeof(struct member) + 48)

/* With part of the hash here, a search seldom touches a member other than the one it wants. */
struct keyset_cell {
    uint32_t tag;
    uint32_t number; /* the position in `members`, plus one; 0 in an empty cell */
};

/* The cell where the hash is, or would go. */
static struct keyset_cell *locate(const struct keyset *set, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        struct keyset_cell *cell = &set->index[at & (set->index_size - 1)];

        if (!cell->number ||
            (cell->tag == (uint32_t)hash && set->members[cell->number - 1]->hash == hash))
            return cell;
    }
}

static void resize(struct keyset *set, size_t index_size)
{
    struct keyset_cell *index = must(calloc(index_size, sizeof(*index)));

    for (size_t i = 0; i < set->index_size; i++) {
        size_t at = set->index[i].tag & (index_size - 1);

        if (!set->index[i].number)
            continue;
        while (index[at].number)
            at = (at + 1) & (index_size - 1);
        index[at] = set->index[i];
    }
    free(set->index);
    set->index = index;
    set->index_size = index_size;
    set->members = must(reallocarray(set->members, index_size / 2, sizeof(struct member *)));
}

struct member *keyset_find(const struct keyset *set, uint64_t hash)
{
    uint32_t number = set->count ? locate(set, hash)->number : 0;

    return number ? set->members[number - 1] : NULL;
}

void keyset_prefetch(const struct keyset *set, uint64_t hash)
{
    if (set->count)
        __builtin_prefetch(&set->index[hash & (set->index_size - 1)]);
}

static struct keyset_cell *make_room(struct keyset *set, uint64_t hash)
{
    if (2 * set->count >= set->index_size)
        resize(set, MAX(2 * set->index_size, MIN_INDEX_SIZE));
    return locate(set, hash);
}

static void insert(struct keyset *set, struct keyset_cell *cell, struct member *member)
{
    set->members[set->count++] = member;
    set->memory += MEMBER_OVERHEAD + member->len;
    *cell = (struct keyset_cell){(uint32_t)member->hash, set->count};
}

struct member *keyset_add(struct keyset *set, struct key_id key)
{
    struct keyset_cell *cell = make_room(set, key.hash);

    if (!cell->number) {
        struct member *member = must(malloc(sizeof(*member) + key.name.len));

        *member = (struct member){.hash = key.hash, .db = key.db, .len = key.name.len};
        memcpy(member->name, key.name.data, key.name.len);
        insert(set, cell, member);
    }
    return set->members[cell->number - 1];
}

void keyset_adopt(struct keyset *set, struct member *member)
{
    struct keyset_cell *cell = make_room(set, member->hash);

    if (cell->number)
        free(member);
    else
        insert(set, cell, member);
}

/* Moves later cells of the probe sequence back, so that no tombstones are needed. */
static void close_gap(struct keyset *set, size_t gap)
{
    size_t mask = set->index_size - 1;

    for (size_t at = (gap + 1) & mask; set->index[at].number; at = (at + 1) & mask) {
        if (((at - set->index[at].tag) & mask) >= ((at - gap) & mask)) {
            set->index[gap] = set->index[at];
            gap = at;
        }
    }
    set->index[gap].number = 0;
}

void keyset_remove(struct keyset *set, uint64_t hash)
{
    struct keyset_cell *cell = set->count ? locate(set, hash) : NULL;

    if (!cell || !cell->number)
        return;

    struct member *member = set->members[cell->number - 1];
    struct member *last = set->members[--set->count];

    locate(set, last->hash)->number = cell->number;
    set->members[cell->number - 1] = last;
    close_gap(set, (size_t)(cell - set->index));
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
        free(set->members[i]);
    free(set->members);
    free(set->index);
    *set = (struct keyset){0};
}
