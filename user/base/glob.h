/* Globs as Redis's KEYS reads them, in time that no pattern can blow up. */
#pragma once

#include "base/bytes.h"

bool glob_match(struct bytes pattern, struct bytes text, bool ignore_case);

enum glob_atom_kind {
    GLOB_LITERAL,
    GLOB_ANY, /* ? */
    GLOB_SET, /* [...] */
    GLOB_STAR,
};

/* One element of a pattern. All but a star stand for exactly one byte. */
struct glob_atom {
    enum glob_atom_kind kind;
    char literal;
    struct bytes set; /* what is between the brackets */
};

/* Takes the first atom off a pattern that is not empty. */
struct glob_atom glob_take_atom(struct bytes *pattern);
