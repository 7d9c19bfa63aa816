/* Items by score, lowest first. It starts as zeros, and does not own its items. */
#pragma once

#include <stddef.h>

struct heap_entry {
    double score;
    void *item;
};

struct heap {
    struct heap_entry *entries; /* the first is the lowest */
    size_t count, room;
};

void heap_push(struct heap *heap, double score, void *item);
/* Of a heap that is not empty. */
void *heap_pop(struct heap *heap);
/* Puts the entries in order again, after the caller has changed them. */
void heap_rebuild(struct heap *heap);
/* How many score at most `ceiling`, counting no further than `enough`. */
size_t heap_count_up_to(const struct heap *heap, double ceiling, size_t enough);
