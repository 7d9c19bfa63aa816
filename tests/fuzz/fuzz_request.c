/*
 * The input is what a client sends. However it is cut into reads, it must name the same keys.
 * Then it serves as a stream with gaps, and as the text of CLIENT LIST.
 */
#include <assert.h>

#include "../unit/sample_commands.h"
#include "base/util.h"
#include "probe/roster.h"

#define DATABASES 16

static struct commands *commands;

static sds parse(struct bytes input, size_t piece, bool *good)
{
    struct request request = {.session = {.commands = commands, .databases = DATABASES}};
    sds intents = sdsempty();

    *good = true;
    for (size_t at = 0; *good && at < input.len; at += piece) {
        *good = request_feed(&request, (struct bytes){input.data + at, MIN(piece, input.len - at)});
        intents = append_intents(intents, &request.session);
    }
    request_reset(&request);
    return intents;
}

static void follow_with_gaps(struct bytes input, size_t piece)
{
    struct roster roster = {.commands = commands, .databases = DATABASES};
    struct client *client = roster_client(&roster, 8, 1);

    for (size_t at = 0; at < input.len; at += piece) {
        if (input.data[at] % 8)
            client_feed(client, at, (struct bytes){input.data + at, MIN(piece, input.len - at)});
        sdsfree(append_intents(sdsempty(), &client->request.session));
        if (at / piece % 64 == 7) {
            roster_ask(&roster);
            roster_answer(&roster, input);
        }
    }
    roster_free(&roster);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    size_t piece = 1 + size % 23;
    bool whole_good, cut_good;

    if (!commands)
        commands = sample_commands();
    sds whole = parse(input, size, &whole_good), cut = parse(input, piece, &cut_good);

    assert(whole_good == cut_good && sdscmp(whole, cut) == 0);
    sdsfree(whole);
    sdsfree(cut);
    follow_with_gaps(input, piece);
    return 0;
}
