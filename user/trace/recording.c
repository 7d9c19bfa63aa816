#include "trace/recording.h"

#include <errno.h>

#define HASH_BYTES (RECORDING_HASH_BITS / 8)
#define MAX_NUMBER 10 /* bytes */
#define MAX_RECORD (2 + HASH_BYTES + 5 * MAX_NUMBER + RECORDING_MAX_NAME)
#define MAX_ONE_IN 65536

enum tag {
    TAG_OP = 3, /* an index into `ops` */
    TAG_LATER = 4,
    TAG_SIZE = 8,
    TAG_TTL = 16,
    TAG_NAME = 32,
    TAG_END = 0xff,
};

static const enum event_op ops[] = {EVENT_HIT, EVENT_MISS, EVENT_WRITE, EVENT_DELETE};

/* Seven bits to a byte, lowest first; the top bit says that more follow. */
static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = number | 0x80;
    *at++ = number;
    return at;
}

static sds append_numbers(sds out, uint8_t first, uint64_t a, uint64_t b)
{
    uint8_t bytes[1 + 2 * MAX_NUMBER] = {first};

    return must(sdscatlen(out, bytes, put_number(put_number(bytes + 1, a), b) - bytes));
}

sds recording_append_start(sds out, uint32_t one_in, uint64_t wall_ms)
{
    return append_numbers(must(sdscat(out, RECORDING_MAGIC)), RECORDING_VERSION, one_in, wall_ms);
}

sds recording_append_end(sds out, uint64_t reads, uint64_t lost)
{
    return append_numbers(out, TAG_END, reads, lost);
}

sds recording_append(sds out, uint64_t *clock_ms, const struct recorded *record)
{
    const struct trace_event *event = &record->event;
    size_t name_len = record->named ? MIN(record->name.len, RECORDING_MAX_NAME) : 0;
    uint8_t bytes[MAX_RECORD - RECORDING_MAX_NAME] = {0}, *at = bytes + 1;

    while (bytes[0] < TAG_OP && ops[bytes[0]] != event->op)
        bytes[0]++;
    for (int i = 0; i < HASH_BYTES; i++)
        *at++ = event->hash >> (8 * i);
    *at++ = event->prefix;
    if (event->time_ms > *clock_ms) {
        bytes[0] |= TAG_LATER;
        at = put_number(at, event->time_ms - *clock_ms);
        *clock_ms = event->time_ms;
    }
    if (event->size) {
        bytes[0] |= TAG_SIZE;
        at = put_number(at, event->size);
    }
    if (event->ttl_ms) {
        bytes[0] |= TAG_TTL;
        at = put_number(at, event->ttl_ms == TRACE_NO_TTL ? 0 : event->ttl_ms);
    }
    if (record->named) {
        bytes[0] |= TAG_NAME;
        at = put_number(put_number(at, record->db), name_len);
    }
    out = must(sdscatlen(out, bytes, at - bytes));
    return name_len ? must(sdscatlen(out, record->name.data, name_len)) : out;
}

static bool take(struct bytes *data, size_t len, struct bytes *taken)
{
    if (len > data->len)
        return false;
    *taken = (struct bytes){data->data, len};
    bytes_skip(data, len);
    return true;
}

static bool take_number(struct bytes *data, uint64_t *number)
{
    struct bytes byte;

    *number = 0;
    for (int shift = 0; shift < 64 && take(data, 1, &byte); shift += 7) {
        *number |= (uint64_t)(byte.data[0] & 0x7f) << shift;
        if (!(byte.data[0] & 0x80))
            return true;
    }
    return false;
}

bool recording_next(struct bytes *data, uint64_t *clock_ms, struct recorded *record)
{
    struct trace_event *event = &record->event;
    struct bytes rest = *data, fixed;
    uint64_t later = 0, db = 0, name_len = 0;

    if (!take(&rest, 2 + HASH_BYTES, &fixed) || (uint8_t)fixed.data[0] >= 2 * TAG_NAME)
        return false;
    uint8_t tag = fixed.data[0];

    *record = (struct recorded){.named = tag & TAG_NAME, .name = bytes_of("")};
    event->op = ops[tag & TAG_OP];
    for (int i = 0; i < HASH_BYTES; i++)
        event->hash |= (uint64_t)(uint8_t)fixed.data[1 + i] << (8 * i);
    event->prefix = fixed.data[1 + HASH_BYTES];
    if (((tag & TAG_LATER) && !take_number(&rest, &later)) ||
        ((tag & TAG_SIZE) && !take_number(&rest, &event->size)) ||
        ((tag & TAG_TTL) && !take_number(&rest, &event->ttl_ms)))
        return false;
    if (record->named && (!take_number(&rest, &db) || !take_number(&rest, &name_len) ||
                          name_len > RECORDING_MAX_NAME || !take(&rest, name_len, &record->name)))
        return false;
    if ((tag & TAG_TTL) && !event->ttl_ms)
        event->ttl_ms = TRACE_NO_TTL;
    record->db = db;
    event->time_ms = *clock_ms += later;
    *data = rest;
    return true;
}

static bool take_numbers(struct input *input, uint8_t *first, uint64_t *a, uint64_t *b)
{
    struct bytes all = input_peek(input, 1 + 2 * MAX_NUMBER), rest = all, byte;

    if (!take(&rest, 1, &byte))
        return false;
    *first = byte.data[0];
    if (!take_number(&rest, a) || !take_number(&rest, b))
        return false;
    input_skip(input, all.len - rest.len);
    return true;
}

static int load_records(struct trace *trace, struct input *input, uint64_t *count)
{
    uint64_t clock_ms = 0;

    for (struct recorded record;; ++*count) {
        struct bytes all = input_peek(input, MAX_RECORD), rest = all;

        if (!recording_next(&rest, &clock_ms, &record))
            return 0;
        input_skip(input, all.len - rest.len);
        int code = trace_add(trace, &record.event, input->error);
        if (code < 0)
            return code;
    }
}

static int load(struct trace *trace, struct input *input)
{
    uint64_t one_in = 0, wall_ms, reads, count = 0;
    uint8_t version = RECORDING_VERSION, tag;

    input_skip(input, strlen(RECORDING_MAGIC));
    bool started = take_numbers(input, &version, &one_in, &wall_ms);

    if (version != RECORDING_VERSION)
        return fail(input->error, ENOTSUP,
                    "a recording of version %u, and this keyheat reads version %d; upgrade keyheat",
                    version, RECORDING_VERSION);
    if (!started || one_in < 1 || one_in > MAX_ONE_IN)
        return fail(input->error, EINVAL, "the recording's header is damaged; copy it again");
    int code = load_records(trace, input, &count);
    if (code < 0 || input->code < 0)
        return code < 0 ? code : input->code;
    if (!take_numbers(input, &tag, &reads, &trace->lost) || tag != TAG_END ||
        input_peek(input, 1).len)
        return fail(input->error, EINVAL,
                    "the recording is cut short or damaged after record %llu; copy it again",
                    (unsigned long long)count);
    trace->share = 1.0 / (double)one_in;
    trace->reads = one_in > 1 ? MAX(reads, trace->reads) : trace->reads;
    return input->code;
}

void recording_load(struct trace *trace, struct input *input)
{
    input->code = load(trace, input);
}
