#include "evict/sifter.h"

#include <stdlib.h>

#include "base/clock.h"
#include "server/keys.h"

/* The server's idle times are in whole seconds, by a clock that it updates ten times a second. */
#define IDLE_ERROR_MS 2000
#define MAX_QUESTIONS 32768

struct question {
    struct candidate *candidate;
    struct pool *pool;
    double ceiling;
    bool size, ttl, history, lfu;
    bool was_unknown;
};

void sifter_begin(struct sifter *sifter)
{
    sifter->context = scene_policy_context(sifter->scene);
}

static bool uses_heat(const struct ranking *ranking)
{
    return ranking != &ranking_random && ranking != &ranking_ttl;
}

bool sifter_can_score(const struct ranking *ranking, const struct slot *slot)
{
    return (!uses_heat(ranking) || slot->accessed != STAMP_NONE) &&
           (!ranking->needs_size || slot->size);
}

bool candidate_rescore(struct candidate *candidate, const struct scene *scene,
                       const struct policy_context *context)
{
    const struct slot *slot = heat_find(scene->heat, candidate->hash);

    /* A modification may have been an EXPIRE. SCAN will bring the key again. */
    if (slot && candidate->key.expires_at_ms && slot->modified != candidate->key.slot.modified &&
        scene->settings->policy->ranking->needs_ttl)
        return false;
    if (slot)
        candidate->key.slot = *slot;
    candidate->score = scene->settings->policy->ranking->score(context, &candidate->key);
    return candidate->key.slot.state != SLOT_GHOST && !scene_spares(scene, &candidate->key.slot);
}

void slot_adopt_history(struct slot *slot, const struct scene *scene, bool lfu, int64_t history,
                        uint64_t now_ms)
{
    uint64_t unwatched = now_ms - scene->watching_since_ms + 1;
    uint64_t age = unwatched;

    if (lfu && history >= 0) {
        slot->freq = MAX(slot->seen ? slot->freq : 0, MIN(history, LFU_MAX));
        age += LFU_MAX - slot->freq; /* so that LRU has an order to go by too */
    } else if (history >= 0) {
        age = history * 1000;
        if (age + IDLE_ERROR_MS >= unwatched)
            age += IDLE_ERROR_MS; /* older than all that were seen, and still in order */
    }
    if (slot->accessed == STAMP_NONE)
        slot->accessed = stamp_ago(age, now_ms);
}

/* What must be asked before the key can be judged. */
static struct question what_to_ask(const struct scene *scene, int db, const struct slot *slot)
{
    const struct policy *policy = scene->settings->policy;
    const struct db_info *counts = info_database(scene->info, db);
    bool some_expire = !counts || counts->expires;
    bool all_expire = counts && counts->expires == counts->keys;
    struct question question = {.lfu = info_keeps_lfu(scene->info)};

    question.size = policy->ranking->needs_size && !slot->sized;
    question.ttl = (policy->scope == SCOPE_VOLATILE && !all_expire) ||
                   (policy->ranking->needs_ttl && some_expire && !slot->persistent);
    /* Until the census has been by, a key seen once may have a long record with the server. */
    question.history =
        uses_heat(policy->ranking) &&
        (slot->accessed == STAMP_NONE || (question.lfu && !heat_board(scene->heat)->census_done));
    return question;
}

bool sifter_add(struct sifter *sifter, struct pool *pool, double ceiling, int db, struct bytes name,
                uint64_t hash, const struct slot *slot, double cost)
{
    const struct scene *scene = sifter->scene;
    const struct ranking *ranking = scene->settings->policy->ranking;
    struct policy_key key = {.cost = cost};

    /* A key without a slot may be hot for all we know. */
    key.slot = slot ? *slot
                    : (struct slot){.state = SLOT_LIVE,
                                    .tag = table_tag(hash),
                                    .freq = LFU_INITIAL,
                                    .accessed = stamp_now(sifter->context.now_ms),
                                    .modified = stamp_now(sifter->context.now_ms)};
    if (scene_spares(scene, &key.slot))
        return false;
    if (scene->settings->policy->scope == SCOPE_VOLATILE) {
        const struct db_info *counts = info_database(scene->info, db);

        if (counts && !counts->expires)
            return false;
    }

    struct question question = what_to_ask(scene, db, &key.slot);
    question.history &= !sifter->hasty;
    question.was_unknown = !sifter_can_score(ranking, &key.slot);
    bool may_fall = question.was_unknown || question.size || (question.ttl && ranking->needs_ttl);
    double score = ranking->score(&sifter->context, &key);
    if ((score > ceiling && !may_fall) || pool_has(pool, hash))
        return true;

    struct candidate *candidate = candidate_new(db, name, hash);
    candidate->key = key;
    candidate->score = score;
    if (!question.size && !question.ttl && !question.history) {
        pool_add(pool, candidate);
    } else if (sifter->count < MAX_QUESTIONS) {
        RESERVE(sifter->questions, sifter->room, sifter->count + 1);
        question.candidate = candidate;
        question.pool = pool;
        question.ceiling = ceiling;
        sifter->questions[sifter->count++] = question;
    } else {
        free(candidate);
    }
    return true;
}

void sifter_queue(struct sifter *sifter, struct conn *conn)
{
    sifter->asked = sifter->count;
    sifter->asked_ms = clock_ms();
    for (size_t i = 0; i < sifter->asked; i++) {
        struct question question = sifter->questions[i];
        struct bytes name = candidate_name(question.candidate);

        if (question.size)
            keys_queue_size(conn, question.candidate->db, name);
        if (question.ttl)
            keys_queue_ttl(conn, question.candidate->db, name);
        if (question.history)
            keys_queue_history(conn, question.candidate->db, name, question.lfu);
    }
}

/* Returns whether the key is still a candidate. */
static bool read_answers(struct sifter *sifter, struct conn *conn, const struct question *question)
{
    struct candidate *candidate = question->candidate;
    int64_t size = question->size ? keys_read_size(conn) : 0;
    int64_t ttl = question->ttl ? keys_read_ttl(conn) : 0;
    int64_t history = question->history ? keys_read_history(conn) : 0;

    if (size == KEY_MISSING || ttl == KEY_MISSING || history == KEY_MISSING)
        return false;

    struct slot *slot = heat_find(sifter->scene->heat, candidate->hash);
    if (!slot)
        slot = &candidate->key.slot;
    if (question->size)
        heat_set_size(slot, size, sifter->asked_ms);
    if (question->history)
        slot_adopt_history(slot, sifter->scene, question->lfu, history, clock_ms());
    if (question->ttl && ttl != KEY_NO_TTL)
        candidate->key.expires_at_ms = sifter->asked_ms + ttl;
    if (ttl == KEY_NO_TTL && !heat_modified_since(slot, sifter->asked_ms))
        slot->persistent = 1;
    if (ttl == KEY_NO_TTL && sifter->scene->settings->policy->scope == SCOPE_VOLATILE)
        return false;
    if (!heat_modified_since(slot, sifter->asked_ms + 1))
        candidate->key.slot = *slot;
    sifter->context.model = *sifter->scene->model; /* reading may have waited */
    return candidate_rescore(candidate, sifter->scene, &sifter->context);
}

void sifter_read(struct sifter *sifter, struct conn *conn)
{
    if (!sifter->asked)
        return;
    sifter_begin(sifter);
    for (size_t i = 0; i < sifter->asked; i++) {
        struct question question = sifter->questions[i];

        bool stands = read_answers(sifter, conn, &question);

        if (stands && question.was_unknown)
            sifter->learned[sifter->learned_count++ % COUNT_OF(sifter->learned)] =
                question.candidate->score;
        if (stands && question.candidate->score <= question.ceiling)
            pool_add(question.pool, question.candidate);
        else
            free(question.candidate);
    }
    sifter->count -= sifter->asked;
    memmove(sifter->questions, sifter->questions + sifter->asked,
            sifter->count * sizeof(struct question));
    sifter->asked = 0;
}

void sifter_clear(struct sifter *sifter)
{
    for (size_t i = 0; i < sifter->count; i++)
        free(sifter->questions[i].candidate);
    free(sifter->questions);
    *sifter = (struct sifter){.scene = sifter->scene};
}
