#include "probe/audit.h"

#include <string.h>

#include "base/util.h"

#define SAMPLE_MS 40
#define LAG       2
/* A loss counts if it is above this count, and this share of the whole history. */
#define LOSS_FLOOR          32
#define LOSS_SHARE          0.01
#define UNANNOUNCED_CHANGES 200
/*
 * Trust returns with as many fresh accesses as were lost. If none come, it returns after
 * DOUBT_MAX_MS; after drops, which show that the probe works, after the share of it that was lost.
 */
#define DOUBT_MIN_MS       500
#define DOUBT_MAX_MS       30000
#define DOUBT_MAX_ACCESSES 100000

struct finding {
    enum audit_verdict verdict;
    uint64_t lost;
};

static bool is_loss(int64_t lost, uint64_t of)
{
    return lost > LOSS_FLOOR && (double)lost > LOSS_SHARE * (double)of;
}

/* From the sample `age` back until now. */
static struct finding examine_span(struct audit *audit, size_t age)
{
    const struct audit_sample *now = &audit->history[0], *then = &audit->history[age];
    const struct audit_sample *before = &audit->history[age + LAG];
    uint64_t counted = now->server_lookups - then->server_lookups;
    int64_t unseen = (int64_t)(counted - (now->lookups - before->lookups) -
                               (now->server_expired - then->server_expired));
    uint64_t dropped = now->dropped - then->dropped;
    const struct audit_sample *oldest = &audit->history[audit->count - 1 - LAG];

    if (counted)
        audit->unseen_share = unseen > 0 ? (double)unseen / (double)counted : 0;
    if (is_loss((int64_t)dropped, now->accesses - oldest->accesses))
        return (struct finding){AUDIT_DROPS, dropped};
    if (is_loss(unseen - (int64_t)(now->dropped - before->dropped),
                now->server_lookups - oldest->server_lookups))
        return (struct finding){AUDIT_MISSES_LOOKUPS, unseen};
    return (struct finding){AUDIT_SOUND, 0};
}

/*
 * The server also counts changes that it announces for no key: flushes, and reads by a stream's
 * consumers. So silence is a fault only if writes were looked up, or nothing was seen at all.
 */
static struct finding examine_changes(const struct audit *audit, size_t age)
{
    const struct audit_sample *now = &audit->history[0], *before = &audit->history[age + LAG];
    int64_t counted = (int64_t)(now->server_changes - audit->history[age].server_changes);
    uint64_t accesses = now->accesses - before->accesses;
    int64_t writes = (int64_t)(accesses - (now->lookups - before->lookups));

    if (counted > UNANNOUNCED_CHANGES && now->changes == before->changes &&
        now->excuses == before->excuses && (!accesses || writes > UNANNOUNCED_CHANGES))
        return (struct finding){AUDIT_MISSES_CHANGES, counted};
    return (struct finding){AUDIT_SOUND, 0};
}

static struct finding examine(struct audit *audit)
{
    struct finding finding = {AUDIT_SOUND, 0};

    for (size_t age = 1; !finding.verdict && age + LAG < audit->count; age++) {
        finding = examine_span(audit, age);
        if (!finding.verdict)
            finding = examine_changes(audit, age);
    }
    return finding;
}

static void raise_doubt(struct audit *audit, struct finding finding)
{
    const struct audit_sample *now = &audit->history[0];

    if (!audit->doubt) {
        audit->doubt_since_ms = now->now_ms;
        audit->lost = 0;
        audit->accesses_before = audit->history[audit->count - 1].accesses;
    }
    audit->doubt = finding.verdict;
    audit->doubt_ms = now->now_ms;
    audit->lost += finding.lost;
    audit->trust_at_accesses = now->accesses + MIN(audit->lost, DOUBT_MAX_ACCESSES);
    audit->count = LAG + 1; /* so that this loss is found only once */
}

static bool may_trust_again(const struct audit *audit)
{
    const struct audit_sample *now = &audit->history[0];
    uint64_t calm_ms = now->now_ms - audit->doubt_ms;
    uint64_t seen = audit->doubt == AUDIT_DROPS ? now->accesses - audit->accesses_before : 0;

    return calm_ms >= DOUBT_MIN_MS &&
           (now->accesses >= audit->trust_at_accesses ||
            calm_ms * (audit->lost + seen) >= DOUBT_MAX_MS * audit->lost);
}

void audit_begin(struct audit *audit, const struct audit_sample *sample)
{
    *audit = (struct audit){.count = LAG};
    for (size_t age = 0; age < LAG; age++)
        audit->history[age] = *sample;
}

void audit_add(struct audit *audit, const struct audit_sample *sample)
{
    const struct audit_sample *last = &audit->history[0];

    if (audit->count > LAG && sample->now_ms - last->now_ms < SAMPLE_MS)
        return;
    /* After CONFIG RESETSTAT, only the probe's own counts are of use, as the older ones. */
    if (sample->server_lookups < last->server_lookups ||
        sample->server_expired < last->server_expired)
        audit->count = LAG;
    memmove(audit->history + 1, audit->history, sizeof(audit->history) - sizeof(*sample));
    audit->history[0] = *sample;
    audit->count = MIN(audit->count + 1, AUDIT_HISTORY);

    struct finding finding = examine(audit);

    if (finding.verdict)
        raise_doubt(audit, finding);
    else if (audit->doubt && may_trust_again(audit))
        audit->doubt = AUDIT_SOUND;
}

const char *audit_words(enum audit_verdict verdict)
{
    static const char *const words[] = {
        [AUDIT_MISSES_LOOKUPS] = "the probe missed look-ups that the server counted",
        [AUDIT_MISSES_CHANGES] = "the probe is silent about writes that the server counted",
        [AUDIT_DROPS] = "the probe lost events",
    };

    return words[verdict];
}
