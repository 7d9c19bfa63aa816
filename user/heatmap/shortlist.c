#include "heatmap/shortlist.h"

#include <stdlib.h>

#include "base/util.h"

static struct kept_key *copy_key(const struct offer *offer)
{
    struct bytes name = offer->row->name;
    size_t len = MIN(name.len, KEPT_NAME_MAX);
    struct kept_key *key = must(calloc(1, sizeof(*key) + len + offer->pattern.len));

    memcpy(key->text, name.data, len);
    memcpy(key->text + len, offer->pattern.data, offer->pattern.len);
    key->row = *offer->row;
    key->row.name = (struct bytes){key->text, len};
    key->pattern = (struct bytes){key->text + len, offer->pattern.len};
    key->traits = offer->traits;
    key->cut = len < name.len;
    return key;
}

static void release(struct kept_key *key)
{
    if (--key->holders == 0)
        free(key);
}

static void push(struct shortlist *list, struct shortlist_entry entry)
{
    size_t at = list->count++;

    for (; at && list->entries[(at - 1) / 2].score > entry.score; at = (at - 1) / 2)
        list->entries[at] = list->entries[(at - 1) / 2];
    list->entries[at] = entry;
}

static void replace_lowest(struct shortlist *list, struct shortlist_entry entry)
{
    struct shortlist_entry *entries = list->entries;
    size_t at = 0;

    release(entries[0].key); /* NOLINT(clang-analyzer-unix.Malloc): it cannot count holders */
    for (size_t child; (child = 2 * at + 1) < list->count; at = child) {
        child += child + 1 < list->count && entries[child + 1].score < entries[child].score;
        if (entries[child].score >= entry.score)
            break;
        entries[at] = entries[child];
    }
    entries[at] = entry;
}

static bool would_take(const struct shortlist *list, double score)
{
    return list->count < list->capacity || score > list->entries[0].score;
}

static void take(struct shortlist *list, struct shortlist_entry entry)
{
    if (!list->entries)
        list->entries = must(calloc(list->capacity, sizeof(*list->entries)));
    entry.key->holders++;
    if (list->count < list->capacity)
        push(list, entry);
    else
        replace_lowest(list, entry);
}

void shortlist_offer(struct shortlist *list, double score, struct offer *offer)
{
    if (!would_take(list, score))
        return;
    if (!offer->copy)
        offer->copy = copy_key(offer);
    take(list, (struct shortlist_entry){score, offer->copy});
}

void shortlist_merge(struct shortlist *to, const struct shortlist *from)
{
    for (size_t i = 0; i < from->count; i++)
        if (would_take(to, from->entries[i].score))
            take(to, from->entries[i]);
}

static int by_falling_score(const void *left, const void *right)
{
    const struct shortlist_entry *a = left, *b = right;

    return (a->score < b->score) - (a->score > b->score);
}

void shortlist_sort(struct shortlist *list)
{
    if (list->count)
        qsort(list->entries, list->count, sizeof(*list->entries), by_falling_score);
}

void shortlist_free(struct shortlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        release(list->entries[i].key);
    free(list->entries);
}
