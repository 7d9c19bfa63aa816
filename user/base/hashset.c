#include "base/hashset.h"

#include <stdlib.h>

#include "base/util.h"

/* Linear probing. The top bit is set in every member, so that 0 can mean an empty cell. */
#define PRESENT (1ULL << 63)

static uint64_t *cell_for(const struct hashset *set, uint64_t hash)
{
    size_t at = hash & set->mask;

    while (set->cells[at] && set->cells[at] != (hash | PRESENT))
        at = (at + 1) & set->mask;
    return &set->cells[at];
}

static void grow(struct hashset *set)
{
    struct hashset larger = {.mask = MAX(63, 2 * set->mask + 1), .count = set->count};

    larger.cells = must(calloc(larger.mask + 1, sizeof(uint64_t)));
    for (size_t i = 0; set->cells && i <= set->mask; i++)
        if (set->cells[i])
            *cell_for(&larger, set->cells[i]) = set->cells[i];
    free(set->cells);
    *set = larger;
}

bool hashset_has(const struct hashset *set, uint64_t hash)
{
    return set->count && *cell_for(set, hash);
}

bool hashset_add(struct hashset *set, uint64_t hash)
{
    if (!set->cells || 2 * set->count > set->mask + 1)
        grow(set);
    uint64_t *cell = cell_for(set, hash);
    if (*cell)
        return false;
    *cell = hash | PRESENT;
    set->count++;
    return true;
}

void hashset_remove(struct hashset *set, uint64_t hash)
{
    if (!hashset_has(set, hash))
        return;
    size_t hole = cell_for(set, hash) - set->cells;

    /* Later members of the run move back, unless that would put them before their home. */
    for (size_t at = (hole + 1) & set->mask; set->cells[at]; at = (at + 1) & set->mask) {
        if (((at - set->cells[at]) & set->mask) >= ((at - hole) & set->mask)) {
            set->cells[hole] = set->cells[at];
            hole = at;
        }
    }
    set->cells[hole] = 0;
    set->count--;
}

void hashset_clear(struct hashset *set)
{
    free(set->cells);
    *set = (struct hashset){0};
}
