/*
 * A name is cut into parts at separators, and a part into words at other punctuation. Parts are
 * judged whole first, since a UUID or a token holds words that look innocent alone.
 */
#include "traffic/prefix.h"

#include "base/text.h"
#include "base/util.h"

#define MAX_PARTS 6

struct pattern {
    char *text;
    size_t len;
    bool folded, full;
};

/* What a run of bytes is made of. */
struct makeup {
    size_t digits, hex_letters, dashes;
    size_t jumps; /* between letters and digits, or up in case: rare in words, common in tokens */
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c & 0x80);
}

static struct makeup makeup_of(struct bytes text)
{
    struct makeup makeup = {0};
    char last = 0;

    for (size_t i = 0; i < text.len; last = text.data[i++]) {
        char c = text.data[i];

        makeup.digits += is_digit(c);
        makeup.hex_letters += (c | 0x20) >= 'a' && (c | 0x20) <= 'f';
        makeup.dashes += c == '-';
        makeup.jumps += (is_digit(c) && is_letter(last)) || (is_letter(c) && is_digit(last)) ||
                        (c >= 'A' && c <= 'Z' && last >= 'a' && last <= 'z');
    }
    return makeup;
}

static bool is_id(struct bytes text)
{
    struct makeup makeup = makeup_of(text);
    size_t hex = makeup.digits + makeup.hex_letters;

    if (hex == text.len)
        return text.len >= (makeup.digits ? 6 : 8);
    if (hex + makeup.dashes == text.len && text.len >= 20)
        return true;
    return text.len > 64 || (text.len >= 12 && makeup.jumps * 3 >= text.len) ||
           memchr(text.data, '@', text.len);
}

/* Names with digits in them that are not ids. */
static bool is_term(struct bytes word)
{
    static const char *const terms[] = {"s3",   "ec2", "md5", "sha1", "sha256", "oauth2", "i18n",
                                        "l10n", "k8s", "2fa", "b2b",  "ipv4",   "ipv6"};

    if (word.len >= 2 && word.len <= 3 && word.data[0] == 'v')
        return is_digit(word.data[1]) && is_digit(word.data[word.len - 1]);
    for (size_t i = 0; word.len <= 6 && i < COUNT_OF(terms); i++)
        if (bytes_is(word, terms[i]))
            return true;
    return false;
}

/* Room is always left for a last star. */
static void put(struct pattern *pattern, const char *text, size_t len)
{
    pattern->full |= pattern->len + len >= PREFIX_MAX;
    if (!pattern->full) {
        memcpy(pattern->text + pattern->len, text, len);
        pattern->len += len;
    }
}

/* Ids with only a joiner between them, as in a date or an address, make one star. */
static void put_star(struct pattern *pattern)
{
    const char *end = pattern->text + pattern->len;

    pattern->folded = true;
    pattern->full |= pattern->len >= PREFIX_MAX - 1;
    if (pattern->len >= 2 && end[-2] == '*' && strchr("-._, ", end[-1]))
        pattern->len--;
    else if (!pattern->len || end[-1] != '*')
        pattern->text[pattern->len++] = '*';
}

static void put_word(struct pattern *pattern, struct bytes word)
{
    size_t stem = 0;

    while (stem < word.len && !is_digit(word.data[stem]))
        stem++;
    if (stem == word.len ? !is_id(word) : is_term(word)) {
        put(pattern, word.data, word.len);
        return;
    }
    /* user123 keeps its stem. */
    struct makeup makeup = makeup_of(word);
    if (stem + makeup.digits == word.len && makeup.jumps <= 3 && !is_id(word))
        put(pattern, word.data, stem);
    put_star(pattern);
}

static void put_part(struct pattern *pattern, struct bytes part)
{
    if (is_id(part)) {
        put_star(pattern);
        return;
    }
    for (size_t at = 0; at < part.len && !pattern->full;) {
        size_t end = at;

        while (end < part.len && (is_letter(part.data[end]) || is_digit(part.data[end])))
            end++;
        if (end > at)
            put_word(pattern, (struct bytes){part.data + at, end - at});
        else
            put(pattern, part.data + end++, 1);
        at = end;
    }
}

/* Drops what follows the last separator or, in a name that has none, its first word. */
static void drop_last_part(struct pattern *pattern)
{
    size_t len = pattern->len;

    while (len && !prefix_is_separator(pattern->text[len - 1]))
        len--;
    for (size_t i = 1; !len && i < pattern->len; i++)
        if (strchr("._-#", pattern->text[i]))
            len = i + 1;
    pattern->len = len;
}

static struct bytes fold(struct bytes name, bool keep_last_part, char out[PREFIX_MAX])
{
    struct pattern pattern = {.text = out};
    /* Binary and a query string may hold anything, separators too, so the pattern ends there. */
    size_t len = text_printable_span((struct bytes){name.data, MIN(name.len, 512)});
    const char *query = len ? memchr(name.data, '?', len) : NULL;
    size_t at = 0;
    int parts = 0;

    if (query)
        len = query - name.data;
    for (; at < len && parts < MAX_PARTS && !pattern.full; parts++) {
        size_t end = at;

        while (end < len && !prefix_is_separator(name.data[end]))
            end++;
        if (end == len && len < name.len && !query)
            break;
        put_part(&pattern, (struct bytes){name.data + at, end - at});
        for (at = end; at < len && prefix_is_separator(name.data[at]); at++)
            put(&pattern, name.data + at, 1);
    }
    if (at < name.len || pattern.full) {
        put_star(&pattern);
    } else if (!pattern.folded && !(keep_last_part && parts > 1)) {
        drop_last_part(&pattern);
        put_star(&pattern);
    }
    return (struct bytes){out, pattern.len};
}

struct bytes prefix_fold(struct bytes name, char out[PREFIX_MAX])
{
    return fold(name, false, out);
}

struct bytes prefix_fold_ids(struct bytes name, char out[PREFIX_MAX])
{
    return fold(name, true, out);
}

bool prefix_is_inner(struct bytes part)
{
    return part.len && prefix_is_separator(part.data[part.len - 1]);
}

struct bytes prefix_take_part(struct bytes *pattern)
{
    struct bytes part = {pattern->data, 0};

    while (part.len < pattern->len && !prefix_is_separator(part.data[part.len]))
        part.len++;
    while (part.len < pattern->len && prefix_is_separator(part.data[part.len]))
        part.len++;
    bytes_skip(pattern, part.len);
    return part;
}

struct bytes prefix_star_for(struct bytes part)
{
    if (!prefix_is_inner(part))
        return bytes_of("*");

    char separator = part.data[part.len - 1];
    return bytes_of(separator == ':' ? "*:" : separator == '/' ? "*/" : "*|");
}
