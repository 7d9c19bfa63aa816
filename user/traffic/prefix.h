/* A key name's prefix pattern: the name with its ids folded, so user:1842:cart is user:*:cart. */
#pragma once

#include "base/bytes.h"

#define PREFIX_MAX 96

/* Whether `c` ends one part of a name or a pattern. */
static inline bool prefix_is_separator(char c)
{
    return c == ':' || c == '/' || c == '|';
}

/*
 * Writes the pattern to `out` and returns it. Numbers, hashes, UUIDs, addresses, tokens and binary
 * become `*`; in a name that has none of them, the last part does. It is not null-terminated, and
 * is still users' bytes, to be escaped for display.
 */
struct bytes prefix_fold(struct bytes name, char out[PREFIX_MAX]);
/* The same, but a last part after a separator stays, for callers that compare many names. */
struct bytes prefix_fold_ids(struct bytes name, char out[PREFIX_MAX]);

/* Takes a pattern's first part, with the separators after it, off the front. */
struct bytes prefix_take_part(struct bytes *pattern);
/* Whether such a part ends in a separator. */
bool prefix_is_inner(struct bytes part);
/* What it becomes when it is folded, which is no longer. */
struct bytes prefix_star_for(struct bytes part);
