#include "evict/buffers.h"

#include "base/clock.h"

/* What an idle client holds, in buffers that never balloon. */
#define CLIENT_BYTES 40960

/* One large reply on its way out is no reason to refuse writes, however small the cache. */
#define IN_FLIGHT_BYTES (5U << 18)

uint64_t buffers_allowance(uint64_t limit)
{
    return limit / 33;
}

bool buffers_check(struct buffers *buffers, struct conn *conn, const struct server_info *info,
                   uint64_t limit, bool suspect)
{
    /* CLIENT LIST costs the server about two microseconds for each client. */
    uint64_t pause_ms = suspect               ? info->clients / 50
                        : buffers->ballooning ? 20 + info->clients / 10
                                              : 250 + info->clients;

    if (clock_ms() - buffers->checked_ms < pause_ms)
        return false;
    info_queue_clients(conn);
    int64_t unread = info_read_unread_replies(conn);

    buffers->bytes =
        unread >= 0 ? (uint64_t)unread : LESS(info->client_memory, info->clients * CLIENT_BYTES);
    buffers->checked_ms = clock_ms();
    if (buffers->ballooning)
        buffers->ballooning = buffers->bytes > buffers_allowance(limit) / 2;
    else
        buffers->ballooning = buffers->bytes > MAX(buffers_allowance(limit), IN_FLIGHT_BYTES) &&
                              info_used(info) + buffers->bytes > limit;
    return true;
}
