/*
 * The hottest keys. The random sample nominates a key; from then on the probes count it exactly
 * (watch.h), until a newcomer takes its place as the least notable key of its bucket.
 */
#pragma once

#include "heat/heat.h"
#include "traffic/row.h"

struct hotkeys;

struct hotkeys *hotkeys_new(struct watch *watch, uint64_t now_ms);
void hotkeys_free(struct hotkeys *hot);

/* A sampled read or modification. The probes have counted all touches before `applied_ms`. */
void hotkeys_sample(struct hotkeys *hot, const struct touch_event *event, bool missed,
                    uint64_t applied_ms);
/* Takes in the exact counts. Call it about ten times a second. */
void hotkeys_poll(struct hotkeys *hot, uint64_t now_ms);
/* Adds a row for each key. Its misses are reads at which the table took it to be missing. */
void hotkeys_list(const struct hotkeys *hot, struct rows *rows, uint64_t now_ms);
