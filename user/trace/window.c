#include "trace/window.h"

#include <stdlib.h>

#include "board.h"

#define OP_MARK    7
#define MARK_EVERY 64
#define HOT_READS  32
#define TTL_NONE   255
#define ROUNDING   0x8000

_Static_assert(sizeof(struct window_entry) == 12, "a window is under a megabyte");

void window_clear(struct window *window)
{
    free(window->entries);
    *window = (struct window){0};
}

bool window_has_room(const struct window *window, size_t events)
{
    return window->count + events < WINDOW_EVENTS; /* and one for a mark */
}

void window_add(struct window *window, const struct trace_event *event, uint64_t reads)
{
    uint32_t *recent = &window->recent[event->hash % WINDOW_HOT_KEYS];

    /* A much-read key that was touched a moment ago hits in any cache, so this tells nothing. */
    if (event->op == EVENT_HIT && reads >= HOT_READS && *recent == (uint32_t)event->hash)
        return;
    *recent = event->hash;
    if (!window->entries)
        window->entries = must(malloc(WINDOW_EVENTS * sizeof(*window->entries)));
    uint16_t dither = hash_mix(event->hash, 0);
    uint8_t ttl = event->ttl_ms ? size_encode(event->ttl_ms, ROUNDING) : 0;

    window->entries[window->count++] = (struct window_entry){
        .id = event->hash,
        .op = event->op,
        .prefix = event->prefix,
        .rank = tap_key_rank(event->hash),
        .size = event->size ? size_encode(event->size, dither) : 0,
        .ttl = event->ttl_ms == TRACE_NO_TTL ? TTL_NONE : ttl,
        .time_ms = event->time_ms,
    };
}

void window_count_reads(struct window *window, int64_t reads)
{
    window->unmarked_reads += reads;
    if (window->count - window->marked < MARK_EVERY || window->count == WINDOW_EVENTS ||
        window->unmarked_reads <= 0)
        return;
    uint32_t marked = MIN(window->unmarked_reads, UINT32_MAX);

    window->entries[window->count++] = (struct window_entry){.op = OP_MARK, .time_ms = marked};
    window->marked = window->count;
    window->unmarked_reads -= marked;
}

void window_thin(struct window *window, uint32_t share)
{
    size_t count = window->count;
    int64_t unmarked = window->unmarked_reads;

    window->count = window->marked = 0;
    window->unmarked_reads = 0;
    for (size_t i = 0; i < count; i++) {
        struct window_entry entry = window->entries[i];

        if (entry.op == OP_MARK)
            window_count_reads(window, entry.time_ms);
        else if (entry.rank < share)
            window->entries[window->count++] = entry;
    }
    window->unmarked_reads += unmarked;
}

void window_cut(struct window *window)
{
    size_t gone = window->count / 4;

    while (gone < window->count && (!gone || window->entries[gone - 1].op != OP_MARK))
        gone++;
    if (gone == window->count)
        window->unmarked_reads = 0;
    else
        memmove(window->entries, window->entries + gone,
                (window->count - gone) * sizeof(*window->entries));
    window->count -= gone;
    window->marked = LESS(window->marked, gone);
}

static struct window_entry entry_at(struct bytes entries, size_t index)
{
    struct window_entry entry;

    memcpy(&entry, entries.data + index * sizeof(entry), sizeof(entry));
    return entry;
}

static struct trace_event event_of(struct window_entry entry, uint64_t time_ms)
{
    return (struct trace_event){
        .time_ms = time_ms,
        .hash = (uint64_t)entry.rank << 32 | entry.id,
        .size = size_decode(entry.size),
        .ttl_ms =
            entry.ttl == TTL_NONE ? TRACE_NO_TTL : MIN(size_decode(entry.ttl), TRACE_NO_TTL - 1),
        .op = entry.op,
        .prefix = entry.prefix,
    };
}

struct window_half window_to_trace(struct bytes entries, uint32_t share, int64_t unmarked_reads,
                                   struct trace *trace)
{
    size_t count = entries.len / sizeof(struct window_entry);
    uint64_t all = MAX(unmarked_reads, 0), passed = 0, time_ms = 0;
    uint32_t last_ms = count ? entry_at(entries, 0).time_ms : 0;
    struct error unused; /* a window is far within the limits */

    for (size_t i = 0; i < count; i++)
        all += entry_at(entries, i).op == OP_MARK ? entry_at(entries, i).time_ms : 0;
    struct window_half half = {.reads = all};

    for (size_t i = 0; i < count; i++) {
        struct window_entry entry = entry_at(entries, i);

        if (entry.op == OP_MARK) {
            passed += entry.time_ms;
            trace_flush(trace);
            if (passed <= all / 2)
                half = (struct window_half){trace->count, all - passed};
            continue;
        }
        /* Times wrap, and two probes may put them slightly out of order. */
        if ((int32_t)(entry.time_ms - last_ms) > 0) {
            time_ms += entry.time_ms - last_ms;
            last_ms = entry.time_ms;
        }
        struct trace_event event = event_of(entry, time_ms);

        trace_add(trace, &event, &unused);
    }
    trace->reads = all;
    trace->share = (double)share / TAP_ALL_KEYS;
    trace_finish(trace);
    return half;
}
