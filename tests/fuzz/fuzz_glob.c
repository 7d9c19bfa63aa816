/* The input is a pattern, a newline and a name. The oracle tracks every place a match can reach. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/glob.h"
#include "base/util.h"

static bool matches_slowly(struct bytes pattern, struct bytes name)
{
    bool *reached = must(calloc(name.len + 1, sizeof(*reached)));

    reached[0] = true;
    while (pattern.len) {
        struct bytes atom = pattern;
        bool star = glob_take_atom(&pattern).kind == GLOB_STAR;

        atom.len -= pattern.len;
        for (size_t i = 1; star && i <= name.len; i++)
            reached[i] |= reached[i - 1];
        for (size_t i = name.len; !star && i > 0; i--)
            reached[i] =
                reached[i - 1] && glob_match(atom, (struct bytes){name.data + i - 1, 1}, false);
        reached[0] &= star;
    }

    bool matched = reached[name.len];

    free(reached);
    return matched;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *newline = memchr(data, '\n', size);

    if (!newline)
        return 0;

    struct bytes pattern = {(const char *)data, (size_t)(newline - data)};
    struct bytes name = {(const char *)newline + 1, size - pattern.len - 1};

    glob_match(pattern, name, true);
    assert(!name.len || glob_match(pattern, name, false) == matches_slowly(pattern, name));
    return 0;
}
