#include "evict/gate.h"

#include <math.h>

#define MOST_DOUBLINGS 8
#define DOUBLED_MS     2000

double gate_usual_share(double effort)
{
    return CLAMP(5 / (effort * effort), 0.5 / effort, 0.4);
}

static bool cutoff_is_stale(const struct gate *gate, const struct gate_need *need, uint64_t now_ms)
{
    uint64_t lasts_ms = !need->evicting ? 1000 : isinf(cutoff_at(&gate->cutoff, 0)) ? 5 : 100;

    return now_ms - gate->measured_ms >= lasts_ms ||
           (double)(need->taken - gate->measured_taken) > MAX(1024, need->keys / 64);
}

/* Only a deep cut widens it: it takes a whole pass anyway; less would take keys out of turn. */
void gate_set(struct gate *gate, const struct sifter *sifter, const struct gate_need *need,
              uint64_t now_ms)
{
    if (gate->doublings && now_ms - gate->doubled_ms > DOUBLED_MS) {
        gate->doublings--;
        gate->doubled_ms = now_ms;
    }
    gate->share = MAX(need->cut / MAX(need->keys, 1) + 0.01, gate_usual_share(need->effort)) *
                  (1U << gate->doublings);
    if (need->scoreless) {
        gate->ceiling = gate->admit = INFINITY;
        return;
    }
    if (cutoff_is_stale(gate, need, now_ms)) {
        cutoff_measure(&gate->cutoff, sifter);
        gate->measured_ms = now_ms;
        gate->measured_taken = need->taken;
    }
    /* Where the pool has room, it also takes the keys that will be due before SCAN returns. */
    double ahead = MIN(3 * gate->share, need->pooled / need->keys);

    gate->ceiling = cutoff_at(&gate->cutoff, gate->share);
    gate->admit = cutoff_at(&gate->cutoff, MAX(gate->share, ahead));
}

void gate_learn(struct gate *gate, double scanned, double taken, double effort, bool starved,
                double keys, uint64_t now_ms)
{
    gate->fruitless_names = MAX(0, gate->fruitless_names + scanned - 4 * effort * taken);
    if (!starved)
        gate->fruitless_names /= 2;
    if (gate->fruitless_names > MIN(keys, 4096 * effort)) {
        gate->doublings = MIN(gate->doublings + 1, MOST_DOUBLINGS);
        gate->doubled_ms = now_ms;
        gate->fruitless_names = 0;
    }
}

void gate_expire(struct gate *gate)
{
    gate->measured_ms = 0;
}
