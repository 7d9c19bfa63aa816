/*
 * Compares the probe's counts with the server's own. Pure: counts and a time go in.
 *
 * The two are never read at the same instant. The probe's count is at least as new as the INFO
 * that it comes with, and the one from two samples before is older. Measuring each span from the
 * older count to the newer can only understate a loss, so load alone raises no alarm.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define AUDIT_HISTORY 24

struct audit_sample {
    uint64_t now_ms;
    uint64_t server_lookups, server_changes;
    uint64_t server_expired; /* Redis 6 counts a miss on an expired key without looking it up */
    uint64_t lookups, changes, dropped;
    uint64_t accesses;
    uint64_t excuses; /* grows whenever the server may count changes that the probe does not */
};

enum audit_verdict {
    AUDIT_SOUND,
    AUDIT_MISSES_LOOKUPS,
    AUDIT_MISSES_CHANGES,
    AUDIT_DROPS,
};

struct audit {
    struct audit_sample history[AUDIT_HISTORY]; /* newest first */
    size_t count;
    double unseen_share;
    enum audit_verdict doubt;          /* lasts until fresh heat outweighs what was lost */
    uint64_t doubt_since_ms, doubt_ms; /* its first and its latest cause */
    uint64_t lost, accesses_before;    /* in this doubt, and before the history that showed it */
    uint64_t trust_at_accesses;
};

/* With the probe's counts from before the first INFO. */
void audit_begin(struct audit *audit, const struct audit_sample *sample);
void audit_add(struct audit *audit, const struct audit_sample *sample);
const char *audit_words(enum audit_verdict verdict);
