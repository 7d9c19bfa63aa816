#include "traffic/rate.h"

#include <math.h>

#include "base/util.h"

#define RECENT_MS      500 /* also the shortest window, so that one event is no great rate */
#define SURGE_FACTOR   2.5 /* above what one burst a second looks like */
#define SURGE_COUNT    20
#define SILENCE_MS     1000
#define SILENCE_EVENTS 5

struct rate rate_start(uint64_t now_ms)
{
    return (struct rate){.since_ms = now_ms, .active_ms = now_ms};
}

static double window_rate(const struct rate *rate, uint64_t now_ms)
{
    uint64_t first = now_ms / RATE_STEP_MS - (RATE_STEPS - 1);
    uint64_t start_ms = MAX(first * RATE_STEP_MS, rate->since_ms);
    uint64_t count = 0;

    for (uint64_t step = first; step <= rate->active_ms / RATE_STEP_MS; step++)
        count += rate->steps[step % RATE_STEPS];
    return 1000.0 * count / (MAX(now_ms, start_ms + RECENT_MS) - start_ms);
}

void rate_add(struct rate *rate, uint32_t count, uint64_t from_ms, uint64_t now_ms)
{
    if (!count)
        return;
    now_ms = MAX(now_ms, rate->active_ms);

    uint64_t step = now_ms / RATE_STEP_MS;
    uint64_t passed = MIN(step - rate->active_ms / RATE_STEP_MS, RATE_STEPS);

    for (uint64_t back = 0; back < passed; back++)
        rate->steps[(step - back) % RATE_STEPS] = 0;
    rate->steps[step % RATE_STEPS] += count;
    rate->recent = rate->recent * expf(-(float)(now_ms - rate->active_ms) / RECENT_MS) + count;
    rate->active_ms = now_ms;

    if (rate->recent >= SURGE_COUNT &&
        1000.0 * rate->recent / RECENT_MS > SURGE_FACTOR * window_rate(rate, now_ms)) {
        *rate = (struct rate){.recent = count, .since_ms = from_ms, .active_ms = now_ms};
        rate->steps[step % RATE_STEPS] = count;
    }
}

double rate_per_s(const struct rate *rate, uint64_t now_ms)
{
    now_ms = MAX(now_ms, rate->active_ms);

    double per_s = window_rate(rate, now_ms);

    if (per_s == 0 || now_ms - rate->active_ms <= SILENCE_MS)
        return per_s;

    double overdue_s = (now_ms - rate->active_ms - SILENCE_MS) / 1000.0 - SILENCE_EVENTS / per_s;

    return overdue_s > 0 ? per_s * exp(-overdue_s) : per_s;
}
