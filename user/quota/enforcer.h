/* Evicts from the tenants that are over their quotas, round by round. */
#pragma once

#include "evict/sifter.h"
#include "quota/books.h"

#define ENFORCER_IDLE_US 250000

/* Starts as zeros, but for `books` and the sifter's scene. */
struct enforcer {
    struct books *books;
    struct sifter sifter;
    uint64_t generation;
    bool dry_run, evicted_lately;

    uint64_t primary_ms; /* when the server last said that it is a primary */
    uint64_t next_scan_us, next_check_ms, widened_ms;
    double scan_debt; /* keys to scan, at leisure, for sparse tenants whose rosters lack names */
    size_t check_cursor;
};

void enforcer_follow_settings(struct enforcer *enforcer);
/* Waits. Returns the microseconds until the next round, if nothing is written meanwhile. */
uint64_t enforcer_round(struct enforcer *enforcer, struct conn *conn);
/* Why none of the tenant's keys may be evicted now; null if they may. */
const char *enforcer_obstacle(const struct book *book);
