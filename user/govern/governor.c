#include "govern/governor.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "govern/restart.h"

#define DOZE_AFTER_MS 2000
#define DOZE_WRITES   1024 /* the heat table must grow with the keys */
#define DOZE_US       400000

void governor_init(struct governor *governor, struct scene *scene, const char *state_path)
{
    *governor = (struct governor){.scene = scene, .state = "", .logged_state = ""};
    snprintf(governor->backstop.path, sizeof(governor->backstop.path), "%s", state_path);
    evictor_init(&governor->evictor, scene);
}

void governor_free(struct governor *governor)
{
    evictor_reset(&governor->evictor);
    hashset_clear(&governor->scene->doomed);
}

void governor_begin(struct governor *governor)
{
    backstop_begin(&governor->backstop, governor->scene->info);
    evictor_reset(&governor->evictor);
    governor->pace = (struct pace){0};
    governor->buffers = (struct buffers){0};
    governor->tuning = (struct tuning){0};
    governor->pretended_bytes = 0;
}

/* The memory that would be in use with no keys at all. */
static uint64_t memory_floor(const struct server_info *info)
{
    return info->startup_memory + info->backlog_memory;
}

static bool limit_is_unreachable(const struct scene *scene)
{
    return scene->settings->maxmemory && scene->settings->maxmemory <= memory_floor(scene->info);
}

static struct reading take_reading(struct governor *governor)
{
    const struct scene *scene = governor->scene;
    const struct server_info *info = scene->info;
    const struct reaper *reaper = &governor->evictor.reaper;
    uint64_t limit = scene->settings->maxmemory;
    double key_bytes = reaper_mean_bytes(reaper);
    bool binding = info->maxmemory && info->maxmemory <= limit;

    uint64_t server_freed =
        LESS(info->evicted_keys, governor->server_evicted_before) * (uint64_t)key_bytes;

    /* What a dry run would have freed, less what the server has freed in its place. */
    if (scene->settings->dry_run)
        governor->pretended_bytes =
            LESS(governor->pretended_bytes + reaper->bytes - governor->reaped_before, server_freed);
    governor->server_freed += server_freed;
    governor->reaped_before = reaper->bytes;
    governor->server_evicted_before = info->evicted_keys;

    return (struct reading){
        .now_us = clock_us(),
        .limit = limit,
        .used = LESS(info_used(info), governor->pretended_bytes),
        .floor = memory_floor(info),
        .transient = LESS(governor->buffers.bytes, buffers_allowance(limit)) +
                     (binding ? 0 : info->rehashing_memory),
        .lazy_frees = info->lazyfree_pending > 0,
        .refuses =
            rules_have(scene->settings->rules, RULE_PROTECT) ||
            (binding && !strcmp(info->policy, "noeviction") && !governor->buffers.ballooning),
        .binding = binding,
        .by_size = scene->settings->policy->ranking->needs_size,
        .server_evictions = info->evicted_keys,
        .key_bytes = key_bytes,
        .freed = reaper->bytes + governor->server_freed,
        .name_bytes = governor->evictor.search.sampler.name_bytes,
        .input_bytes = info->input_bytes,
        .writes = governor->client_writes,
    };
}

static bool writes_backstop(const struct governor *governor)
{
    const struct settings *settings = governor->scene->settings;

    return settings_govern(settings) && !settings->dry_run && settings->backstop &&
           !governor->backstop.unwritable[0];
}

bool governor_protects(const struct governor *governor)
{
    return writes_backstop(governor) && rules_have(governor->scene->settings->rules, RULE_PROTECT);
}

bool governor_keeps_halt(const struct governor *governor)
{
    const struct backstop *backstop = &governor->backstop;

    return rules_have(governor->scene->settings->rules, RULE_PROTECT) &&
           !strcmp(backstop->current.policy, "noeviction") && backstop_evicts(&backstop->original);
}

/* In a storm each round trip costs keys by the thousand, so the server is stopped before asking. */
static bool check_buffers(struct governor *governor, struct conn *conn, bool suspect, bool storm)
{
    const struct scene *scene = governor->scene;
    struct server_limits usual = governor->backstop.current;
    struct server_limits braked = {usual.maxmemory, "noeviction"};

    storm = storm && writes_backstop(governor) && !governor->buffers.ballooning;
    if (storm) {
        backstop_write(&governor->backstop, conn, &braked, "the server is evicting for no write");
        governor->buffers.checked_ms = 0;
    }
    bool checked =
        buffers_check(&governor->buffers, conn, scene->info, &governor->pace.last, suspect);

    if (storm && !governor->buffers.ballooning &&
        governor->settings_version == scene->settings_version)
        backstop_write(&governor->backstop, conn, &usual, "client buffers are not the cause");
    return checked;
}

static void make_plan(struct governor *governor, struct conn *conn)
{
    struct scene *scene = governor->scene;
    uint64_t server_freed = governor->server_freed;
    struct reading reading = take_reading(governor);
    struct pace before = governor->pace;
    uint64_t lookups = scene->info->hits + scene->info->misses;

    governor->plan = pace_plan(&governor->pace, &reading);
    bool suspect = governor->pace.unexplained > (double)reading.limit / 100;
    bool storm = suspect && governor->server_freed - server_freed > reading.limit / 100 &&
                 reading.used + reading.limit / 200 >= before.last.used &&
                 lookups != governor->lookups_before;

    if (!settings_govern(scene->settings) || !reading.limit || scene->info->replica) {
        governor->buffers = (struct buffers){0};
        governor->plan = (struct plan){.wait_us = 100000};
        return;
    }
    if ((suspect || governor->plan.deficit || governor->buffers.bytes) &&
        check_buffers(governor, conn, suspect, storm)) {
        governor->pace = before;
        reading = take_reading(governor);
        governor->plan = pace_plan(&governor->pace, &reading);
        governor->pace.unexplained = 0;
    } else if (suspect) {
        governor->plan.deficit = 0; /* until it is known what grew */
        governor->plan.wait_us = 1000;
    }
    if ((lookups != governor->lookups_before || reading.writes != before.last.writes) &&
        reading.used > reading.limit / 2)
        governor->plan.wait_us = MIN(governor->plan.wait_us, WATCHFUL_US);
    governor->lookups_before = lookups;
}

/* A daemon outside the server cannot close this gap, so the operator is told how to. */
static void warn_of_restarts(struct governor *governor)
{
    const struct settings *settings = governor->scene->settings;
    bool exposed = restart_exposes(&governor->backstop, settings);

    if (exposed && !governor->warned_of_restarts)
        log_line("%s", restart_warning(&governor->backstop, settings).text);
    governor->warned_of_restarts = exposed;
}

static void keep_backstop(struct governor *governor, struct conn *conn)
{
    struct scene *scene = governor->scene;
    const struct settings *settings = scene->settings;
    struct backstop *backstop = &governor->backstop;
    struct server_limits wanted = backstop->current;
    const char *policy = backstop_policy(backstop, settings);
    const char *why = rules_have(settings->rules, RULE_PROTECT)
                          ? "the backstop, which must spare protected keys"
                          : "the backstop";
    /* With some room, or the next write would make the server evict. */
    uint64_t clear = governor->plan.deficit
                         ? governor->plan.target / 4 * 3 + settings->maxmemory / 4
                         : settings->maxmemory;
    bool under = !settings->maxmemory || info_used(scene->info) <= clear;
    /* If keyheat will not be evicting down to the limit, there is nothing to wait for. */
    bool stuck = scene_hindrance(scene) || search_is_exhausted(&governor->evictor.search) ||
                 governor->evictor.reaper.unable || governor->buffers.ballooning;

    if (governor->buffers.ballooning || limit_is_unreachable(scene)) {
        policy = "noeviction";
        why = governor->buffers.ballooning ? "client buffers are ballooning"
                                           : "evicting every key would not reach the limit";
    }
    backstop->written |= backstop->inherited; /* so that a dry run gives it back */

    bool on_standby = scene->info->replica || scene->info->loading || !*scene->probe;
    /* A wider policy waits too, or the server would evict what keyheat is about to. */
    if (on_standby ? wanted.maxmemory && backstop_is_narrower(policy, wanted.policy)
                   : under || !wanted.maxmemory || !backstop_is_narrower(wanted.policy, policy) ||
                         (stuck && !governor->buffers.bytes))
        snprintf(wanted.policy, sizeof(wanted.policy), "%s", policy);
    if (!on_standby &&
        (under || stuck || (wanted.maxmemory && settings->maxmemory > wanted.maxmemory)))
        wanted.maxmemory = settings->maxmemory;
    if (!on_standby && settings->maxmemory && backstop_is_narrower("noeviction", policy))
        backstop_soften(backstop, conn);
    if (governor->settings_version == scene->settings_version)
        backstop_write(backstop, conn, &wanted, why);
    if (!scene->halted)
        warn_of_restarts(governor);
}

/* The server's count of changes includes our deletes, and starts again after each save. */
static void count_writes(struct governor *governor)
{
    const struct scene *scene = governor->scene;
    uint64_t changes = LESS(scene->info->changes, governor->changes_before);

    governor->client_writes +=
        LESS(changes, LESS(scene->evicted_keys, governor->own_deletes_before));
    governor->changes_before = scene->info->changes;
    governor->own_deletes_before = scene->evicted_keys;
}

static void act_on_info(struct governor *governor, struct conn *conn)
{
    struct scene *scene = governor->scene;
    struct settings *settings = scene->settings;

    if (*scene->probe)
        probe_audit(*scene->probe, scene->info);
    if (backstop_follow(&governor->backstop, scene->info, settings))
        scene->settings_version++;
    if (governor->settings_version != scene->settings_version) {
        governor->settings_version = scene->settings_version;
        governor->backstop.unwritable[0] = '\0';
        governor->refusal.text[0] = '\0';
        governor->pretended_bytes = 0;
    }
    count_writes(governor);
    make_plan(governor, conn);

    /* Nothing is deleted under new settings until a survey has judged them from start to end. */
    if (governor->settings_version != scene->settings_version)
        return;
    bool acts = settings_govern(settings) && !settings->dry_run;

    scene->obstacle = limit_is_unreachable(scene)
                          ? "maxmemory is below what the server uses with no keys at all"
                      : governor->refusal.text[0]               ? governor->refusal.text
                      : clock_ms() < governor->trouble_until_ms ? governor->trouble.text
                                                                : NULL;
    if (writes_backstop(governor))
        keep_backstop(governor, conn);
    else if (!acts && settings->backstop && governor->backstop.written &&
             !governor_keeps_halt(governor))
        backstop_restore(&governor->backstop, conn, "keyheat only observes now");
    scene->info->maxmemory = governor->backstop.current.maxmemory;
    memcpy(scene->info->policy, governor->backstop.current.policy, sizeof(scene->info->policy));

    if (governor->settings_version != scene->settings_version)
        return;
    if (scene->obstacle == governor->refusal.text)
        scene->obstacle = NULL;
    governor->refusal.text[0] = '\0';
    if (acts && (!settings->backstop || governor->backstop.unwritable[0]) &&
        backstop_check(&governor->backstop, settings, &governor->refusal) < 0)
        scene->obstacle = governor->refusal.text;
    scene->judged_version = scene->settings_version;
    if (*scene->probe)
        governor_judge_state(governor);
}

void governor_survey(struct governor *governor, struct conn *conn)
{
    info_queue(conn, NULL);
    if (info_read(conn, governor->scene->info))
        act_on_info(governor, conn);
}

/* A server that nobody uses, far from any limit, is read less often. Writes still wake us. */
static void doze_if_unused(struct governor *governor)
{
    struct scene *scene = governor->scene;
    uint64_t uses = scene->info->hits + scene->info->misses + scene->info->changes;
    uint64_t limit = scene->settings->maxmemory;

    if (uses != governor->uses_before || (limit && info_used(scene->info) > limit / 2))
        scene->needed_ms = clock_ms();
    governor->uses_before = uses;
    if (clock_ms() - scene->needed_ms > DOZE_AFTER_MS) {
        governor->plan.wait_us = DOZE_US;
        governor->plan.wait_writes = MIN(governor->plan.wait_writes ?: DOZE_WRITES, DOZE_WRITES);
    }
}

bool governor_step(struct governor *governor, struct conn *conn)
{
    struct scene *scene = governor->scene;
    struct evictor *evictor = &governor->evictor;
    bool had_deficit = governor->plan.deficit && !scene_forbids(scene);

    bool busy = !scene_forbids(scene) && !evictor->reaper.unable &&
                evictor_queue(evictor, conn, &governor->plan);

    info_queue(conn, NULL);
    if (busy)
        evictor_read(evictor, conn);
    info_read(conn, scene->info);
    reaper_finish(&evictor->reaper, conn);
    if (!conn_failure(conn))
        act_on_info(governor, conn);
    if (settings_govern(scene->settings))
        tuning_follow(&governor->tuning, scene, conn, governor->plan.deficit ? 200 : 1000);
    doze_if_unused(governor);
    if (conn_failure(conn) || scene_forbids(scene))
        return false;
    /* A deficit that has just appeared is taken on at once; one that nothing helped is not. */
    if (governor->plan.deficit)
        return busy || !had_deficit;
    if (busy && evictor->search.scanning)
        governor->plan.wait_us = MIN(governor->plan.wait_us, 1000);
    return false;
}

int governor_restore(struct governor *governor, struct conn *conn, struct error *error)
{
    struct scene *scene = governor->scene;
    struct backstop *backstop = &governor->backstop;

    info_queue(conn, NULL);
    if (info_read(conn, scene->info) && !strcmp(scene->info->run_id, backstop->run_id)) {
        backstop_follow(backstop, scene->info, scene->settings);
        backstop_adopt_halt(backstop, scene->settings);
        backstop_restore(backstop, conn, "restored at detach");
    }
    if (backstop_is_changed(backstop))
        return fail(error, EIO,
                    "cannot restore the server's settings (%s); attach and detach again to do so",
                    conn_failure(conn) ? conn_failure(conn) : "it refused");
    return 0;
}
