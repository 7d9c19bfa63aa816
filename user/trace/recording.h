/* The format that `record` writes. docs/traces.md describes it. */
#pragma once

#include <hiredis/sds.h>

#include "trace/input.h"
#include "trace/trace.h"

#define RECORDING_MAGIC     "\x89KHT\r\n\x1a\n"
#define RECORDING_VERSION   1
#define RECORDING_MAX_NAME  (1U << 16)
#define RECORDING_HASH_BITS 40

struct recorded {
    struct trace_event event; /* a hit, a miss, a write or a delete */
    bool named;
    uint32_t db;
    struct bytes name;
};

/* `one_in`: one key in so many is recorded. */
sds recording_append_start(sds out, uint32_t one_in, uint64_t wall_ms);
/* `clock_ms` is the time of the record before, and is moved on. */
sds recording_append(sds out, uint64_t *clock_ms, const struct recorded *record);
/* `reads` counts those of unsampled keys too. */
sds recording_append_end(sds out, uint64_t reads, uint64_t lost);

/* Takes one record off the front of `data`. False, taking nothing, if there is no whole one. */
bool recording_next(struct bytes *data, uint64_t *clock_ms, struct recorded *record);
void recording_load(struct trace *trace, struct input *input);
