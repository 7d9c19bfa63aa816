#include "rules/keyset.h"

#include <stdlib.h>

#include "base/util.h"

#define MIN_INDEX_SIZE 16
/* The allocator's header, and a member's share of the two arrays. */
#define MEMBER_OVERHEAD (sizeof(struct member) + 40)

/* Where in the index the hash is, or would go. */
static size_t locate(const struct keyset *set, uint64_t hash)
{
    size_t mask = set->index_size - 1;
    size_t at = hash & mask;

    while (set->index[at] && set->members[set->index[at] - 1]->hash != hash)
        at = (at + 1) & mask;
    return at;
}

static void resize(struct keyset *set, size_t index_size)
{
    free(set->index);
    set->index = must(calloc(index_size, sizeof(*set->index)));
    set->index_size = index_size;
    set->members = must(reallocarray(set->members, index_size / 2, sizeof(struct member *)));
    for (size_t i = 0; i < set->count; i++) {
        size_t at = set->members[i]->hash & (index_size - 1);

        while (set->index[at])
            at = (at + 1) & (index_size - 1);
        set->index[at] = i + 1;
    }
}

struct member *keyset_find(const struct keyset *set, uint64_t hash)
{
    uint32_t number = set->count ? set->index[locate(set, hash)] : 0;

    return number ? set->members[number - 1] : NULL;
}

struct member *keyset_add(struct keyset *set, struct key_id key)
{
    if (2 * set->count >= set->index_size)
        resize(set, MAX(2 * set->index_size, MIN_INDEX_SIZE));

    uint32_t *number = &set->index[locate(set, key.hash)];

    if (!*number) {
        struct member *member = must(malloc(sizeof(*member) + key.name.len));

        *member = (struct member){.hash = key.hash, .db = key.db, .len = key.name.len};
        memcpy(member->name, key.name.data, key.name.len);
        set->members[set->count++] = member;
        set->memory += MEMBER_OVERHEAD + key.name.len;
        *number = set->count;
    }
    return set->members[*number - 1];
}

/* Moves later entries of the probe sequence back, so that no tombstones are needed. */
static void close_gap(struct keyset *set, size_t gap)
{
    size_t mask = set->index_size - 1;

    for (size_t at = (gap + 1) & mask; set->index[at]; at = (at + 1) & mask) {
        size_t home = set->members[set->index[at] - 1]->hash & mask;

        if (((at - home) & mask) >= ((at - gap) & mask)) {
            set->index[gap] = set->index[at];
            gap = at;
        }
    }
    set->index[gap] = 0;
}

void keyset_remove(struct keyset *set, uint64_t hash)
{
    if (!set->count)
        return;

    size_t at = locate(set, hash);
    uint32_t number = set->index[at];

    if (!number)
        return;

    struct member *member = set->members[number - 1];
    struct member *last = set->members[--set->count];

    set->index[locate(set, last->hash)] = number;
    set->members[number - 1] = last;
    close_gap(set, at);
    set->memory -= MEMBER_OVERHEAD + member->len;
    free(member);
    if (set->index_size > MIN_INDEX_SIZE && 16 * set->count < set->index_size)
        resize(set, set->index_size / 2);
}

void keyset_clear(struct keyset *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->members[i]);
    free(set->members);
    free(set->index);
    *set = (struct keyset){0};
}
