#include "govern/backstop.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fields.h"
#include "base/log.h"
#include "base/outfile.h"
#include "base/text.h"
#include "server/keys.h"

#define TENACITY "maxmemory-eviction-tenacity"

static struct server_limits limits_of(const struct server_info *info)
{
    struct server_limits limits = {.maxmemory = info->maxmemory};

    snprintf(limits.policy, sizeof(limits.policy), "%s", info->policy);
    return limits;
}

static bool limits_equal(const struct server_limits *a, const struct server_limits *b)
{
    return a->maxmemory == b->maxmemory && !strcmp(a->policy, b->policy);
}

static json_t *limits_to_json(const struct server_limits *limits)
{
    return json_pack("{s:o, s:s}", "maxmemory", json_sprintf("%" PRIu64, limits->maxmemory),
                     "policy", limits->policy);
}

static bool limits_from_json(json_t *json, struct server_limits *limits)
{
    const char *maxmemory = NULL;
    const char *policy = NULL;

    if (json_unpack(json, "{s:s, s:s}", "maxmemory", &maxmemory, "policy", &policy) < 0)
        return false;
    limits->maxmemory = strtoull(maxmemory, NULL, 10);
    snprintf(limits->policy, sizeof(limits->policy), "%s", policy);
    return true;
}

bool backstop_is_changed(const struct backstop *backstop)
{
    return !limits_equal(&backstop->original, &backstop->current) || backstop->tenacity ||
           backstop->in_doubt;
}

/* Saved before each write, with both outcomes, so that a kill at any moment loses nothing. */
static int save(const struct backstop *backstop, const struct server_limits *next,
                struct error *error)
{
    if (!backstop_is_changed(backstop) && limits_equal(next, &backstop->original)) {
        unlink(backstop->path);
        return 0;
    }
    struct outfile *file = outfile_open(backstop->path, error);
    if (!file)
        return -EIO;
    json_t *json =
        json_pack("{s:i, s:i, s:s, s:o, s:o, s:o}", "version", 1, "tenacity", backstop->tenacity,
                  "run_id", backstop->run_id, "original", limits_to_json(&backstop->original),
                  "current", limits_to_json(&backstop->current), "next", limits_to_json(next));
    char *text = must(json_dumps(json, 0));

    outfile_write(file, text, strlen(text), error);
    free(text);
    json_decref(json);
    return outfile_commit(file, error);
}

static void save_or_log(const struct backstop *backstop, const struct server_limits *next)
{
    struct error error;

    if (save(backstop, next, &error) < 0)
        log_line("%s; if keyheat is killed, the server's original settings are forgotten",
                 error.text);
}

/* Takes the originals from a daemon that was killed, for each setting that still has its value. */
static void load(struct backstop *backstop)
{
    json_t *json = json_load_file(backstop->path, 0, NULL);
    const char *run_id = json_string_value(json_object_get(json, "run_id"));
    const struct server_limits *now = &backstop->current;
    struct server_limits original;
    struct server_limits before;
    struct server_limits next;

    if (run_id && !strcmp(run_id, backstop->run_id) &&
        limits_from_json(json_object_get(json, "original"), &original) &&
        limits_from_json(json_object_get(json, "current"), &before) &&
        limits_from_json(json_object_get(json, "next"), &next)) {
        if (now->maxmemory == before.maxmemory || now->maxmemory == next.maxmemory)
            backstop->original.maxmemory = original.maxmemory;
        if (!strcmp(now->policy, before.policy) || !strcmp(now->policy, next.policy))
            memcpy(backstop->original.policy, original.policy, sizeof(original.policy));
        backstop->tenacity = (int)field_count(json, "tenacity");
        log_line("an earlier keyheat left its backstop on the server; the original settings are "
                 "maxmemory %" PRIu64 " and maxmemory-policy %s",
                 backstop->original.maxmemory, backstop->original.policy);
    }
    json_decref(json);
}

void backstop_begin(struct backstop *backstop, const struct server_info *info)
{
    struct server_limits found = limits_of(info);
    bool first = !backstop->run_id[0];

    /* After CONFIG REWRITE, which Sentinel runs, a server restarts with the values we gave it. */
    if (first || !limits_equal(&found, &backstop->current)) {
        backstop->original = backstop->current = found;
        backstop->tenacity = 0;
    }
    backstop->softened = false;
    snprintf(backstop->run_id, sizeof(backstop->run_id), "%s", info->run_id);
    backstop->unwritable[0] = '\0';
    if (first)
        load(backstop);
    save_or_log(backstop, &backstop->current);
}

bool backstop_follow(struct backstop *backstop, const struct server_info *info,
                     struct settings *settings)
{
    struct server_limits found = limits_of(info);

    if (backstop->in_doubt && found.maxmemory == backstop->sent.maxmemory)
        backstop->current.maxmemory = found.maxmemory;
    if (backstop->in_doubt && !strcmp(found.policy, backstop->sent.policy))
        memcpy(backstop->current.policy, found.policy, sizeof(found.policy));
    backstop->in_doubt = false;

    bool new_limit = found.maxmemory != backstop->current.maxmemory;
    bool new_policy = strcmp(found.policy, backstop->current.policy) != 0;
    /* Where keyheat keeps the server's settings in step with its own, they are one setting. */
    bool in_step = settings->backstop && !settings->dry_run && !backstop->unwritable[0];
    uint64_t old_limit = settings->maxmemory;
    const struct policy *old_policy = settings->policy;

    if (new_limit)
        backstop->original.maxmemory = found.maxmemory;
    if (new_policy)
        memcpy(backstop->original.policy, found.policy, sizeof(found.policy));
    backstop->current = found;

    const struct policy *policy = policy_find(bytes_of(backstop->original.policy));
    if (!settings->maxmemory_named || (new_limit && in_step))
        settings->maxmemory = backstop->original.maxmemory;
    if (policy && (!settings->policy_named || (new_policy && in_step)))
        settings->policy = policy;
    if (new_limit)
        log_line("the operator set the server's maxmemory to %" PRIu64 "; keyheat %s",
                 found.maxmemory,
                 settings->maxmemory == found.maxmemory ? "follows" : "keeps its own");
    if (new_policy)
        log_line("the operator set the server's maxmemory-policy to %s; keyheat %s", found.policy,
                 settings->policy == policy ? "follows" : "keeps its own");
    bool changed = settings->maxmemory != old_limit || settings->policy != old_policy;
    settings->followed += changed && (new_limit || new_policy);
    if (new_limit || new_policy)
        save_or_log(backstop, &backstop->current);
    return changed;
}

static enum policy_scope scope_of(const char *name)
{
    const struct policy *policy = policy_find(bytes_of(name));

    return policy ? policy->scope : SCOPE_ALL;
}

bool backstop_is_narrower(const char *a, const char *b)
{
    return scope_of(a) < scope_of(b);
}

const char *backstop_policy(const struct backstop *backstop, const struct settings *settings)
{
    const struct policy *policy = settings->policy;
    bool all = policy->scope == SCOPE_ALL;

    if (policy->scope == SCOPE_NONE || rules_have(settings->rules, RULE_PROTECT))
        return "noeviction";
    /* A key has one field for its time or its counter, and a change of family garbles it. */
    if (strstr(backstop->original.policy, "lfu"))
        return all ? "allkeys-lfu" : "volatile-lfu";
    if (policy->ranking == &ranking_ttl || policy->ranking == &ranking_random ||
        !strcmp(policy->name, backstop->original.policy))
        return policy->name;
    return all ? "allkeys-lru" : "volatile-lru";
}

int backstop_check(const struct backstop *backstop, const struct settings *settings,
                   struct error *error)
{
    const struct server_limits *server = &backstop->current;
    const char *needed = backstop_policy(backstop, settings);
    char why[256] = "backstop is no";

    if (settings->backstop)
        snprintf(why, sizeof(why), "the server refuses CONFIG SET (%s)", backstop->unwritable);
    if (server->maxmemory && backstop_is_narrower(needed, server->policy))
        return fail(error, EINVAL,
                    "the server's own policy, %s, could evict keys that %s keeps, and %s; set the "
                    "server's maxmemory-policy to %s, or its maxmemory to 0",
                    server->policy,
                    rules_have(settings->rules, RULE_PROTECT) ? "a protect rule"
                                                              : settings->policy->name,
                    why, needed);
    if (server->maxmemory && server->maxmemory < settings->maxmemory)
        return fail(error, EINVAL,
                    "the server's own maxmemory, %s, is below keyheat's, and %s; raise it or set "
                    "it to 0",
                    text_size(server->maxmemory).text, why);
    if (settings->policy->scope == SCOPE_NONE && settings->maxmemory &&
        server->maxmemory != settings->maxmemory)
        return fail(error, EINVAL,
                    "under noeviction only the server can hold the limit, and %s; name a "
                    "maxmemory-policy, or give the server the same maxmemory",
                    why);
    return 0;
}

static void queue_policy(struct conn *conn, const struct server_limits *limits)
{
    conn_queuef(conn, "CONFIG SET maxmemory-policy %s", limits->policy);
}

void backstop_write(struct backstop *backstop, struct conn *conn,
                    const struct server_limits *wanted, const char *why)
{
    struct server_limits *current = &backstop->current;
    bool policy = strcmp(wanted->policy, current->policy) != 0;
    bool limit = wanted->maxmemory != current->maxmemory;
    /* The server must never hold the wider policy together with the lower limit. */
    bool policy_first = policy && backstop_is_narrower(wanted->policy, current->policy);

    if (!policy && !limit)
        return;
    /* While buffers balloon, keys are lost by the millisecond: that write does not wait. */
    bool urgent = policy_first && !limit;
    backstop->written = true;
    if (!urgent)
        save_or_log(backstop, wanted);
    if (policy_first)
        queue_policy(conn, wanted);
    if (limit)
        conn_queuef(conn, "CONFIG SET maxmemory %llu", (unsigned long long)wanted->maxmemory);
    if (policy && !policy_first)
        queue_policy(conn, wanted);
    conn_flush(conn);
    if (urgent)
        save_or_log(backstop, wanted);

    for (int i = 0; i < policy + limit; i++) {
        const redisReply *reply = conn_reply(conn);
        bool is_policy = policy && (policy_first ? i == 0 : i == limit);

        if (reply_is_error(reply, "LOADING") || reply_is_error(reply, "BUSY"))
            continue;
        if (reply && reply->type == REDIS_REPLY_ERROR) {
            snprintf(backstop->unwritable, sizeof(backstop->unwritable), "%.100s", reply->str);

        } else if (!reply) {
            backstop->in_doubt = true;
            backstop->sent = *wanted;
        } else if (is_policy) {
            log_line("set the server's maxmemory-policy from %s to %s: %s", current->policy,
                     wanted->policy, why);
            memcpy(current->policy, wanted->policy, sizeof(current->policy));
        } else {
            log_line("set the server's maxmemory from %" PRIu64 " to %" PRIu64 ": %s",
                     current->maxmemory, wanted->maxmemory, why);
            current->maxmemory = wanted->maxmemory;
        }
    }
    if (!backstop->in_doubt)
        save_or_log(backstop, current);
}

/* Negative if the server will not say. */
static int read_tenacity(struct conn *conn)
{
    const char *value = reply_setting(conn_call(conn, "CONFIG GET " TENACITY));

    return value ? (int)strtol(value, NULL, 10) : -1;
}

static bool write_tenacity(struct conn *conn, int from, int to, const char *why)
{
    const redisReply *reply = conn_call(conn, "CONFIG SET " TENACITY " %d", to);
    bool done = reply && reply->type == REDIS_REPLY_STATUS;

    if (done)
        log_line("set the server's " TENACITY " from %d to %d: %s", from, to, why);
    return done;
}

void backstop_soften(struct backstop *backstop, struct conn *conn)
{
    int tenacity = backstop->softened ? 0 : read_tenacity(conn);

    backstop->softened = !conn_failure(conn);
    if (tenacity <= 0)
        return;
    backstop->tenacity = tenacity;
    save_or_log(backstop, &backstop->current);
    if (write_tenacity(conn, tenacity, 0, "the backstop")) {
        backstop->written = true;
    } else if (!conn_failure(conn)) {
        backstop->tenacity = 0;
        save_or_log(backstop, &backstop->current);
    }
}

void backstop_restore(struct backstop *backstop, struct conn *conn, const char *why)
{
    backstop_write(backstop, conn, &backstop->original, why);
    backstop->softened = false;
    if (!backstop->tenacity)
        return;
    int tenacity = read_tenacity(conn); /* above 0, it is the operator's newer wish */

    if (tenacity > 0 || write_tenacity(conn, 0, backstop->tenacity, why)) {
        backstop->tenacity = 0;
        save_or_log(backstop, &backstop->current);
    }
}
