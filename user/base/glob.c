/*
 * Stars cut a pattern into runs of fixed width. The first run must start the text and the last
 * must end it. For each run between them the leftmost place is as good as any, so nothing is ever
 * tried twice: the text is passed over once, at one step per byte for each 64 atoms of a run.
 *
 * Malformed patterns are read as the server reads them: a set with no closing bracket reaches to
 * the end, "[a-]" is the range from a to ], and a trailing backslash is itself.
 */
#include "base/glob.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/util.h"

/* Trying every place beats building a table while places times pattern bytes stay below this. */
#define PLAIN_SEARCH_STEPS 2048

struct run {
    struct bytes pattern;
    size_t width;
    bool verbatim; /* the pattern's bytes are the text's */
};

/* Like the server, this orders bytes as the platform's plain char does. */
static char fold(char byte, bool ignore_case)
{
    return (char)(ignore_case ? tolower((unsigned char)byte) : byte);
}

/* The length of a set's next member: an escaped byte, a range or a byte. */
static size_t member_length(struct bytes set)
{
    if (set.data[0] == '\\' && set.len >= 2)
        return 2;
    return set.len >= 3 && set.data[1] == '-' ? 3 : 1;
}

static struct bytes take_set(struct bytes *pattern)
{
    struct bytes set = *pattern;

    if (pattern->len && pattern->data[0] == '^')
        bytes_skip(pattern, 1);
    while (pattern->len && pattern->data[0] != ']')
        bytes_skip(pattern, member_length(*pattern));
    set.len -= pattern->len;
    if (pattern->len)
        bytes_skip(pattern, 1);
    return set;
}

static inline struct glob_atom take_atom(struct bytes *pattern)
{
    char first = pattern->data[0];

    bytes_skip(pattern, 1);
    if (first == '*')
        return (struct glob_atom){.kind = GLOB_STAR};
    if (first == '?')
        return (struct glob_atom){.kind = GLOB_ANY};
    if (first == '[')
        return (struct glob_atom){.kind = GLOB_SET, .set = take_set(pattern)};
    if (first == '\\' && pattern->len) {
        first = pattern->data[0];
        bytes_skip(pattern, 1);
    }
    return (struct glob_atom){.kind = GLOB_LITERAL, .literal = first};
}

struct glob_atom glob_take_atom(struct bytes *pattern)
{
    return take_atom(pattern);
}

static bool set_has(struct bytes set, char byte, bool ignore_case)
{
    bool negated = set.len && set.data[0] == '^';
    char folded = fold(byte, ignore_case);

    bytes_skip(&set, negated);
    while (set.len) {
        size_t length = member_length(set);
        char low = (char)MIN(set.data[0], set.data[length - 1]);
        char high = (char)MAX(set.data[0], set.data[length - 1]);

        if (length == 2 ? set.data[1] == byte
                        : fold(low, ignore_case) <= folded && folded <= fold(high, ignore_case))
            return !negated;
        bytes_skip(&set, length);
    }
    return negated;
}

static inline bool atom_accepts(struct glob_atom atom, char byte, bool ignore_case)
{
    if (atom.kind == GLOB_LITERAL)
        return fold(atom.literal, ignore_case) == fold(byte, ignore_case);
    return atom.kind == GLOB_ANY || set_has(atom.set, byte, ignore_case);
}

/* Takes the atoms before the first star off `pattern`, and the bytes they match off `text`. */
static bool take_head(struct bytes *pattern, struct bytes *text, bool ignore_case)
{
    for (; pattern->len && pattern->data[0] != '*'; bytes_skip(text, 1))
        if (!text->len || !atom_accepts(take_atom(pattern), text->data[0], ignore_case))
            return false;
    return true;
}

/* Takes stars, and then the run that follows them. */
static struct run take_run(struct bytes *pattern)
{
    while (pattern->len && pattern->data[0] == '*')
        bytes_skip(pattern, 1);

    struct run run = {.pattern = *pattern, .verbatim = true};

    for (; pattern->len && pattern->data[0] != '*'; run.width++)
        run.verbatim &= take_atom(pattern).kind == GLOB_LITERAL;
    run.pattern.len -= pattern->len;
    run.verbatim &= run.width == run.pattern.len;
    return run;
}

static bool run_is_at(struct run run, const char *place, bool ignore_case)
{
    struct bytes text = {place, run.width};

    return take_head(&run.pattern, &text, ignore_case);
}

/* Shift-and: bit i of `state` says that the run's first i + 1 atoms match the latest bytes. */
static const char *find_in_parallel(struct run run, struct bytes text, bool ignore_case)
{
    size_t words = (run.width + 63) / 64;
    uint64_t *accepted = must(calloc(257 * words, sizeof(*accepted)));
    uint64_t *state = &accepted[256 * words];
    const char *found = NULL;

    for (size_t i = 0; i < run.width; i++) {
        struct glob_atom atom = take_atom(&run.pattern);

        for (size_t byte = 0; byte < 256; byte++)
            if (atom_accepts(atom, (char)byte, ignore_case))
                accepted[byte * words + i / 64] |= 1ULL << (i % 64);
    }
    for (size_t at = 0; at < text.len && !found; at++) {
        const uint64_t *row = &accepted[(uint8_t)text.data[at] * words];
        uint64_t carry = 1;

        for (size_t word = 0; word < words; word++) {
            uint64_t shifted = state[word] << 1 | carry;

            carry = state[word] >> 63;
            state[word] = shifted & row[word];
        }
        if (state[words - 1] >> ((run.width - 1) % 64))
            found = text.data + at + 1 - run.width;
    }
    free(accepted);
    return found;
}

/* The leftmost place of a run that is no wider than the text, or null. */
static const char *find_run(struct run run, struct bytes text, bool ignore_case)
{
    size_t places = text.len - run.width + 1;

    if (run.verbatim && !ignore_case)
        return memmem(text.data, text.len, run.pattern.data, run.width);
    if (places > 256 && places * run.pattern.len > PLAIN_SEARCH_STEPS)
        return find_in_parallel(run, text, ignore_case);
    for (size_t at = 0; at < places; at++)
        if (run_is_at(run, text.data + at, ignore_case))
            return text.data + at;
    return NULL;
}

bool glob_match(struct bytes pattern, struct bytes text, bool ignore_case)
{
    /* KEYS lists the empty name for "*", but not for "**". */
    if (!text.len)
        return !pattern.len || bytes_equal(pattern, bytes_of("*"));
    if (!take_head(&pattern, &text, ignore_case))
        return false;
    if (!pattern.len)
        return !text.len;
    for (;;) {
        struct run run = take_run(&pattern);

        if (run.width > text.len)
            return false;
        if (!pattern.len || !run.width)
            return run_is_at(run, text.data + text.len - run.width, ignore_case);

        const char *place = find_run(run, text, ignore_case);

        if (!place)
            return false;
        bytes_skip(&text, (size_t)(place - text.data) + run.width);
    }
}
