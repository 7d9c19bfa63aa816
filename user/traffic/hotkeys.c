#include "traffic/hotkeys.h"

#include <stdlib.h>

#include "traffic/rate.h"

/* A key must be sampled twice before it displaces another, or uniform traffic would churn them. */
#define DOOR_SIZE 4096
/* How long a newcomer has to show its rate. */
#define PROBATION_MS 200

struct hotkey {
    uint64_t hash;
    sds name; /* null: the place is free */
    int db;
    bool cut;
    float share;                  /* its largest share of any one measure */
    uint64_t watched_ms;          /* touches before this are known from the sample only */
    uint32_t early[WATCH_COUNTS]; /* those, until the next poll */
    uint32_t polled[WATCH_COUNTS];
    struct rate rates[WATCH_COUNTS];
};

struct hotkeys {
    struct watch *watch;
    uint64_t polled_ms;
    size_t count;
    double totals[WATCH_COUNTS]; /* rates over all watched keys, at the last poll */
    uint32_t door[DOOR_SIZE];
    struct hotkey keys[WATCH_BUCKETS][WATCH_WAYS];
};

struct hotkeys *hotkeys_new(struct watch *watch, uint64_t now_ms)
{
    struct hotkeys *hot = must(calloc(1, sizeof(*hot)));

    hot->watch = watch;
    hot->polled_ms = now_ms;
    return hot;
}

void hotkeys_free(struct hotkeys *hot)
{
    for (size_t bucket = 0; hot && bucket < WATCH_BUCKETS; bucket++)
        for (int way = 0; way < WATCH_WAYS; way++)
            sdsfree(hot->keys[bucket][way].name);
    free(hot);
}

static void release(struct hotkeys *hot, size_t bucket, int way)
{
    struct hotkey *key = &hot->keys[bucket][way];

    hot->count -= key->name != NULL;
    hot->watch->buckets[bucket].marks[way] = 0;
    sdsfree(key->name);
    key->name = NULL;
}

static void count_early(struct hotkey *key, const struct touch_event *event, bool missed)
{
    key->early[event->kind == TOUCH_READ ? WATCH_READS : WATCH_WRITES] += event->weight;
    if (missed)
        key->early[WATCH_MISSES] += event->weight;
}

static void admit(struct hotkeys *hot, size_t bucket, int way, const struct touch_event *event,
                  bool missed, uint64_t applied_ms)
{
    struct watch_bucket *counters = &hot->watch->buckets[bucket];
    struct hotkey *key = &hot->keys[bucket][way];

    release(hot, bucket, way);
    hot->count++;
    *key = (struct hotkey){
        .hash = event->hash,
        .name = must(sdsnewlen(event->name.data, MIN(event->name.len, ROW_NAME_MAX))),
        .db = event->db,
        .cut = event->name_cut || event->name.len > ROW_NAME_MAX,
        .watched_ms = applied_ms,
    };
    for (int i = 0; i < WATCH_COUNTS; i++) {
        key->polled[i] = counters->counts[way][i];
        key->rates[i] = rate_start(event->now_ms);
    }
    counters->marks[way] = watch_mark(table_tag(event->hash));

    /* The key was chosen for this very touch, so it stands for itself and no others. */
    struct touch_event first = *event;

    first.weight = 1;
    count_early(key, &first, missed);
}

/* The place that a newcomer gets, or -1. */
static int vacancy(struct hotkeys *hot, size_t bucket, const struct touch_event *event)
{
    const struct hotkey *keys = hot->keys[bucket];
    uint32_t *door = &hot->door[(event->hash >> 32) % DOOR_SIZE];
    bool seen_before = *door == (uint32_t)event->hash;
    int weakest = 0;

    *door = (uint32_t)event->hash;
    for (int way = 0; way < WATCH_WAYS; way++) {
        if (!keys[way].name)
            return way;
        if (keys[way].share < keys[weakest].share)
            weakest = way;
    }
    return seen_before && hot->polled_ms >= keys[weakest].watched_ms + PROBATION_MS ? weakest : -1;
}

void hotkeys_sample(struct hotkeys *hot, const struct touch_event *event, bool missed,
                    uint64_t applied_ms)
{
    __u32 tag = table_tag(event->hash);
    size_t bucket = tag % WATCH_BUCKETS;

    for (int way = 0; way < WATCH_WAYS; way++) {
        struct hotkey *key = &hot->keys[bucket][way];

        if (hot->watch->buckets[bucket].marks[way] != watch_mark(tag))
            continue;
        if (event->now_ms < key->watched_ms)
            count_early(key, event, missed);
        return;
    }

    int way = vacancy(hot, bucket, event);

    if (way >= 0)
        admit(hot, bucket, way, event, missed, applied_ms);
}

/* Returns whether the key still has any traffic. */
static bool poll_key(struct hotkeys *hot, struct hotkey *key, const __u32 counts[WATCH_COUNTS],
                     double totals[WATCH_COUNTS], uint64_t now_ms)
{
    key->share = 0;
    for (int i = 0; i < WATCH_COUNTS; i++) {
        uint32_t count = __atomic_load_n(&counts[i], __ATOMIC_RELAXED);

        rate_add(&key->rates[i], count - key->polled[i] + key->early[i],
                 MAX(hot->polled_ms, key->rates[i].since_ms), now_ms);
        key->polled[i] = count;
        key->early[i] = 0;

        double per_s = rate_per_s(&key->rates[i], now_ms);

        /* By share, so that a flood of reads leaves room for the most written keys. */
        totals[i] += per_s;
        key->share = MAX(key->share, per_s / (hot->totals[i] + per_s + 1));
    }
    return key->share > 0;
}

void hotkeys_poll(struct hotkeys *hot, uint64_t now_ms)
{
    double totals[WATCH_COUNTS] = {0};

    for (size_t bucket = 0; hot->count && bucket < WATCH_BUCKETS; bucket++) {
        for (int way = 0; way < WATCH_WAYS; way++) {
            struct hotkey *key = &hot->keys[bucket][way];

            if (key->name &&
                !poll_key(hot, key, hot->watch->buckets[bucket].counts[way], totals, now_ms))
                release(hot, bucket, way);
        }
    }
    memcpy(hot->totals, totals, sizeof(totals));
    hot->polled_ms = now_ms;
}

void hotkeys_list(const struct hotkeys *hot, struct rows *rows, uint64_t now_ms)
{
    for (size_t place = 0; place < WATCH_BUCKETS * WATCH_WAYS; place++) {
        const struct hotkey *key = &hot->keys[place / WATCH_WAYS][place % WATCH_WAYS];

        if (!key->name)
            continue;

        struct bytes name = bytes_of_sds(key->name);
        struct row *row = rows_add(rows, key->hash, key->db, name, key->cut);

        for (int i = 0; i < WATCH_COUNTS; i++)
            row->values[i] = rate_per_s(&key->rates[i], now_ms);
    }
}
