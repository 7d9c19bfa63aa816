#include "rules/parse.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"

#define COST_MIN 1e-6
#define COST_MAX 1e6
/* Of a word that a message quotes. */
#define QUOTED_BYTES 48

struct setting {
    const char *name;
    enum rule_kind kind;
    bool by_db;
    const char *example;
    const char *text;
};

static int refuse(const struct setting *setting, sds word, const char *why, struct error *error)
{
    sds quoted = text_append_key(sdsempty(), (struct bytes){word, MIN(sdslen(word), QUOTED_BYTES)});

    fail(error, EINVAL, "'%s%s' %s; for example: %s \"%s\"", quoted,
         sdslen(word) > QUOTED_BYTES ? "..." : "", why, setting->name, setting->example);
    sdsfree(quoted);
    return -EINVAL;
}

static int parse_subject(const struct setting *setting, sds word, struct rule *rule,
                         struct error *error)
{
    long long db;

    if (setting->by_db) {
        if (!number_parse_integer(bytes_of_sds(word), &db) || db < 0 || db > INT_MAX)
            return refuse(setting, word, "is not a database number", error);
        rule->db = (int)db;
        return 0;
    }
    rule->glob = bytes_of_sds(word);
    if (rule->glob.len > RULES_MAX_GLOB_SIZE)
        return refuse(setting, word, "is longer than the 1024 bytes that a glob may have", error);
    /* Taken as written, the first glob of "a:*, b:*" would quietly protect nothing. */
    if (rule->glob.len >= 2 && strcmp(word + rule->glob.len - 2, "*,") == 0)
        return refuse(setting, word,
                      "ends in a comma: separate globs with spaces, or write \\, to match one",
                      error);
    return 0;
}

static int parse_amount(const struct setting *setting, sds word, struct rule *rule,
                        struct error *error)
{
    char *end;

    if (setting->kind == RULE_QUOTA)
        return number_parse_size(bytes_of_sds(word), &rule->quota_bytes)
                   ? 0
                   : refuse(setting, word, "is not a size", error);
    rule->cost = strtod(word, &end);
    if (end != word + sdslen(word) || !(rule->cost >= COST_MIN && rule->cost <= COST_MAX))
        return refuse(setting, word, "is not a cost from 0.000001 to 1000000", error);
    return 0;
}

static const struct rule *find_twin(const struct rule_list *list, const struct rule *rule,
                                    bool by_db)
{
    for (size_t i = list->count; i-- > 0 && list->rules[i].kind == rule->kind;) {
        const struct rule *other = &list->rules[i];

        if (!other->glob.data != by_db)
            break;
        if (by_db ? other->db == rule->db : bytes_equal(other->glob, rule->glob))
            return other;
    }
    return NULL;
}

static int add_rule(struct rule_list *list, const struct setting *setting, sds *words,
                    struct error *error)
{
    struct rule rule = {.kind = setting->kind, .cost = 1, .db = -1, .index = list->count};

    if (parse_subject(setting, words[0], &rule, error) ||
        (rule.kind != RULE_PROTECT && parse_amount(setting, words[1], &rule, error)))
        return -EINVAL;

    const struct rule *twin = find_twin(list, &rule, setting->by_db);

    if (twin && (twin->quota_bytes != rule.quota_bytes || twin->cost != rule.cost))
        return refuse(setting, words[0], "is given two different values: keep one", error);
    if (twin)
        return 0;
    if (!setting->by_db)
        rule.glob.data = must(sdsdup(words[0]));
    rule.label = text_append_key(sdscat(sdsnew(setting->name), " "), bytes_of_sds(words[0]));
    list->rules[list->count++] = rule;
    return 0;
}

static int add_rules(struct rule_list *list, const struct setting *setting, sds *words,
                     size_t count, struct error *error)
{
    size_t step = setting->kind == RULE_PROTECT ? 1 : 2;
    size_t total = list->count + count / step;

    if (total > RULES_MAX)
        return fail(error, E2BIG, "%zu rules are more than the limit of %d; use wider globs", total,
                    RULES_MAX);
    list->rules = must(reallocarray(list->rules, total + 1, sizeof(*list->rules)));
    for (size_t i = 0; i + step <= count; i += step)
        if (add_rule(list, setting, &words[i], error))
            return -EINVAL;
    if (count % step)
        return refuse(setting, words[count - 1],
                      setting->kind == RULE_QUOTA ? "has no size after it" : "has no cost after it",
                      error);
    return 0;
}

static int parse_setting(struct rule_list *list, const struct setting *setting, struct error *error)
{
    int count;
    sds *words = sdssplitargs(setting->text ? setting->text : "", &count);

    if (!words)
        return fail(error, EINVAL,
                    "unbalanced quotes in %s; put a glob that has a quote or a space in \"...\"",
                    setting->name);

    int code = add_rules(list, setting, words, (size_t)count, error);

    sdsfreesplitres(words, count);
    return code;
}

int rule_list_parse(struct rule_list *list, const struct rule_text *text, struct error *error)
{
    const struct setting settings[] = {
        {"protect", RULE_PROTECT, false, "session:* rl:*", text->protect},
        {"protect-db", RULE_PROTECT, true, "1 2", text->protect_db},
        {"quota", RULE_QUOTA, false, "search:* 64mb img:* 1gb", text->quota},
        {"quota-db", RULE_QUOTA, true, "0 64mb 1 1gb", text->quota_db},
        {"cost", RULE_COST, false, "report:* 100 thumb:* 0.5", text->cost},
    };
    int code = 0;

    for (size_t i = 0; i < COUNT_OF(settings) && !code; i++)
        code = parse_setting(list, &settings[i], error);
    return code;
}

void rule_list_free(struct rule_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        sdsfree((sds)list->rules[i].label);
        sdsfree((sds)list->rules[i].glob.data);
    }
    free(list->rules);
}
