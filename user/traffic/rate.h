/*
 * A rate over the last ten seconds that still follows a change within a second: a surge starts the
 * window anew, and a silence too long to be chance fades it.
 */
#pragma once

#include <stdint.h>

#define RATE_STEPS   10
#define RATE_STEP_MS 1000

struct rate {
    uint32_t steps[RATE_STEPS];
    float recent; /* the count of about the last half second, as of `active_ms` */
    uint64_t since_ms, active_ms;
};

struct rate rate_start(uint64_t now_ms);
/* `count` happened between the two times. */
void rate_add(struct rate *rate, uint32_t count, uint64_t from_ms, uint64_t now_ms);
double rate_per_s(const struct rate *rate, uint64_t now_ms);
