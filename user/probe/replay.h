/* Turns a session's intents into the touches that the function probe would have made. */
#pragma once

#include "probe/probe.h"
#include "probe/session.h"

struct replay_counts {
    uint64_t lookups;  /* that the server counts as a hit or a miss */
    uint64_t accesses; /* as on the board */
};

struct replay {
    const struct probe_options *options;
    struct replay_counts counts;
};

/* Takes the settled intents and only counts them. */
void replay_count(struct replay *replay, struct session *session);
/*
 * Takes, counts and applies them. Stops behind a flush or a swap, and then returns false: those
 * that follow can be hashed only once it is known whether the server went through with it.
 */
bool replay_apply(struct replay *replay, struct session *session, uint64_t now_ms);
