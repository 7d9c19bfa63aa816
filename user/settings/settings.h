/* The settings, with one parser for flags, files and CONFIG SET. */
#pragma once

#include <hiredis/sds.h>

#include "policy/policy.h"
#include "probe/probe.h"
#include "rules/rules.h"

struct settings {
    uint64_t maxmemory;
    const struct policy *policy;
    /* Until the operator names them, these two mirror the server's. */
    bool maxmemory_named, policy_named;
    int samples;
    struct lfu_params lfu;
    bool dry_run, backstop;
    struct rule_text rule_text;
    struct rules *rules; /* compiled from `rule_text`; never null */
    enum probe_mode probe;
    char *eviction_log; /* null: off */
    char *metrics;      /* null: off */
};

void settings_init(struct settings *settings);
void settings_copy(struct settings *to, const struct settings *from);
void settings_free(struct settings *settings);

/* Names and values in turn, as CONFIG SET takes them: all or none, with Redis's errors. */
int settings_set(struct settings *settings, size_t argc, const struct bytes *argv,
                 struct error *error);
