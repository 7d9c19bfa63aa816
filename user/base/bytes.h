/* A borrowed run of bytes. Key names are always held this way: they may contain anything. */
#pragma once

#include <hiredis/sds.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct bytes {
    const char *data;
    size_t len;
};

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

static inline struct bytes bytes_of_sds(sds text)
{
    return (struct bytes){text, sdslen(text)};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

/* Whether `bytes` is `word`, in any letter case. */
static inline bool bytes_is(struct bytes bytes, const char *word)
{
    return bytes.len == strlen(word) && strncasecmp(bytes.data, word, bytes.len) == 0;
}

static inline bool bytes_start_with(struct bytes bytes, const char *start)
{
    return bytes.len >= strlen(start) && memcmp(bytes.data, start, strlen(start)) == 0;
}

/* Takes `count` bytes, which must be there, off the front. */
static inline void bytes_skip(struct bytes *bytes, size_t count)
{
    bytes->data += count;
    bytes->len -= count;
}

/* Takes all up to the first `separator` off the front. The result leaves the separator out. */
static inline struct bytes bytes_take_until(struct bytes *bytes, char separator)
{
    const char *end = memchr(bytes->data, separator, bytes->len);
    struct bytes part = {bytes->data, end ? (size_t)(end - bytes->data) : bytes->len};

    bytes_skip(bytes, part.len + (end != NULL));
    return part;
}
