/* The input's lines are the five rule settings and a key's name. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/glob.h"
#include "rules/rules.h"

static void check(const struct rules *rules, struct bytes name)
{
    bool covered[RULE_COST + 1] = {false};

    for (size_t i = 0; i < rules_count(rules); i++) {
        const struct rule *rule = rules_at(rules, i);

        covered[rule->kind] |=
            rule->glob.data ? glob_match(rule->glob, name, false) : rule->db == 1;
    }

    struct verdict verdict = rules_judge(rules, 1, name);

    assert((verdict.protect != NULL) == covered[RULE_PROTECT]);
    assert((verdict.quota != NULL) == (covered[RULE_QUOTA] && !covered[RULE_PROTECT]));
    assert(verdict.cost > 0 && (covered[RULE_COST] || verdict.cost == 1));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *input = must(strndup((const char *)data, size));
    char *rest = input;
    struct rule_text text;
    struct error error;

    text.protect = strsep(&rest, "\n");
    text.protect_db = strsep(&rest, "\n");
    text.quota = strsep(&rest, "\n");
    text.quota_db = strsep(&rest, "\n");
    text.cost = strsep(&rest, "\n");

    struct rules *rules = rules_compile(&text, &error);

    if (rules)
        check(rules, bytes_of(rest ? rest : ""));
    else
        assert(!strchr(error.text, '\n'));
    rules_free(rules);
    free(input);
    return 0;
}
