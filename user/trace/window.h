/* The recent traffic of a share of the keys, in a fixed amount of memory. */
#pragma once

#include "trace/trace.h"

#define WINDOW_EVENTS 81920
#define WINDOW_FORMAT 1 /* of `entries`, which go from the daemon to `advise` as they are */

struct window_entry {
    uint32_t id : 23;
    uint32_t op : 3;
    uint32_t prefix : 6;
    uint16_t rank;     /* see tap_key_rank() */
    uint8_t size, ttl; /* see size_encode() */
    uint32_t time_ms;  /* in a mark: the reads of all keys since the mark before */
};

#define WINDOW_HOT_KEYS 128

/* Starts as zeros. */
struct window {
    struct window_entry *entries;
    size_t count, marked; /* `marked`: the count after the last mark */
    int64_t unmarked_reads;

    uint32_t recent[WINDOW_HOT_KEYS];
};

void window_clear(struct window *window);
/* Whether `events` more would fit. */
bool window_has_room(const struct window *window, size_t events);
/* Needs room. `reads` is how often the key had been read before. */
void window_add(struct window *window, const struct trace_event *event, uint64_t reads);
/* Notes how many reads, of all keys, went with the events just added. */
void window_count_reads(struct window *window, int64_t reads);
/* Each makes room: by keeping only the keys ranked below `share`, or by dropping the oldest. */
void window_thin(struct window *window, uint32_t share);
void window_cut(struct window *window);

/* The second half of a window's reads, by which a simulated cache has warmed up. */
struct window_half {
    size_t first_request;
    uint64_t reads; /* of all keys */
};

/* Makes a finished trace from the bytes of a window's entries. */
struct window_half window_to_trace(struct bytes entries, uint32_t share, int64_t unmarked_reads,
                                   struct trace *trace);
