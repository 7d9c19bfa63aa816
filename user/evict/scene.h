/* What the parts that evict share: the settings, the server's state, the heat and the totals. */
#pragma once

#include "base/hashset.h"
#include "evict/eviction.h"
#include "settings/settings.h"

struct scene {
    struct settings *settings;
    struct server_info *info;
    struct heat *heat;
    struct probe *const *probe;
    const struct reuse_model *const *model;
    void (*on_eviction)(void *context, const struct eviction *eviction);
    void *context;

    uint64_t watching_since_ms; /* a key with no heat has been idle since before this */
    uint64_t needed_ms;         /* when the server was last in use or over half full */
    uint64_t salt;
    uint64_t settings_version; /* rises with every change */
    uint64_t judged_version;   /* the last for which the backstop has been seen to */
    const char *obstacle;      /* why the governor finds deleting unsafe; null if it does not */
    bool halted;               /* the daemon is starting or stopping */
    bool announce_keyspace, announce_keyevent; /* the server would publish its evictions */

    /* Batches of deletes under way. CONFIG SET flips `parity`, and waits for the older ones. */
    unsigned deleting[2], parity;
    struct hashset doomed; /* their keys, whose deletion is no client's doing */
    uint64_t evicted_keys, evicted_bytes, dry_run_keys;
};

/* Null if keys may be evicted now, or chosen in a dry run; else why not, in words. */
const char *scene_forbids(const struct scene *scene);
/* The same, but without the moment in which new settings wait to be judged. */
const char *scene_hindrance(const struct scene *scene);
struct policy_context scene_policy_context(const struct scene *scene);
/* Changes whenever candidates chosen earlier must be dropped. */
uint64_t scene_generation(const struct scene *scene);

/* Whether the policy takes only keys with a TTL, and this key is known to have none. */
static inline bool scene_spares(const struct scene *scene, const struct slot *slot)
{
    return scene->settings->policy->scope == SCOPE_VOLATILE && slot->persistent;
}
