/*
 * Linear probing, in a power of two of cells of `size` bytes that each start with a 64-bit mark.
 * Inline, so that the size is a constant.
 */
#pragma once

#include <stdint.h>
#include <string.h>

/* Never 0, which marks an empty cell. */
static inline uint64_t probing_mark(uint64_t hash)
{
    return hash | 1ULL << 63;
}

static inline uint64_t probing_mark_at(const void *cells, size_t size, size_t at)
{
    return *(const uint64_t *)((const char *)cells + at * size);
}

/* The cell where the hash is, or would go. Some cell must be empty. */
static inline size_t probing_place(const void *cells, size_t size, size_t mask, uint64_t hash)
{
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        uint64_t mark = probing_mark_at(cells, size, at);

        if (!mark || mark == probing_mark(hash))
            return at;
    }
}

/* Zeroes a cell. Later ones of its run move back, unless that would put them before their home. */
static inline void probing_vacate(void *cells, size_t size, size_t mask, size_t hole)
{
    uint64_t mark;

    for (size_t at = (hole + 1) & mask; (mark = probing_mark_at(cells, size, at));
         at = (at + 1) & mask) {
        if (((at - mark) & mask) >= ((at - hole) & mask)) {
            memcpy((char *)cells + hole * size, (char *)cells + at * size, size);
            hole = at;
        }
    }
    memset((char *)cells + hole * size, 0, size);
}
