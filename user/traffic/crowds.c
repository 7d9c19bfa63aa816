#include "traffic/crowds.h"

#include "hash.h"

#define CROWDED_MARKS 165 /* what about 200 different parts leave */
#define MOST_VOTES    64

static uint64_t hash_of(struct bytes text)
{
    return hash_key(0, 0, text.data, text.len);
}

static bool is_crowded(struct crowds *crowds, struct bytes stem, struct bytes part, bool learning)
{
    uint64_t hash = hash_of(stem);
    struct crowd *crowd = &crowds->stems[hash % CROWD_STEMS];

    if (crowd->marked >= CROWDED_MARKS || !learning)
        return crowd->marked >= CROWDED_MARKS && crowd->stem == hash;
    if (crowd->stem != hash) {
        if (--crowd->votes > 0)
            return false;
        *crowd = (struct crowd){.stem = hash};
    }
    uint64_t bit = hash_of(part) % CROWD_BITS;

    crowd->votes += crowd->votes < MOST_VOTES;
    crowd->marked += !(crowd->marks[bit / 64] >> bit % 64 & 1);
    crowd->marks[bit / 64] |= 1ULL << bit % 64;
    crowds->learned += crowd->marked >= CROWDED_MARKS;
    return crowd->marked >= CROWDED_MARKS;
}

/* Shortens the pattern in place, and returns whether any part was folded. The first never is. */
static bool fold_crowds(struct crowds *crowds, char *text, size_t *len, bool learning)
{
    struct bytes rest = {text, *len};
    bool folded = false;

    for (*len = prefix_take_part(&rest).len; rest.len;) {
        struct bytes part = prefix_take_part(&rest);
        struct bytes star = prefix_star_for(part);

        if (!bytes_equal(part, star) &&
            is_crowded(crowds, (struct bytes){text, *len}, part, learning)) {
            part = star;
            folded = true;
        }
        memmove(text + *len, part.data, part.len);
        *len += part.len;
    }
    return folded;
}

struct bytes crowds_fold(struct crowds *crowds, struct bytes name, char out[PREFIX_MAX])
{
    size_t len = prefix_fold(name, out).len;

    /* Now that the name has an id, its last part need not stand in for one. */
    if (fold_crowds(crowds, out, &len, true)) {
        len = prefix_fold_ids(name, out).len;
        fold_crowds(crowds, out, &len, true);
    }
    return (struct bytes){out, len};
}

bool crowds_outdate(struct crowds *crowds, struct bytes pattern)
{
    char copy[PREFIX_MAX];

    memcpy(copy, pattern.data, pattern.len);
    return fold_crowds(crowds, copy, &pattern.len, false);
}
