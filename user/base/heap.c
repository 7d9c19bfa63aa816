#include "base/heap.h"

#include <stdlib.h>

#include "base/util.h"

static void sink(struct heap *heap, size_t at)
{
    struct heap_entry entry = heap->entries[at];

    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child +=
            child + 1 < heap->count && heap->entries[child + 1].score < heap->entries[child].score;
        if (entry.score <= heap->entries[child].score)
            break;
        heap->entries[at] = heap->entries[child];
    }
    heap->entries[at] = entry;
}

void heap_push(struct heap *heap, double score, void *item)
{
    RESERVE(heap->entries, heap->room, heap->count + 1);

    size_t at = heap->count++;

    for (; at && heap->entries[(at - 1) / 2].score > score; at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = (struct heap_entry){score, item};
}

void *heap_pop(struct heap *heap)
{
    void *item = heap->entries[0].item;

    heap->entries[0] = heap->entries[--heap->count];
    sink(heap, 0);
    __builtin_prefetch(heap->entries[0].item);
    return item;
}

void heap_rebuild(struct heap *heap)
{
    for (size_t at = heap->count / 2; at-- > 0;)
        sink(heap, at);
}

size_t heap_count_up_to(const struct heap *heap, double ceiling, size_t enough)
{
    size_t stack[2 * 64] = {0};
    size_t found = 0;

    for (size_t depth = 1; depth && found < enough;) {
        size_t at = stack[--depth];

        if (at < heap->count && heap->entries[at].score <= ceiling) {
            found++;
            stack[depth++] = 2 * at + 1;
            stack[depth++] = 2 * at + 2;
        }
    }
    return found;
}
