/*
 * Each glob is filed under one "clue": up to eight literal bytes that every matching name has, at
 * a known distance from its start or its end, or just somewhere. Of a glob's clues we take one
 * that few other globs have, so `tenant:17:*`, `*.17.png` and `app:*:t17:*` are all told from a
 * thousand like them. A name is looked up once for each place that some clue uses, and only the
 * globs found there are matched in full.
 */
#include "rules/globset.h"

#include <endian.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/glob.h"
#include "base/util.h"

#define CLUE_BYTES 8
#define END        UINT16_MAX
/* Counters for how common a clue is. A collision only makes a clue look worse than it is. */
#define TALLY_BITS 16

enum anchor {
    FROM_START,
    FROM_END,
    ANYWHERE,
};

struct place {
    uint16_t offset; /* of the clue's first byte */
    uint8_t anchor;
    uint8_t width; /* 0: the glob has no literal, and is tried on every name */
};

struct clue {
    uint64_t text;
    struct place place;
};

struct entry {
    struct bytes glob;
    uint64_t key;  /* of its clue */
    uint16_t next; /* in its bucket, by rising index */
};

struct globset {
    struct entry *entries;
    uint16_t *buckets;
    unsigned bucket_bits;
    struct place *places; /* those in use that are anchored */
    size_t place_count;
    bool floats;         /* whether any clue may be anywhere */
    uint8_t widths[256]; /* of such clues, as bits, by their first byte */
};

struct search {
    const struct globset *set;
    struct bytes name;
    size_t best;
    uint64_t *tried; /* a bit for each glob; null where none can come up twice */
};

static uint32_t place_code(struct place place)
{
    return (uint32_t)place.offset << 16 | (uint32_t)place.anchor << 8 | place.width;
}

static uint64_t clue_key(struct clue clue)
{
    uint64_t key = (clue.text + place_code(clue.place) * 0xd6e8feb86659fd93ULL);

    return (key ^ key >> 29) * 0x9e3779b97f4a7c15ULL;
}

static inline struct clue clue_at(struct bytes name, size_t at, struct place place)
{
    struct clue clue = {.place = place};

    if (place.width && name.len - at >= CLUE_BYTES) {
        memcpy(&clue.text, name.data + at, CLUE_BYTES);
        clue.text = le64toh(clue.text) & UINT64_MAX >> (64 - 8 * place.width);
    } else {
        for (size_t i = 0; i < place.width; i++)
            clue.text |= (uint64_t)(uint8_t)name.data[at + i] << (8 * i);
    }
    return clue;
}

/* A glob with one byte for each atom. */
struct outline {
    char *text;
    uint8_t *kinds;
    size_t count;
    size_t first_star, last_star; /* SIZE_MAX if there is none */
};

static struct outline outline_of(struct bytes glob)
{
    struct outline outline = {must(malloc(glob.len + 1)), must(malloc(glob.len + 1)), 0, SIZE_MAX,
                              SIZE_MAX};

    for (; glob.len; outline.count++) {
        struct glob_atom atom = glob_take_atom(&glob);

        outline.text[outline.count] = atom.literal;
        outline.kinds[outline.count] = atom.kind;
        if (atom.kind == GLOB_STAR) {
            outline.first_star = MIN(outline.first_star, outline.count);
            outline.last_star = outline.count;
        }
    }
    return outline;
}

static struct place place_of(const struct outline *outline, size_t at, size_t width)
{
    if (at < outline->first_star)
        return (struct place){at, FROM_START, width};
    if (at > outline->last_star)
        return (struct place){outline->count - at, FROM_END, width};
    return (struct place){0, ANYWHERE, width};
}

/* Every widest window on the literals, or else the empty clue. The caller frees them. */
static struct clue *clues_of(struct bytes glob, size_t *count)
{
    struct outline outline = outline_of(glob);
    struct bytes text = {outline.text, outline.count};
    struct clue *clues = must(calloc(outline.count + 1, sizeof(*clues)));

    *count = 0;
    for (size_t start = 0, end; start < outline.count; start = end + 1) {
        for (end = start; end < outline.count && outline.kinds[end] == GLOB_LITERAL;)
            end++;

        size_t width = MIN(end - start, CLUE_BYTES);

        for (size_t at = start; width && at + width <= end && outline.count < END; at++)
            clues[(*count)++] = clue_at(text, at, place_of(&outline, at, width));
    }
    *count += !*count;
    free(outline.text);
    free(outline.kinds);
    return clues;
}

static uint16_t *tally_of(uint16_t *tallies, struct clue clue)
{
    return &tallies[clue_key(clue) >> (64 - TALLY_BITS)];
}

/* Roughly the work that filing under this clue causes. Ties go to the earliest, to share places. */
static unsigned burden(uint16_t *tallies, struct clue clue)
{
    unsigned sharers = MAX(*tally_of(tallies, clue), 2U);

    return 4 * sharers + (clue.place.anchor == ANYWHERE ? 16 : 0) + CLUE_BYTES - clue.place.width;
}

static struct clue best_clue(struct bytes glob, uint16_t *tallies)
{
    size_t count;
    struct clue *clues = clues_of(glob, &count);
    struct clue best = clues[0];

    for (size_t i = 1; i < count; i++)
        if (burden(tallies, clues[i]) < burden(tallies, best))
            best = clues[i];
    free(clues);
    return best;
}

static uint16_t *tally_clues(const struct bytes *globs, size_t count)
{
    uint16_t *tallies = must(calloc(1U << TALLY_BITS, sizeof(*tallies)));

    for (size_t i = 0; i < count; i++) {
        size_t clue_count;
        struct clue *clues = clues_of(globs[i], &clue_count);

        for (size_t j = 0; j < clue_count; j++) {
            uint16_t *tally = tally_of(tallies, clues[j]);

            *tally += *tally < UINT16_MAX;
        }
        free(clues);
    }
    return tallies;
}

static void note_place(struct globset *set, struct clue clue)
{
    if (clue.place.anchor == ANYWHERE) {
        set->floats = true;
        set->widths[clue.text & 0xff] |= 1U << (clue.place.width - 1);
        return;
    }
    for (size_t i = 0; i < set->place_count; i++)
        if (place_code(set->places[i]) == place_code(clue.place))
            return;
    set->places[set->place_count++] = clue.place;
}

struct globset *globset_build(const struct bytes *globs, size_t count)
{
    struct globset *set = must(calloc(1, sizeof(*set)));
    uint16_t *tallies = tally_clues(globs, count);

    /* A sparse table, so that most look-ups end at an empty bucket. */
    for (set->bucket_bits = 4; 1U << set->bucket_bits < 8 * count;)
        set->bucket_bits++;
    set->buckets = must(malloc(sizeof(*set->buckets) << set->bucket_bits));
    memset(set->buckets, 0xff, sizeof(*set->buckets) << set->bucket_bits);
    set->entries = must(calloc(count + 1, sizeof(*set->entries)));
    set->places = must(calloc(count + 1, sizeof(*set->places)));
    for (size_t i = count; i-- > 0;) {
        struct clue clue = best_clue(globs[i], tallies);
        uint64_t key = clue_key(clue);
        uint16_t *bucket = &set->buckets[key >> (64 - set->bucket_bits)];

        set->entries[i] = (struct entry){globs[i], key, *bucket};
        *bucket = i;
        note_place(set, clue);
    }
    free(tallies);
    return set;
}

void globset_free(struct globset *set)
{
    if (!set)
        return;
    free(set->entries);
    free(set->buckets);
    free(set->places);
    free(set);
}

static void try_glob(struct search *search, size_t index)
{
    if (search->tried) {
        if (search->tried[index / 64] >> (index % 64) & 1)
            return;
        search->tried[index / 64] |= 1ULL << (index % 64);
    }
    if (glob_match(search->set->entries[index].glob, search->name, false))
        search->best = index;
}

static inline void follow_clue(struct search *search, size_t at, struct place place)
{
    const struct globset *set = search->set;
    uint64_t key = clue_key(clue_at(search->name, at, place));

    for (size_t i = set->buckets[key >> (64 - set->bucket_bits)]; i != END && i < search->best;
         i = set->entries[i].next)
        if (set->entries[i].key == key)
            try_glob(search, i);
}

static size_t search_anywhere(struct search search)
{
    uint64_t tried[GLOBSET_MAX / 64];

    /* There are at least eight buckets for each glob. */
    memset(tried, 0, MAX(sizeof(*tried), (1U << search.set->bucket_bits) / 64));
    search.tried = tried;
    for (size_t at = 0; at < search.name.len; at++) {
        unsigned widths = search.set->widths[(uint8_t)search.name.data[at]];

        for (; widths; widths &= widths - 1) {
            struct place place = {0, ANYWHERE, __builtin_ffs((int)widths)};

            if (place.width <= search.name.len - at)
                follow_clue(&search, at, place);
        }
    }
    return search.best;
}

size_t globset_first(const struct globset *set, struct bytes name)
{
    struct search search = {set, name, GLOBSET_NONE, NULL};

    for (size_t i = 0; i < set->place_count; i++) {
        struct place place = set->places[i];

        if (place.anchor == FROM_START && (size_t)place.offset + place.width <= name.len)
            follow_clue(&search, place.offset, place);
        else if (place.anchor == FROM_END && place.offset <= name.len)
            follow_clue(&search, name.len - place.offset, place);
    }
    return set->floats ? search_anywhere(search) : search.best;
}
