#include "policy/policy.h"

const struct policy policies[] = {
    {"volatile-lru", SCOPE_VOLATILE, &ranking_lru},
    {"volatile-lfu", SCOPE_VOLATILE, &ranking_lfu},
    {"volatile-random", SCOPE_VOLATILE, &ranking_random},
    {"volatile-ttl", SCOPE_VOLATILE, &ranking_ttl},
    {"volatile-lrm", SCOPE_VOLATILE, &ranking_lrm},
    {"volatile-heat", SCOPE_VOLATILE, &ranking_heat},
    {"allkeys-lru", SCOPE_ALL, &ranking_lru},
    {"allkeys-lfu", SCOPE_ALL, &ranking_lfu},
    {"allkeys-random", SCOPE_ALL, &ranking_random},
    {"allkeys-lrm", SCOPE_ALL, &ranking_lrm},
    {"allkeys-heat", SCOPE_ALL, &ranking_heat},
    {"noeviction", SCOPE_NONE, &ranking_lru},
    {0},
};

const struct policy *policy_find(struct bytes name)
{
    for (const struct policy *policy = policies; policy->name; policy++)
        if (bytes_is(name, policy->name))
            return policy;
    return NULL;
}
